import { expect, test } from "vitest";
import { LIMITS } from "../../src/domain/limits.js";
import { waitFor } from "../support/wait-for.js";
import { ALLOW_ALL, drive, sh } from "./driver.js";

const putOff = (ms: number) => ({ error: { status: 429, headers: { "retry-after": String(ms / 1000) } } });

/** Runs the execution until it waits for the model, and then shuts its worker down. */
async function untilPutOff(d, id: string) {
  const shutdown = new AbortController();
  const turn = d.turn(id, shutdown.signal);
  await waitFor("the wait", async () => (await d.executions.get(id)).waiting_for?.reason === "model");
  shutdown.abort();
  await turn.catch(() => {});
}

test("a long wait for the model outlasts its worker, keeps the directory, and counts as one step", async () => {
  const script = ({ task, step, attempt }) => {
    if (step === 0) return { calls: [sh(`echo ${task} >> log`)] };
    return task === "Work" && attempt === 0 ? putOff(LIMITS.models.longWaitMs) : "Done.";
  };
  const d = await drive({ agent: ALLOW_ALL, script, config: { workspaceLockTimeoutMs: 1 } });
  const { id } = await d.submit("Work");
  await untilPutOff(d, id);
  await d.restart();

  expect((await d.run("Other")).error?.code).toBe("workspace_locked");
  expect(await d.turn(id)).toMatchObject({ result: "Done.", usage: { steps: 2 }, waiting_for: null });
  expect(d.read("log")).toBe("Work\n");
});

test("a pause ends a wait for the model, and frees the directory", async () => {
  const script = ({ task, attempt }) => (task === "Work" && attempt === 0 ? putOff(600_000) : "Done.");
  const d = await drive({ script, config: { workspaceLockTimeoutMs: 1 } });
  const { id } = await d.submit("Work");
  await untilPutOff(d, id);
  await d.executions.pause(id);
  expect((await d.run("Other")).result).toBe("Done.");
  await d.executions.resume(id);
  expect((await d.turn(id)).result).toBe("Done.");
});

test.each([
  { "retry-after": "18000", "x-should-retry": "false" },
  { "x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "5h0m0s" },
])("a rate limit that lifts in five hours is waited out, with the directory left to others: %j", async (headers) => {
  const script = ({ task, attempt }) =>
    task === "Work" && attempt === 0 ? { error: { status: 429, headers } } : "Done.";
  const d = await drive({ script, config: { workspaceLockTimeoutMs: 1 } });
  const { id, created_at } = await d.submit("Work");
  await untilPutOff(d, id);

  const { phase, waiting_for } = await d.executions.get(id);
  expect(phase).toBe("IN_PROGRESS");
  expect(waiting_for?.message).toMatch(/^Waiting [45]h \d+m to ask the model again, when its provider lifts the limit/);
  expect(Date.parse(waiting_for?.until ?? "") - Date.parse(created_at)).toBeGreaterThan(LIMITS.models.totalWaitMs * 20);
  expect((await d.run("Other")).result).toBe("Done.");
});

test("the attempts and waits of one request add up across turns", async () => {
  const { longWaitMs, askedWaitMs } = LIMITS.models;
  const d = await drive({ script: ({ attempt }) => putOff(attempt === 0 ? longWaitMs : askedWaitMs) });
  expect((await d.run("Work")).error).toEqual({
    code: "model_unavailable",
    message: expect.stringContaining("after 2 attempts"),
  });
  expect(d.model.requests).toHaveLength(2);
});
