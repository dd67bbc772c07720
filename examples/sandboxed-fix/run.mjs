import { execFile, execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { startScriptedModel } from "@holdfast/runner/testing";
import { CALLS } from "./commands.mjs";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const root = mkdtempSync(join(tmpdir(), "holdfast-example-"));
const [project, remote] = [join(root, "project"), join(root, "remote.git")];
const git = (...args) => execFileSync("git", args, { cwd: project, stdio: "pipe" });

cpSync(here("../demo-repo"), project, { recursive: true });
git("init", "--bare", remote);
git("init");
git("config", "user.name", "Example");
git("config", "user.email", "example@example.com");
git("config", "commit.gpgsign", "false");
git("remote", "add", "origin", remote);
git("add", ".");
git("commit", "-m", "Split a bill");

const model = await startScriptedModel([...CALLS.map((args) => ({ calls: [{ name: "execute", args }] })), "Fixed."]);
const { PATH, HOME, HOLDFAST_TEMPORAL_CLI } = process.env;
const env = { PATH, HOME, HOLDFAST_TEMPORAL_CLI, HOLDFAST_HOME: join(root, "home"), ...model.environment() };

/** Exit status 3 means that the run is waiting for a person. */
const holdfast = (...args) =>
  new Promise((resolve, reject) => {
    execFile(
      process.execPath,
      [here("../../dist/cli.js"), ...args, "--json"],
      { cwd: project, env },
      (error, stdout) => (error && error.code !== 3 ? reject(error) : resolve(JSON.parse(stdout))),
    );
  });

try {
  let prompts = 0;
  let execution = await holdfast("run", "--agent", here("agent.yaml"), "Fix the failing test, and push a branch");
  for (; execution.pending_approvals.length > 0; execution = await holdfast("watch", execution.id)) {
    for (const { id, binding, message } of execution.pending_approvals) {
      console.log(`Prompt ${++prompts}: ${message}`);
      await holdfast("approve", id, "--binding", binding);
    }
  }
  const ran = execution.tool_calls.filter(({ status }) => status === "COMPLETED").length;
  console.log(`${ran} commands ran, with ${prompts} prompts.`);

  git("clone", "--branch", "keep-every-cent", remote, join(root, "pushed"));
  execFileSync(process.execPath, ["--test"], { cwd: join(root, "pushed") });
  console.log("The tests pass on the pushed branch.");
} finally {
  await holdfast("down");
  await model.close();
  rmSync(root, { recursive: true, force: true });
}
