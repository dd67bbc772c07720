import { execFile, spawn } from "node:child_process";
import { join } from "node:path";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { HoldfastError, systemErrorCode } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import { signalGroup } from "../os/processes.js";

const MAX_STDERR_CHARS = 4000;

export interface GitOptions {
  cwd: string;
  /** All that git sees: nothing is inherited. */
  environment: Record<string, string>;
  input?: Iterable<Buffer> | AsyncIterable<Buffer>;
  signal?: AbortSignal;
  /** Past this, git is stopped and the output is cut. Without it, too much output is an error. */
  cutAtBytes?: number;
}

/** Git ran, and reported a failure. */
export class GitError extends Error {}

/** For `catch`: turns a failure that git itself reports into undefined. */
export function unlessGitFails(error: unknown): undefined {
  if (error instanceof GitError) return undefined;
  throw error;
}

/** Keeps the user's and the system's configuration, and the network, away from git. */
export const ISOLATED_GIT_ENV = {
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_ATTR_NOSYSTEM: "1",
  GIT_ALLOW_PROTOCOL: "none",
  GIT_OPTIONAL_LOCKS: "0",
  LC_ALL: "C",
};

export const toConfigArguments = (settings: Record<string, string>): string[] =>
  Object.entries(settings).flatMap(([key, value]) => ["-c", `${key}=${value}`]);

export async function runGit(args: readonly string[], options: GitOptions): Promise<Buffer> {
  const { cwd, environment, input = [], signal, cutAtBytes } = options;
  const program = await findGit();
  signal?.throwIfAborted();
  // A session of its own has no terminal to prompt on, and one signal reaches ssh and git's other children.
  const child = spawn(program, args, { cwd, env: environment, detached: true });
  const stop = (): void => signalGroup(child.pid, "SIGKILL");
  const chunks: Buffer[] = [];
  let outputBytes = 0;
  let stderr = "";
  let inputFailure: unknown;

  child.stdout.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    outputBytes += chunk.length;
    if (outputBytes > (cutAtBytes ?? LIMITS.review.patchBytes)) stop();
  });
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-MAX_STDERR_CHARS);
  });
  const source = Readable.from(input, { highWaterMark: 1 }).on("error", (error) => {
    inputFailure = error;
    stop();
  });
  // A broken pipe only means that git has ended, and its exit status says why.
  source.pipe(child.stdin).on("error", () => {});
  signal?.addEventListener("abort", stop);
  const exitCode = await new Promise<number | null>((resolve, reject) => {
    child.on("error", reject).on("close", resolve);
  }).finally(() => {
    signal?.removeEventListener("abort", stop);
    source.destroy();
  });

  signal?.throwIfAborted();
  if (inputFailure) throw inputFailure;
  if (cutAtBytes !== undefined && outputBytes > cutAtBytes) return Buffer.concat(chunks, cutAtBytes);
  if (outputBytes > LIMITS.review.patchBytes) {
    const limit = formatBytes(LIMITS.review.patchBytes);
    throw new HoldfastError("too_large", `Git produced more than ${limit} of output; ask for fewer files at once.`);
  }
  if (exitCode === 0) return Buffer.concat(chunks);
  if (/No space left on device|Disk quota exceeded|Out of diskspace/.test(stderr)) {
    throw new HoldfastError("disk_full", "The disk is full; free some space and try again.");
  }
  throw new GitError(stderr.trim() || `git ended with status ${exitCode}`);
}

let gitProgram: Promise<string> | undefined;

// Looked up once on this process's own PATH, so that no PATH that came with a request chooses the program.
function findGit(): Promise<string> {
  gitProgram ??= promisify(execFile)("git", ["--exec-path"]).then(
    ({ stdout }) => join(stdout.trim(), "git"),
    (cause: unknown) => {
      gitProgram = undefined;
      if (systemErrorCode(cause) !== "ENOENT") throw cause;
      throw new HoldfastError("git_missing", "The git program was not found; install it and put it on the PATH.");
    },
  );
  return gitProgram;
}
