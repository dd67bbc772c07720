import { execFileSync } from "node:child_process";
import { constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";

const BATCH = 32;

interface Pipe {
  readFd: number;
  writeFd: number;
}

const spare: Pipe[] = [];

/**
 * A real pipe. Node gives children sockets instead, on which `echo x > /dev/stderr` fails, and has no call to make
 * one. So FIFOs are made in batches, opened and unlinked.
 */
export function takePipe(scratchDir: string): Pipe {
  const pipe = spare.pop();
  if (pipe) return pipe;
  const directory = mkdtempSync(join(scratchDir, "pipes-"));
  try {
    const names = Array.from({ length: BATCH }, (_, index) => String(index));
    execFileSync("/bin/sh", ["-c", 'mkfifo "$@"', "sh", ...names], { cwd: directory, stdio: "pipe" });
    for (const name of names) {
      const readFd = openSync(join(directory, name), constants.O_RDONLY | constants.O_NONBLOCK);
      spare.push({ readFd, writeFd: openSync(join(directory, name), constants.O_WRONLY) });
    }
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
  return takePipe(scratchDir);
}
