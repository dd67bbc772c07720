import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { Environment } from "../domain/environment.js";

const DRAIN_MS = 500;

export type Argv = readonly [program: string, ...args: string[]];

interface ServiceOptions {
  cwd?: string;
  env: Environment;
  /** Opens a message channel to the process, which must be Node. */
  ipc?: boolean;
  onLine(line: string, stream: "stdout" | "stderr"): void;
}

export interface Service {
  child: ChildProcess;
  /** Resolves after its last line to how it ended, such as `exit status 1`, `SIGKILL` or why it could not start. */
  ended: Promise<string>;
}

/** Starts a long-running program whose output is read by the line. */
export function spawnService([program, ...args]: Argv, { cwd, env, ipc, onLine }: ServiceOptions): Service {
  const child = spawn(program, args, { cwd, env, stdio: ["ignore", "pipe", "pipe", ipc ? "ipc" : "ignore"] });
  for (const stream of ["stdout", "stderr"] as const) {
    const input = child[stream];
    if (input) createInterface({ input }).on("line", (line) => onLine(line, stream));
  }
  const ended = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.once("exit", (status, signal) => {
      const done = (): void => resolve(signal ?? `exit status ${status}`);
      // Its last lines may still be in the pipe, which a child of its own may hold open for ever.
      child.once("close", done);
      setTimeout(done, DRAIN_MS).unref();
    });
  });
  return { child, ended };
}
