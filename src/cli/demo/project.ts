import { execFile } from "node:child_process";
import { cp } from "node:fs/promises";
import { devNull } from "node:os";
import { promisify } from "node:util";
import { packagePath } from "../../config/dist.js";
import type { Environment } from "../../domain/environment.js";
import { HoldfastError, systemCodeOf } from "../../domain/errors.js";

const TEST_TIMEOUT_MS = 60_000;

const run = promisify(execFile);

/** Copies the demo's project into `directory` and commits it there. */
export async function copyProject(directory: string, { PATH }: Environment): Promise<void> {
  await cp(packagePath("examples/demo-repo"), directory, { recursive: true });
  // The user's own hooks and signing key have no part in this commit.
  const options = { cwd: directory, env: { PATH, GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: "1" } };
  const identity = ["-c", "user.name=Holdfast demo", "-c", "user.email=demo@holdfast.invalid"];
  try {
    await run("git", ["init", "--quiet"], options);
  } catch (cause) {
    if (systemCodeOf(cause) !== "ENOENT") throw cause;
    throw new HoldfastError("git_missing", "Holdfast needs git, which is not on PATH; install it and try again.");
  }
  await run("git", ["add", "--all"], options);
  await run("git", [...identity, "commit", "--quiet", "--message", "Split a bill"], options);
}

export function testsPass(directory: string): Promise<boolean> {
  return run(process.execPath, ["--test"], { cwd: directory, env: {}, timeout: TEST_TIMEOUT_MS }).then(
    () => true,
    () => false,
  );
}
