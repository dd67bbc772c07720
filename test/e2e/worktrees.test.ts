import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { resolveConfig } from "../../src/config/runner-config.js";
import { openStore } from "../../src/store/open.js";
import { bash, LIST_FILES, runMessage, toTask } from "../control/worktree/rig.js";
import { startTestStack, waitFor } from "../support/index.js";
import { ALLOW_ALL } from "../turn/driver.js";

async function startInRepository() {
  const agent = JSON.stringify({ ...ALLOW_ALL, setup: ["echo > installed"] });
  const stack = await startTestStack({ script: runMessage, files: { "agent.json": agent, ".gitignore": "installed" } });
  const user = (script: string) => bash(stack.workspace, script);
  user("git init -qb main; seq 30 > lines; git add -A; git commit -qm first");
  const start = async (command: string) =>
    (await stack.cli(["run", "--worktree", "--detach", "--agent", "agent.json", toTask(command)])).stdout.trim();
  return { stack, user, start };
}

test("three worktree tasks run at once, two are applied around the user's work, and the third is kept", async () => {
  const { stack, user, start } = await startInRepository();
  const at = (name: string) => join(stack.root, name);
  const task = (name: string, line: number) =>
    start(`set -e; test -e installed; perl -pi -e 's/^${line}$/${name}/' lines; touch ${at(name)}
      until [ -e ${at("go")} ]; do sleep 0.05; done; git commit -qam ${name}; grep [a-z] lines`);
  const names = ["one", "two", "three"];
  const [one, two, three] = await Promise.all([task("one", 1), task("two", 10), task("three", 1)]);
  await waitFor("all three to be at work", () => names.every((name) => existsSync(at(name))));
  user(`perl -pi -e 's/^30$/mine/' lines; touch ${at("go")}`);

  const ended = await Promise.all([one, two, three].map((id) => stack.waitForPhase(id, "COMPLETED")));
  expect(ended.map(({ tool_calls }) => tool_calls[1].output.match(/^(one|two|three|mine)$/gm))).toEqual(
    names.map((name) => [name]),
  );
  expect(ended.map(({ branch }) => user(`git log -1 --format=%s ${branch}`).trim())).toEqual(names);
  const applied = await Promise.all([one, two].map((id) => stack.cli(["apply", id])));
  expect(applied.map(({ stdout }) => stdout.split("\n")[0])).toEqual(["modified lines", "modified lines"]);
  const refused = await stack.cli(["apply", three]);
  expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining('"lines" has lines that both')]);
  expect(user("grep [a-z] lines; git status --short")).toBe("one\ntwo\nmine\n M lines\n");

  expect((await stack.cli(["delete", three])).stderr).toContain("--force");
  await stack.cli(["apply", one, "--undo"]);
  expect(user("grep [a-z] lines")).toBe("two\nmine\n");
  await Promise.all([stack.cli(["delete", two]), stack.cli(["delete", three, "--force"])]);
  expect(ended.map(({ workspace }) => existsSync(workspace.path))).toEqual([true, false, false]);
});

test("an apply that is killed half way is finished by the next, and can still be undone whole", async () => {
  const { stack, user, start } = await startInRepository();
  const before = user(LIST_FILES);
  const id = await start("echo agent >> lines; mkdir new; for n in $(seq 1001 4000); do echo > new/$n; done");
  await stack.waitForPhase(id, "COMPLETED");
  const countFiles = () => readdirSync(join(stack.workspace, "new")).length;

  const killed = stack.client.executions.apply(id).catch(() => {});
  while (!existsSync(join(stack.workspace, "new", "1001"))) await setImmediate();
  await stack.server.kill();
  await killed;
  // Saves the wait for the dead process's hold to lapse.
  const store = await openStore(resolveConfig({ home: stack.home }));
  await store.write(({ db }) => db.deleteFrom("discards").execute()).finally(store.close);
  await stack.server.start();

  await stack.client.executions.apply(id);
  expect([countFiles(), user("grep -c agent lines")]).toEqual([3000, "1\n"]);
  await stack.client.executions.apply(id, { undo: true });
  expect(user(LIST_FILES)).toBe(before);
});
