// The way of a command's output: a pipe, its reader, and the spool on disk.

import { close, constants, mkdtempSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../../domain/limits.js";
import type { MaskStream } from "../../domain/mask.js";
import { tryOrUndefined } from "../../os/files.js";
import { readProgramOutputSync } from "../../os/run-program.js";
import type { Exit } from "../claim.js";

const MKFIFO_MS = 30_000;
const PIPE_BATCH = 32;

interface Pipe {
  readFd: number;
  writeFd: number;
}

const sparePipes: Pipe[] = [];

/**
 * A real pipe. Node gives children sockets instead, on which `echo x > /dev/stderr` fails, and has no call to make
 * one. So FIFOs are made in batches, opened and unlinked.
 */
export function takePipe(scratchDir: string): Pipe {
  const pipe = sparePipes.pop();
  if (pipe) return pipe;
  const directory = mkdtempSync(join(scratchDir, "pipes-"));
  try {
    const names = Array.from({ length: PIPE_BATCH }, (_, index) => String(index));
    readProgramOutputSync("/bin/sh", ["-c", 'mkfifo "$@"', "sh", ...names], { cwd: directory, timeoutMs: MKFIFO_MS });
    for (const name of names) {
      const readFd = openSync(join(directory, name), constants.O_RDONLY | constants.O_NONBLOCK);
      sparePipes.push({ readFd, writeFd: openSync(join(directory, name), constants.O_WRONLY) });
    }
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
  return takePipe(scratchDir);
}

/** The most that a pipe can hold. Reading past it would chase a background child for ever. */
const PIPE_BYTES = 1024 * 1024;

const buffer = Buffer.allocUnsafe(64 * 1024);

/** `take` must be done with the bytes when it returns. */
export function capture(readFd: number, take: (bytes: Buffer) => void) {
  let isFinished = false;
  const callback = (size: number): boolean => {
    if (!isFinished) take(buffer.subarray(0, size));
    return true;
  };
  const options = { fd: readFd, readable: true, writable: false, onread: { buffer, callback } };
  const socket = new Socket(options).on("error", () => {}).resume();
  /** Resolves once no process holds the pipe. */
  const closed = new Promise<void>((resolve) => socket.once("close", () => resolve()));

  return {
    closed,
    /** Takes in what has been written so far. Later output is read and dropped, so its writer gets no SIGPIPE. */
    async finish() {
      await Promise.race([closed, sleep(LIMITS.shell.trailingOutputMs, undefined, { ref: false })]);
      // On a busy machine the timer can fire before the pipe has been read.
      for (let total = 0; total < PIPE_BYTES && !socket.destroyed; ) {
        const size = tryOrUndefined(() => readSync(readFd, buffer));
        if (!size) break;
        callback(size);
        total += size;
      }
      isFinished = true;
    },
  };
}

/**
 * The head of the output goes to the file as it comes; the tail waits in memory until the end. Masking comes first,
 * so no secret is on disk and no cut or offset can fall inside one.
 */
export function createSpool(path: string, mask: MaskStream) {
  let fd: number | undefined;
  let isBroken = false;
  let outputBytes = 0;
  let spoolBytes = 0;
  let ring: Buffer | undefined;
  let bytesAfterHead = 0;

  const append = (bytes: Buffer): void => {
    spoolBytes += bytes.length;
    if (fd === undefined || isBroken) return;
    try {
      writeFileSync(fd, bytes);
    } catch {
      // A full disk must not disturb the command. The reader sees that the file is short.
      isBroken = true;
    }
  };

  const keep = (bytes: Buffer): void => {
    const room = Math.min(bytes.length, LIMITS.shell.keptHeadBytes - spoolBytes);
    append(bytes.subarray(0, room));
    for (let from = room; from < bytes.length; ) {
      ring ??= Buffer.allocUnsafe(LIMITS.shell.keptTailBytes);
      const copied = bytes.copy(ring, bytesAfterHead % LIMITS.shell.keptTailBytes, from);
      from += copied;
      bytesAfterHead += copied;
    }
  };

  return {
    /** Only the holder of the claim may make the file. */
    open() {
      fd = tryOrUndefined(() => openSync(path, "wx", 0o600));
    },
    write(bytes: Buffer) {
      outputBytes += bytes.length;
      keep(mask.push(bytes));
    },
    close(): Pick<Exit, "output_bytes" | "spool_bytes"> {
      keep(mask.end());
      if (ring && bytesAfterHead > LIMITS.shell.keptTailBytes) {
        const oldest = bytesAfterHead % LIMITS.shell.keptTailBytes;
        append(Buffer.from(`\n[… ${bytesAfterHead - LIMITS.shell.keptTailBytes} bytes were not kept …]\n`));
        append(ring.subarray(oldest));
        append(ring.subarray(0, oldest));
      } else if (ring) {
        append(ring.subarray(0, bytesAfterHead));
      }
      ring = undefined;
      if (fd !== undefined) close(fd, () => {});
      return { output_bytes: outputBytes, spool_bytes: spoolBytes };
    },
  };
}
