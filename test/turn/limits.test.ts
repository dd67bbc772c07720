import { expect, test } from "vitest";
import { withTurn } from "../harness/deep-agent/rig.js";
import { ALLOW_ALL, drive, sh } from "./driver.js";

const forever = ({ step }) => ({ calls: [sh(`echo ${step} >> log`)] });

test("steps are counted across approvals and restarts", async () => {
  const d = await drive({ agent: { limits: { max_steps: 2 } }, script: forever });
  const ended = await d.answer(await d.answer(await d.run("Go on"), "approve"), "approve");
  expect(ended).toMatchObject({ phase: "TERMINATED", error: { code: "step_limit" }, usage: { steps: 2 } });
  expect(d.model.requests).toHaveLength(2);
});

test("a sub-agent's steps count towards the execution's limit", async () => {
  const delegate = { calls: [{ name: "task", args: { description: "Sub", subagent_type: "general-purpose" } }] };
  const d = await drive({
    agent: { ...ALLOW_ALL, limits: { max_steps: 3 } },
    script: (request) => (request.task === "Sub" ? forever(request) : delegate),
  });
  expect(await d.run("Delegate")).toMatchObject({ phase: "TERMINATED", error: { code: "step_limit" } });
  expect(d.read("log")).toBe("0\n1\n");
});

test("no request is made once the cost has reached its limit", async () => {
  const usage = { inputTokens: 1000, outputTokens: 20_000 };
  const agent = { ...ALLOW_ALL, model: "anthropic:claude-sonnet-4-5", limits: { max_cost_usd: 0.5 } };
  const d = await drive({ agent, script: (request) => ({ ...forever(request), usage }) });
  expect(await d.run("Spend")).toMatchObject({
    phase: "TERMINATED",
    error: { code: "cost_limit" },
    usage: { steps: 2, cost_usd: 0.606 },
  });
});

test("an engine that reports no cost is stopped under a cost limit", async () => {
  const unpriced = withTurn((turn) => ({ recordUsage: (usage) => turn.recordUsage({ ...usage, costUsd: undefined }) }));
  const d = await drive({ agent: { ...ALLOW_ALL, limits: { max_cost_usd: 1 } }, script: forever, harness: unpriced });
  const ended = await d.run("Spend");
  expect(ended).toMatchObject({ phase: "TERMINATED", error: { code: "cost_limit" }, usage: { unpriced_steps: 5 } });
});

test("the time limit ends an execution that would otherwise run on", async () => {
  const d = await drive({
    agent: { ...ALLOW_ALL, limits: { max_wall_seconds: 0.04 } },
    script: [{ calls: [sh("sleep 600")] }],
  });
  expect(await d.run("Wait")).toMatchObject({ phase: "TERMINATED", error: { code: "time_limit" } });
});

test("a loop of identical calls gets a warning, and then is stopped", async () => {
  const d = await drive({ agent: ALLOW_ALL, script: () => ({ calls: [sh("false")] }) });
  const ended = await d.run("Loop");
  expect(ended).toMatchObject({ phase: "TERMINATED", error: { code: "loop_detected" } });
  expect(ended.tool_calls).toHaveLength(10);
  expect(d.model.requests.findIndex(({ results }) => results[0]?.text.includes("Warning"))).toBe(5);
});

test("polling something that changes is no loop", async () => {
  const d = await drive({
    agent: ALLOW_ALL,
    script: ({ step }) => (step < 12 ? { calls: [sh("echo >> log; wc -l log")] } : "Done."),
  });
  expect((await d.run("Poll")).phase).toBe("COMPLETED");
});
