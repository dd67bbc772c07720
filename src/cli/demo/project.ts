// The repository that the demo's agent works in.

import { cp, writeFile } from "node:fs/promises";
import { devNull } from "node:os";
import { join } from "node:path";
import { packagePath } from "../../config/dist.js";
import type { Environment } from "../../domain/environment.js";
import { HoldfastError, systemErrorCode } from "../../domain/errors.js";
import { readProgramOutput } from "../../os/run-program.js";

const TIMEOUT_MS = 60_000;

/** These lie beside the project, where they are no change to the workspace. */
export const BUILD_LOCK = "../build.lock";
export const CHECK_LOG = "../check.log";

const SCRIPTS = {
  // The lock keeps it in mid-command for as long as the demo needs, however slow the machine is.
  "check.sh": `echo started >> ${CHECK_LOG}
echo "Building…"
while [ -e ${BUILD_LOCK} ]; do sleep 0.1; done
echo "Testing…"
report=$(node --test --test-reporter=tap)
status=$?
echo "$report" | grep -E '^ *(not )?ok'
exit $status
`,
  "deploy.sh": 'echo "Deployed to staging."\n',
};

/** Copies the demo's project into `directory` and commits it there. */
export async function createProject(directory: string, { PATH }: Environment): Promise<void> {
  await cp(packagePath("examples/demo-repo"), directory, { recursive: true });
  for (const [name, text] of Object.entries(SCRIPTS)) await writeFile(join(directory, name), text);
  // The user's own hooks and signing key have no part in this commit.
  const options = {
    cwd: directory,
    env: { PATH, GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: "1" },
    timeoutMs: TIMEOUT_MS,
  };
  const identity = ["-c", "user.name=Holdfast demo", "-c", "user.email=demo@holdfast.invalid"];
  await readProgramOutput("git", ["init", "--quiet"], options).catch((error: unknown) => {
    if (systemErrorCode(error) !== "ENOENT") throw error;
    throw new HoldfastError("git_missing", "Holdfast needs git, which is not on PATH; install it and try again.");
  });
  await readProgramOutput("git", ["add", "--all"], options);
  await readProgramOutput("git", [...identity, "commit", "--quiet", "--message", "Split a bill"], options);
}

export function testsPass(directory: string): Promise<boolean> {
  return readProgramOutput(process.execPath, ["--test"], { cwd: directory, env: {}, timeoutMs: TIMEOUT_MS }).then(
    () => true,
    () => false,
  );
}
