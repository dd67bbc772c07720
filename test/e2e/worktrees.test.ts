import { existsSync, mkdtempSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { resolveConfig } from "../../src/config/runner-config.js";
import { openStore } from "../../src/store/open.js";
import { bash, LIST_FILES, runMessage, toTask } from "../control/worktree/rig.js";
import { startTestStack, type TestStack, waitFor, writeFiles } from "../support/index.js";
import { ALLOW_ALL } from "../turn/driver.js";

let stack: TestStack;
beforeAll(async () => {
  stack = await startTestStack({ script: runMessage });
});
afterAll(() => stack.close());

const AGENT = { ...ALLOW_ALL, setup: ["echo > installed"] };

function makeRepository() {
  const path = mkdtempSync(join(stack.root, "repository-"));
  writeFiles(path, { "agent.json": JSON.stringify(AGENT), ".gitignore": "installed" });
  const user = (script: string) => bash(path, script);
  user("git init -qb main; seq 30 > lines; git add -A; git commit -qm first");
  const start = async (command: string) =>
    (
      await stack.client.executions.create({
        message: toTask(command),
        agent: AGENT,
        workspace: { path, worktree: true },
      })
    ).id;
  return { path, user, start };
}

test("three worktree tasks run at once, two are applied around the user's work, and the third is kept", async () => {
  const { path, user, start } = makeRepository();
  const at = (name: string) => join(stack.root, name);
  const task = (name: string, line: number) =>
    `set -e; test -e installed; perl -pi -e 's/^${line}$/${name}/' lines; touch ${at(name)}
      until [ -e ${at("go")} ]; do sleep 0.05; done; git commit -qam ${name}; grep [a-z] lines`;
  const names = ["one", "two", "three"];
  const options = ["--worktree", "--detach", "--workspace", path, "--agent", join(path, "agent.json")];
  const one = (await stack.cli(["run", ...options, toTask(task("one", 1))])).stdout.trim();
  const [two, three] = await Promise.all([start(task("two", 10)), start(task("three", 1))]);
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

  await stack.cli(["apply", one, "--undo"]);
  expect(user("grep [a-z] lines")).toBe("two\nmine\n");
  expect(await stack.cli(["delete", three, two])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--force"),
  });
  const { stdout } = await stack.cli(["worktrees"]);
  expect(ended.map(({ branch }) => stdout.includes(branch))).toEqual([true, false, true]);
  await stack.cli(["delete", three, "--force"]);
  expect(ended.map(({ workspace }) => existsSync(workspace.path))).toEqual([true, false, false]);
});

test("an apply that is killed half way is finished by the next, and can still be undone whole", async () => {
  const { path, user, start } = makeRepository();
  const before = user(LIST_FILES);
  const id = await start("echo agent >> lines; mkdir new; for n in $(seq 1001 2000); do echo > new/$n; done");
  await stack.waitForPhase(id, "COMPLETED");
  const countFiles = () => readdirSync(join(path, "new")).length;

  const killed = stack.client.executions.apply(id).catch(() => {});
  while (!existsSync(join(path, "new", "1001"))) await setImmediate();
  await stack.server.kill();
  await killed;
  // Saves the wait for the dead process's hold to lapse.
  const store = await openStore(resolveConfig({ home: stack.home }));
  await store.write(({ db }) => db.deleteFrom("discards").execute()).finally(store.close);
  await stack.server.start();

  await stack.client.executions.apply(id);
  expect([countFiles(), user("grep -c agent lines")]).toEqual([1000, "1\n"]);
  await stack.client.executions.apply(id, { undo: true });
  expect(user(LIST_FILES)).toBe(before);
});
