import { existsSync, readdirSync, readFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { deleteSession } from "../../../src/control/deletion/delete-session.js";
import { readChangeStatus, readDiff } from "../../../src/control/review/read.js";
import { addMs } from "../../../src/domain/time.js";
import { addDiscard, removeDiscard, removeSilentDiscards } from "../../../src/store/discards.js";
import { listEvents, loadExecution } from "../../../src/store/executions.js";
import { call, reviewedDriver } from "./reviewed-driver.js";
import { actor, reviewRig } from "./rig.js";

const COUNT = 2000;
const LATER_THAN_EVERY_CLOCK = "9999-01-01T00:00:00.000Z";
const [FIRST, LAST] = ["new/10001", `new/${10_000 + COUNT}`];

async function afterManyNewFiles() {
  const rig = await reviewRig({ old: "before" });
  const run = await rig.start();
  await run.turn(`echo after > old; mkdir new; cd new; for n in $(seq 10001 ${10_000 + COUNT}); do echo 1 > $n; done`);
  await run.end();
  /** Resolves in a turn of the event loop in which some of the files have gone, and some have not. */
  async function halfWay() {
    while (existsSync(rig.at(FIRST))) await setImmediate();
    expect(existsSync(rig.at(LAST))).toBe(true);
  }
  return { rig, run, halfWay, read: (path) => readFileSync(rig.at(path), "utf8") };
}

test("while many files are discarded, the event loop turns, the store takes writes, and progress can be read", async () => {
  const { rig, run, halfWay, read } = await afterManyNewFiles();
  const discarding = run.discard();
  await halfWay();
  const [{ progress }] = await Promise.all([
    readChangeStatus(rig.control, actor, run.id),
    expect(deleteSession(rig.control, actor, run.sessionId)).rejects.toThrow("being discarded"),
  ]);
  expect(progress?.stage).toMatch(/checking|preparing|changing/);

  expect((await discarding).paths).toHaveLength(COUNT + 1);
  expect([readdirSync(rig.workspaceDir), read("old")]).toEqual([["old"], "before"]);
  expect((await readChangeStatus(rig.control, actor, run.id)).progress).toBeNull();
  await run.undo();
  expect([readdirSync(rig.at("new")).length, read(LAST), read("old")]).toEqual([COUNT, "1\n", "after\n"]);
});

test("saves in the middle of a discard stop it, and every other file is as it was", async () => {
  const { rig, run, halfWay, read } = await afterManyNewFiles();
  const discarding = run.discard();
  await halfWay();
  rig.write({ [FIRST]: "mine", [LAST]: "mine too" });
  await expect(discarding).rejects.toMatchObject({ code: "discard_conflict", message: expect.stringContaining(LAST) });
  expect(readdirSync(rig.at("new"))).toHaveLength(COUNT);
  expect([FIRST, LAST, "old"].map(read)).toEqual(["mine", "mine too", "after\n"]);
  expect(readdirSync(rig.workspaceDir)).toEqual(["new", "old"]);
});

test("a discard whose process died holds nobody up, and the next one finishes its work", async () => {
  const rig = await reviewRig();
  const run = await rig.start();
  await run.turn("mkdir a b; touch a/1 b/1");
  rig.sh(`mkdir .holdfast-staged-${run.id}-dead; mv a/1 .holdfast-staged-${run.id}-dead`);
  await rig.control.store.write((tx) => addDiscard({ ...tx, now: addMs(tx.now, -60_000) }, run.id, rig.workspaceDir));
  expect((await readChangeStatus(rig.control, actor, run.id)).progress).toBeNull();
  await expect(run.undo()).rejects.toThrow("discard the same files again");
  await run.discard();
  expect(readdirSync(rig.workspaceDir)).toEqual([]);
  expect((await run.undo()).paths).toEqual(["a/1", "b/1"]);
});

test("a turn waits for a discard in its directory, with no turn open, and says so", async () => {
  const d = await reviewedDriver();
  onTestFinished(d.close);
  const { store } = d.control;
  const waiting = await d.work([call("execute", { command: "touch ran" })]);
  const hold = await store.write((tx) => addDiscard({ ...tx, now: LATER_THAN_EVERY_CLOCK }, waiting.id, d.at(".")));
  const turn = d.approve(waiting);
  const reason = async () => (await d.driver.executions.get(waiting.id)).waiting_for?.message;
  await expect.poll(reason, { timeout: 60_000 }).toContain("Waiting for a discard");
  await expect.poll(async () => (await loadExecution(store, waiting.id)).wait, { timeout: 60_000 }).not.toBeNull();
  expect(existsSync(d.at("ran"))).toBe(false);
  await store.write((tx) => removeDiscard(tx, hold));
  expect((await turn).phase).toBe("COMPLETED");
  expect(existsSync(d.at("ran"))).toBe(true);
  const events = JSON.stringify(await listEvents(store, waiting.id, { limit: 1000 }));
  expect(events.match(/Waiting for a discard/g)).toHaveLength(1);
});

test("what a step back replaced can be had again, though it lost its hold and another finished it", async () => {
  const { rig, run, halfWay, read } = await afterManyNewFiles();
  rig.write({ [FIRST]: "mine" });
  const { store } = rig.control;
  const stopped = expect(run.stepBack(["."])).rejects.toThrow("lost the workspace");
  await halfWay();
  await store.write((tx) => removeSilentDiscards({ ...tx, now: addMs(tx.now, 600_000) }));
  await stopped;
  await run.stepBack(["."]);
  await run.undo();
  expect([FIRST, LAST, "old"].map(read)).toEqual(["mine", "1\n", "after\n"]);
  expect(readdirSync(rig.at("new"))).toHaveLength(COUNT);
});

test("a later page of a diff shows a decision that was made after the first", async () => {
  const rig = await reviewRig();
  const run = await rig.start();
  await run.turn("echo 1 > a; echo 2 > b");
  const { next_cursor: cursor } = await readDiff(rig.control, actor, run.id, { limit: 1 });
  expect(await run.diff({ cursor, limit: 1 })).toMatchObject([{ path: "b", decision: null }]);
  await run.keep(["b"]);
  expect(await run.diff({ cursor, limit: 1 })).toMatchObject([{ path: "b", decision: "keep" }]);
});
