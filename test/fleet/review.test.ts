import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash } from "../control/worktree/rig.js";
import { tempDir } from "../support/index.js";
import { ALLOW_ALL, execute, useFleets } from "./fleet.js";

const { startFleet } = useFleets();
const call = (name, args) => ({ calls: [{ name, args }] });

test("ignored files that were saved on one host are reviewed without it, and brought back on another", {
  timeout: 180_000,
}, async () => {
  const setUp = "printf 'data/\\n' > .gitignore; mkdir data; echo pw=hunter2 a | tee data/a.ini > data/b.ini";
  const replies = [
    execute(setUp),
    "Set up.",
    call("edit_file", { file_path: "data/a.ini", old_string: " a", new_string: " b" }),
    call("delete", { file_path: "data/b.ini" }),
    "Changed.",
    execute("cat data/a.ini"),
  ];
  const fleet = await startFleet({
    env: { HOLDFAST_HOST_TIMEOUT_MS: "2000" },
    script: ({ step }) => replies[step] ?? "Done.",
  });
  const { executions } = fleet.client;
  const work = async (request) =>
    fleet.waitForPhase((await fleet.start("Work", { agent: ALLOW_ALL, ...request })).id, "COMPLETED");
  const first = await fleet.addHost("first");
  const { session_id } = await work({});
  const run = await work({ session_id, agent: undefined });
  await first.stop();

  const { items } = await executions.diff(run.id);
  expect(items).toMatchObject([
    { path: "data/a.ini", kind: "modified", ignored: true },
    { path: "data/b.ini", kind: "deleted", ignored: true },
  ]);
  expect(JSON.stringify(items)).not.toContain("hunter2");

  const second = await fleet.addHost("second");
  expect((await work({ session_id, agent: undefined })).tool_calls[0].output).toContain("pw=hunter2 b");
  const at = (name) => join(second.workspaceOf(run), "data", name);
  await executions.decideChanges(run.id, { action: "discard" });
  for (const name of ["a.ini", "b.ini"]) expect(readFileSync(at(name), "utf8")).toBe("pw=hunter2 a\n");
  await executions.decideChanges(run.id, { action: "undo" });
  expect(readFileSync(at("a.ini"), "utf8")).toBe("pw=hunter2 b\n");
  expect(statSync(at("b.ini"), { throwIfNoEntry: false })).toBeUndefined();
});

test("a worktree is applied and undone while its host is away", async () => {
  const fleet = await startFleet({ script: [execute("seq 0 9 > lines; echo > new"), "Done."] });
  const path = tempDir();
  bash(path, "git init -q; seq 9 > lines; git add -A; git commit -qm first; echo mine >> lines");
  const host = await fleet.addHost("first");
  const { id, session_id } = await fleet.start("Work", { agent: ALLOW_ALL, workspace: { path, worktree: true } });
  await fleet.waitForPhase(id, "COMPLETED");
  await host.stop();

  const { executions, sessions } = fleet.client;
  await expect(sessions.delete(session_id)).rejects.toMatchObject({ code: "unapplied_work" });
  await executions.apply(id);
  expect(bash(path, "ls; xargs < lines")).toBe("lines\nnew\n0 1 2 3 4 5 6 7 8 9 mine\n");
  await executions.apply(id, { undo: true });
  expect(bash(path, "ls; xargs < lines")).toBe("lines\n1 2 3 4 5 6 7 8 9 mine\n");
});
