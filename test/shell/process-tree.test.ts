import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { processTable, psTable } from "../../src/os/processes.js";
import { killTrees, selectMembers } from "../../src/shell/process-tree.js";
import { isAlive } from "./rig.js";

const claim = { leader: { pid: 100, start: 50 }, tag: "7" };
const ended = { ...claim, exit: { duration_ms: 100 } };
const live = (pid, session, start, rest = {}) => ({
  pid,
  parent: 1,
  group: session,
  session,
  start,
  tags: [],
  ...rest,
});
const pidsOf = (one, table) => selectMembers([one], table, 10).map(({ pid }) => pid);

test("a living leader brings its session and its descendants in other sessions", () => {
  const table = [live(100, 100, 50), live(101, 100, 900), live(102, 102, 901, { parent: 101 }), live(200, 200, 60)];
  expect(pidsOf(claim, table)).toEqual([100, 101, 102]);
});

test("a session whose leader has gone is the command's only if something joined it in the leader's time", () => {
  expect(pidsOf(ended, [live(101, 100, 55), live(102, 100, 900)])).toEqual([101, 102]);
  expect(pidsOf(ended, [live(102, 100, 900)])).toEqual([]);
  expect(pidsOf(claim, [live(102, 100, 900)])).toEqual([]);
});

test("a tag finds a daemon, and another command's tag does not", () => {
  expect(pidsOf(claim, [live(300, 300, 70, { tags: ["7"] }), live(400, 400, 70, { tags: ["8"] })])).toEqual([300]);
});

test("an older service is spared when it runs a job with a command's environment", async () => {
  const service = spawn("sh", ["-c", "read x; HOLDFAST_COMMAND=7 sh -c 'echo $$; exec sleep 600'; :"], {
    detached: true,
  });
  onTestFinished(() => void process.kill(-service.pid, "SIGKILL"));
  const { start } = await processTable.find(service.pid);
  await new Promise((resolve) => setTimeout(resolve, 2 * processTable.msPerTick));
  service.stdin.end("\n");
  const job = Number(await once(service.stdout, "data"));
  await killTrees([{ boot: await processTable.boot(), leader: { pid: 2 ** 30, start: start + 1 }, tag: "7" }]);
  expect([await isAlive(service.pid), await isAlive(job)]).toEqual([true, true]);
});

test("the table that macOS uses reads a real ps", async () => {
  const child = spawn("sleep", ["600"], { detached: true });
  onTestFinished(() => void child.kill());
  const found = await psTable.find(child.pid);
  expect(found).toMatchObject({ pid: child.pid, parent: process.pid, group: child.pid, start: expect.any(Number) });
  expect(found.start).toBeGreaterThan(0);
  expect((await psTable.list()).map(({ pid }) => pid)).toContain(child.pid);
  child.kill();
  await once(child, "exit");
  expect(await psTable.find(child.pid)).toBeUndefined();
});
