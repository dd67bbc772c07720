import { join } from "node:path";
import { expect, test } from "vitest";
import { runContractKit } from "../../../src/testing/index.js";
import { tempDir } from "../../support/index.js";

const runLeaky = (leak, checks, more = {}) =>
  runContractKit({
    module: new URL("fixtures/leaky.mjs", import.meta.url),
    environment: { LEAK: leak },
    delegate: (description) => ({ name: "task", args: { description } }),
    checks,
    ...more,
  });

test.each([
  ["ungated-shell", "gate", /call to execute ran without approval/],
  ["second-shell", "gate", /call to bash ran without approval/],
  ["ungated-subagent", "subagents", /ran without approval/],
  ["undeclared-subagent", "subagents", /declares no sub-agents, and its model is offered task/],
  ["shared-turn", "isolation", /was given the other turn's calls/],
  ["shared-conversation", "isolation", /was sent the other turn's conversation/],
  ["state-in-memory", "resume", /should have ended with the model's answer, and is WAITING_FOR_APPROVAL/],
  ["no-history", "resume", /new process has lost the conversation/],
  ["unstable-keys", "crash-allowed", /ran 2 times/],
  ["no-notes", "steer", /never read a message/],
  ["rejecting", "never-rejects", /threw from runTurn/],
  ["crashing", "approve", /process ended \(1\)/],
])("the kit fails the adapter %s at %s", async (leak, check, reason) => {
  expect(await runLeaky(leak, [check])).toMatchObject({
    passed: false,
    results: [{ check, status: "failed", reason: expect.stringMatching(reason) }],
  });
});

// These two show only as a wait, so a busy machine may run out of time at an earlier step.
test.concurrent.each([
  ["deaf", "stall", /went on after its turn's abort|still waiting/],
  ["lingering", "shutdown", /still waiting/],
])("the kit does not wait for ever for the adapter %s at %s", async (leak, check, reason) => {
  const { results } = await runLeaky(leak, [check], { deadlineMs: 5000 });
  expect(results).toEqual([{ check, status: "failed", reason: expect.stringMatching(reason) }]);
});

test("a failed check does not fail the next", async () => {
  const { results } = await runLeaky("no-notes", ["steer", "approve", "stall-timeout"]);
  expect(results.map(({ status }) => status)).toEqual(["failed", "passed", "skipped"]);
});

test("the kit refuses a module that makes no adapter, and a check that it does not have", async () => {
  const module = join(tempDir({ "adapter.mjs": "export const create = () => {};" }), "adapter.mjs");
  await expect(runContractKit({ module })).rejects.toMatchObject({ code: "invalid_plugin" });
  await expect(runContractKit({ module, checks: ["gates"] })).rejects.toMatchObject({ code: "invalid_config" });
});
