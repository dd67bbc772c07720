import { expect, test } from "vitest";
import { LIMITS } from "../../src/domain/limits.js";
import { waitFor } from "../support/wait-for.js";
import { ALLOW_ALL, drive, sh } from "./driver.js";

const putOff = (ms: number) => ({ error: { status: 429, headers: { "retry-after": String(ms / 1000) } } });

test("a long wait for the model frees the directory, and the same step goes on after it", async () => {
  const script = ({ task, step, attempt }) => {
    if (task === "Other") return "Meanwhile.";
    if (step === 0) return { calls: [sh("echo x >> log")] };
    return attempt === 0 ? putOff(LIMITS.models.longWaitMs) : "Done.";
  };
  const d = await drive({ agent: ALLOW_ALL, script });
  const { id } = await d.submit("Work");
  const shutdown = new AbortController();
  const turn = d.turn(id, shutdown.signal);
  await waitFor("the wait", async () => (await d.transcript(id)).includes("model.retrying"));
  await waitFor("the turn to close", async () => (await d.executions.get(id)).waiting_for);
  shutdown.abort();
  await turn.catch(() => {});
  await d.restart();

  expect((await d.run("Other")).result).toBe("Meanwhile.");
  expect(await d.turn(id)).toMatchObject({ result: "Done.", usage: { steps: 2 }, waiting_for: null });
  expect(d.read("log")).toBe("x\n");
});

test("waits with no progress between them count against one limit", async () => {
  const { longWaitMs, totalWaitMs } = LIMITS.models;
  const d = await drive({ script: ({ attempt }) => putOff(attempt === 0 ? longWaitMs : totalWaitMs) });
  expect((await d.run("Work")).error).toEqual({
    code: "model_unavailable",
    message: expect.stringContaining(`try again in ${totalWaitMs / 1000} s`),
  });
  expect(d.model.requests).toHaveLength(2);
});
