import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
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
