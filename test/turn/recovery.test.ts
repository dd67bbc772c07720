import { expect, test } from "vitest";
import type { HarnessAdapter } from "../../src/index.js";
import { ALLOW_ALL, drive } from "./driver.js";

const OUTAGE = {
  kind: "failed",
  retryable: true,
  error: { code: "model_unavailable", message: "The provider is down." },
} as const;

function harnessOf(runTurn: HarnessAdapter["runTurn"]) {
  const nothing = async () => {};
  const capabilities = { threadId: "session", subagents: "none" } as const;
  return () => ({
    harness: "flaky",
    activity: "ExecuteFlaky",
    adapter: { capabilities, runTurn, boot: nothing, releaseSession: nothing, shutdown: nothing },
  });
}

async function attemptsUntilEnded(d) {
  const { id } = await d.submit("Work");
  for (let failures = 0; failures < 50; failures++) {
    const execution = await d.turn(id).catch(() => undefined);
    if (execution) return { failures, execution };
  }
}

test("turns that fail without progress are capped, and the last cause is reported", async () => {
  const d = await drive({ script: [], harness: harnessOf(async () => OUTAGE) });
  expect(await attemptsUntilEnded(d)).toMatchObject({
    failures: 8,
    execution: { phase: "FAILED", error: OUTAGE.error },
  });
});

test("turns that fail after making progress are not capped", async () => {
  const runTurn = async (turn) => {
    await turn.call({ key: `${turn.lease}`, tool: "ls", args: {} });
    return turn.lease <= 20 ? OUTAGE : { kind: "completed", text: "Done." };
  };
  const d = await drive({ agent: ALLOW_ALL, script: [], harness: harnessOf(runTurn) });
  expect(await attemptsUntilEnded(d)).toMatchObject({ failures: 20, execution: { phase: "COMPLETED", error: null } });
});

test("an engine that claims to be done while its call is held has not completed", async () => {
  const runTurn = async (turn) => {
    await turn.call({ key: "1", tool: "execute", args: { command: "touch x" } });
    return { kind: "completed", text: "Done." };
  };
  const d = await drive({ script: [], harness: harnessOf(runTurn) });
  expect((await d.run("Work")).phase).toBe("WAITING_FOR_APPROVAL");
});

test("an engine that keeps its turn can write and run nothing once the turn is over", async () => {
  const kept = [];
  const runTurn = async (turn) => {
    kept.push(turn);
    return { kind: "completed", text: "Done." };
  };
  const d = await drive({ agent: ALLOW_ALL, script: [], harness: harnessOf(runTurn) });
  const done = await d.run("Work");
  await expect(kept[0].call({ key: "1", tool: "execute", args: { command: "touch x" } })).rejects.toThrow();
  await expect(kept[0].saveState({})).rejects.toMatchObject({ code: "lease_lost" });
  expect(await d.executions.get(done.id)).toEqual(done);
  expect(d.read("x")).toBeUndefined();
});
