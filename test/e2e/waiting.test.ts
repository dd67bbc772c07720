import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestStack, type TestStack, waitFor } from "../support/index.js";
import { ALLOW_ALL, sh } from "./support.js";

const SLOTS = 4;
let stack: TestStack;

/** A task is a command, and "limited" is a request that the provider puts off. */
const script = ({ task, step }) => {
  if (task === "limited") return { error: { status: 429, headers: { "retry-after": "600" } } };
  return step === 0 ? { calls: [sh(task)] } : "Done.";
};

beforeAll(async () => {
  stack = await startTestStack({ script, worker: false, env: { HOLDFAST_MAX_CONCURRENT_ACTIVITIES: String(SLOTS) } });
});
afterAll(() => stack.close());

function submit(directory: string, task: string, agent: object = ALLOW_ALL) {
  const path = join(stack.root, directory);
  mkdirSync(path, { recursive: true });
  return stack.submit(task, { workspace: { path }, ...agent });
}

/** Starts a command that keeps its slot and its directory until it is released. */
async function occupy(directory: string) {
  const flag = join(stack.root, `${directory}.released`);
  const { id } = await submit(directory, `echo first >> log; echo begun; until [ -e ${flag} ]; do sleep 0.1; done`);
  await waitFor("the command to begin", async () => {
    for await (const { type } of stack.client.executions.events(id)) if (type === "call.output") return true;
  });
  return { id, release: () => writeFileSync(flag, "") };
}

const waitingFor = async (id: string, reason: string) =>
  (await stack.waitForExecution(id, `waiting for a ${reason}`, (it) => it.waiting_for?.reason === reason)).waiting_for;

test("ten runs in one directory on four slots finish in order after a restart, and others move meanwhile", async () => {
  await stack.worker.start();
  const first = await occupy("crowded");
  const numbers = [2, 3, 4, 5, 6, 7, 8, 9, 10];
  const waiters = [];
  for (const number of numbers) waiters.push(await submit("crowded", `echo ${number} >> log`));
  for (const { id } of waiters) expect(await waitingFor(id, "directory")).toMatchObject({ execution_id: first.id });
  const sentence = `Waiting for ${first.id}, which is working in the same directory.`;
  expect((await stack.cli(["status", waiters[8].id])).stdout).toContain(sentence);

  await stack.worker.restart();
  await stack.waitForPhase((await submit("elsewhere", "true")).id, "COMPLETED");
  first.release();
  for (const { id } of [first, ...waiters]) await stack.waitForPhase(id, "COMPLETED");

  expect(readFileSync(join(stack.root, "crowded/log"), "utf8")).toBe(`first\n${numbers.join("\n")}\n`);
  const turns = stack.worker.records().filter(({ msg }) => msg === "turn.started");
  for (const { id } of waiters) expect(turns.filter((turn) => turn.execution_id === id)).toHaveLength(1);
});

test("while every slot is busy, whatever waits can be paused and cancelled, and a new run says why it waits", async () => {
  const { executions } = stack.client;
  await stack.worker.start();
  const held = await submit("held", "true", {});
  const approved = await submit("busy-0", "true", {});
  const limited = await submit("limited", "limited");
  await stack.waitForApprovals(held.id);
  const [approval] = await stack.waitForApprovals(approved.id);
  expect(await waitingFor(limited.id, "model")).toMatchObject({ until: expect.any(String) });

  const busy = await Promise.all(Array.from({ length: SLOTS }, (_, index) => occupy(`busy-${index}`)));
  await stack.decide(approval);
  const queued = await submit("busy-1/inner", "true");
  const slotless = await submit("slotless", "true");
  expect(await waitingFor(approved.id, "directory")).toMatchObject({ execution_id: busy[0].id });
  expect(await waitingFor(queued.id, "directory")).toMatchObject({ execution_id: busy[1].id });
  await waitingFor(slotless.id, "slot");
  const watch = stack.startCli(["watch", slotless.id]);
  await watch.waitForOutput("Waiting for a free worker slot");

  for (const { id } of [approved, limited, queued, slotless]) {
    expect(await executions.pause(id)).toMatchObject({ phase: "PAUSED", waiting_for: null });
    await executions.resume(id);
  }
  for (const { id } of [held, approved, limited, queued, slotless]) {
    await executions.cancel(id);
    await stack.waitForPhase(id, "CANCELLED");
  }
  await watch.finished;
  for (const { id, release } of busy) {
    expect((await executions.get(id)).phase).toBe("IN_PROGRESS");
    release();
    await stack.waitForPhase(id, "COMPLETED");
  }
});

test("a wait for a directory runs out while the only slot is busy", async () => {
  await stack.worker.start({ HOLDFAST_MAX_CONCURRENT_ACTIVITIES: "1", HOLDFAST_WORKSPACE_LOCK_TIMEOUT_MS: "500" });
  const holder = await occupy("kept");
  const { error } = await stack.waitForPhase((await submit("kept", "true")).id, "FAILED");
  expect(error).toEqual({ code: "workspace_locked", message: expect.stringContaining(holder.id) });
  holder.release();
  await stack.waitForPhase(holder.id, "COMPLETED");
});
