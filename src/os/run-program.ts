// The one way to run a program to its end: under a deadline, with bounded output, and killed by a cancel.
import { spawn, spawnSync } from "node:child_process";
import { Readable } from "node:stream";
import type { Environment } from "../domain/environment.js";
import { waitAtMost } from "../domain/time.js";
import { currentSignal } from "./cancellation.js";
import { tryOrUndefined } from "./files.js";

const DEFAULT_OUTPUT_BYTES = 1024 * 1024;
const KEPT_STDERR_CHARS = 4000;
/** A process that waits on a dead mount outlives even SIGKILL. */
const KILL_MS = 1000;

interface Bounds {
  cwd?: string;
  /** Default: this process's own. */
  env?: Environment;
  timeoutMs: number;
  /** Past this, the program is killed and its output is cut. */
  maxOutputBytes?: number;
}

export interface ProgramOptions extends Bounds {
  input?: Iterable<Buffer> | AsyncIterable<Buffer>;
  /** An open file that the program gets as descriptor 3. */
  descriptor?: number;
  /** Kills it too, besides the cancel that it inherits. */
  signal?: AbortSignal;
  /** Leaves it in our process group, where Ctrl-C reaches it. Its own children are then not killed with it. */
  foreground?: boolean;
}

export interface ProgramResult {
  /** Null where a signal ended it. */
  exitCode: number | null;
  stdout: Buffer;
  isCut: boolean;
  /** Only the end of it. */
  stderr: string;
}

export class ProgramTimeoutError extends Error {}

/** Resolves however the program exits. Rejects if it cannot start, runs out of time or is cancelled. */
export async function runProgram(program: string, args: readonly string[], options: ProgramOptions) {
  const { cwd, env, timeoutMs, maxOutputBytes = DEFAULT_OUTPUT_BYTES, input = [], descriptor, foreground } = options;
  const signals = [options.signal, currentSignal()].filter((signal) => signal !== undefined);
  for (const signal of signals) signal.throwIfAborted();
  // A session of its own has no terminal to prompt on, and one signal reaches all that the program starts.
  const stdio = ["pipe", "pipe", "pipe", descriptor ?? "ignore"] as const;
  const child = spawn(program, args, { cwd, env, detached: !foreground, stdio: [...stdio] });
  const source = Readable.from(input, { highWaterMark: 1 });
  const chunks: Buffer[] = [];
  let outputBytes = 0;
  let stderr = "";
  let failure: { reason: unknown } | undefined;
  let stop = (): void => {};
  const fail = (reason: unknown): void => {
    failure ??= { reason };
    stop();
  };
  const onAbort = (): void => fail(signals.find(({ aborted }) => aborted)?.reason);
  const timer = setTimeout(
    () => fail(new ProgramTimeoutError(`${program} took more than ${timeoutMs / 1000} s`)),
    timeoutMs,
  );

  const closed = new Promise<true>((resolve) => child.on("error", fail).once("close", () => resolve(true)));
  const stopped = new Promise<false>((resolve) => {
    stop = () => resolve(false);
  });
  for (const signal of signals) signal.addEventListener("abort", onAbort);
  child.stdout?.on("data", (chunk: Buffer) => {
    if (outputBytes <= maxOutputBytes) chunks.push(chunk);
    outputBytes += chunk.length;
    if (outputBytes > maxOutputBytes) stop();
  });
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARS);
  });
  source.on("error", fail);
  // A broken pipe only means that the program has ended, and its exit status says why.
  if (child.stdin) source.pipe(child.stdin).on("error", () => {});

  const hasEnded = await Promise.race([closed, stopped]);
  clearTimeout(timer);
  for (const signal of signals) signal.removeEventListener("abort", onAbort);
  source.destroy();
  const { pid } = child;
  if (!hasEnded && pid) {
    tryOrUndefined(() => (foreground ? child.kill("SIGKILL") : process.kill(-pid, "SIGKILL")));
    // A process that left the group may hold the pipes open.
    for (const stream of child.stdio) stream?.destroy();
    await waitAtMost(KILL_MS, closed);
  }
  if (failure) throw failure.reason;
  const stdout = Buffer.concat(chunks, Math.min(outputBytes, maxOutputBytes));
  return { exitCode: child.exitCode, stdout, isCut: outputBytes > maxOutputBytes, stderr } satisfies ProgramResult;
}

/** The program's output. Rejects with what it printed unless it succeeds. */
export async function readProgramOutput(program: string, args: readonly string[], options: ProgramOptions) {
  const { exitCode, stdout, stderr, isCut } = await runProgram(program, args, options);
  if (isCut) throw new Error(`${program} printed too much`);
  if (exitCode === 0) return stdout.toString();
  throw new Error(stderr.trim() || `${program} ended with ${exitCode === null ? "a signal" : `status ${exitCode}`}`);
}

/** Blocks, and so is only for a system program that answers at once. Throws unless it succeeds. */
export function readProgramOutputSync(program: string, args: readonly string[], bounds: Bounds): string {
  const { cwd, env, timeoutMs: timeout, maxOutputBytes: maxBuffer = DEFAULT_OUTPUT_BYTES } = bounds;
  const options = { cwd, env, timeout, maxBuffer, killSignal: "SIGKILL", encoding: "utf8" } as const;
  const { error, status, stdout, stderr } = spawnSync(program, args, options);
  if (error || status !== 0) throw error ?? new Error(stderr.trim() || `${program} ended with status ${status}`);
  return stdout;
}
