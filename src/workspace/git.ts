import { join } from "node:path";
import { HoldfastError, systemErrorCode } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import { withCancellation } from "../os/cancellation.js";
import { type ProgramOptions, ProgramTimeoutError, readProgramOutput, runProgram } from "../os/run-program.js";
import { type GitPlaces, type SpecialFile, watchSpecialFiles } from "./special-files.js";

export interface GitOptions extends Pick<ProgramOptions, "input" | "descriptor"> {
  cwd: string;
  /** All that git sees: nothing is inherited. */
  environment: Record<string, string>;
  timeoutMs?: number;
  /** Past this, git is stopped and the output is cut. Without it, too much output is an error. */
  cutAtBytes?: number;
  reads?: GitPlaces;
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
  const { environment: env, timeoutMs = LIMITS.workspace.gitMs, cutAtBytes, reads, ...rest } = options;
  const program = await findGit();
  const stopper = new AbortController();
  function onStuck({ path, kind }: SpecialFile): void {
    const message = `Git cannot read ${path}, which is a ${kind}; remove it.`;
    // A repository with a device in it is one that git cannot read, and a workspace can do without that.
    stopper.abort(kind === "device" ? new GitError(message) : new HoldfastError("snapshot_failed", message));
  }
  const endWatch = reads && watchSpecialFiles(reads, onStuck);
  const bounds = { timeoutMs, maxOutputBytes: cutAtBytes ?? LIMITS.review.patchBytes, signal: stopper.signal };
  const { exitCode, stdout, isCut, stderr } = await runProgram(program, args, { ...rest, env, ...bounds })
    .catch((error: unknown) => {
      if (!(error instanceof ProgramTimeoutError)) throw error;
      throw new ProgramTimeoutError(`git took more than ${timeoutMs / 1000} s in ${options.cwd}`);
    })
    .finally(endWatch);

  if (isCut && cutAtBytes === undefined) {
    const limit = formatBytes(LIMITS.review.patchBytes);
    throw new HoldfastError("too_large", `Git produced more than ${limit} of output; ask for fewer files at once.`);
  }
  if (isCut || exitCode === 0) return stdout;
  if (/No space left on device|Disk quota exceeded|Out of diskspace/.test(stderr)) {
    throw new HoldfastError("disk_full", "The disk is full; free some space and try again.");
  }
  throw new GitError(stderr.trim() || `git ended with status ${exitCode}`);
}

let gitProgram: Promise<string> | undefined;

// Looked up once on this process's own PATH, so that no PATH that came with a request chooses the program.
function findGit(): Promise<string> {
  const ask = () => readProgramOutput("git", ["--exec-path"], { timeoutMs: LIMITS.workspace.repositoryQueryMs });
  // Every caller waits for this one answer, so the cancel of the first must not end it.
  gitProgram ??= withCancellation(undefined, ask).then(
    (path) => join(path.trim(), "git"),
    (cause: unknown) => {
      gitProgram = undefined;
      if (systemErrorCode(cause) !== "ENOENT") throw cause;
      throw new HoldfastError("git_missing", "The git program was not found; install it and put it on the PATH.");
    },
  );
  return gitProgram;
}
