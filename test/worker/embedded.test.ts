import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { MockActivityEnvironment } from "@temporalio/testing";
import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import { expect, test } from "vitest";
import {
  createDeepAgentAdapter,
  createEnsureThreadActivities,
  createHarnessActivities,
  openExecutions,
} from "../../src/index.js";
import { startScriptedModel } from "../../src/testing/index.js";
import { sh, temporalClient } from "../e2e/support.js";
import { afterThisTest, startTemporal, tempDir, waitFor } from "../support/index.js";

Runtime.install({ logger: new DefaultLogger("ERROR") });

async function embed() {
  const config = { home: tempDir() };
  const adapter = createDeepAgentAdapter();
  await adapter.boot(config);
  const activities = await createHarnessActivities([{ harness: "deep-agent", adapter }], config);
  const executions = await openExecutions(config);
  afterThisTest(async () => void (await Promise.all([activities.close(), executions.close()])));
  return { activities, executions };
}

test("a user's own worker and workflow can run the activities, in both input forms", async () => {
  const [temporal, model] = await Promise.all([
    startTemporal(),
    startScriptedModel([{ calls: [sh("echo x >> log")] }, "Done."]),
  ]);
  afterThisTest(async () => void (await Promise.all([temporal.close(), model.close()])));
  const { activities, executions } = await embed();
  expect(Object.keys(activities)).toEqual(["ExecuteDeepAgent"]);
  const connection = await NativeConnection.connect({ address: temporal.address });
  const worker = await Worker.create({
    connection,
    taskQueue: "own",
    workflowsPath: fileURLToPath(new URL("fixtures/own-workflow.js", import.meta.url)),
    activities: { ...createEnsureThreadActivities(), ...activities },
  });
  const workspace = tempDir();
  const { id, session_id } = await executions.create({
    message: "Work",
    workspace: { path: workspace },
    environment: model.environment("anthropic"),
  });
  const client = await temporalClient(temporal.address);

  const result = await worker.runUntil(async () => {
    const handle = await client.workflow.start("ownWorkflow", {
      taskQueue: "own",
      workflowId: "own",
      args: [id, session_id],
    });
    const offer = await waitFor("the offer", async () => (await executions.get(id)).pending_approvals[0]);
    await waitFor("the first turn to return", async () => !(await handle.describe()).raw.pendingActivities?.length);
    await executions.decide(offer.id, { action: "approve", binding: offer.binding });
    await handle.signal("decided");
    return handle.result();
  });
  await connection.close();

  expect(result).toEqual({
    threadId: `thread-${session_id}`,
    first: { execution_id: id, phase: "WAITING_FOR_APPROVAL", turn_seq: 0, pending_approvals: 1 },
    second: { execution_id: id, phase: "COMPLETED", turn_seq: 1, pending_approvals: 0 },
    ephemeral: expect.stringMatching(/^ephemeral-agt_1-[0-9a-f]{8}$/),
  });
  expect(readFileSync(join(workspace, "log"), "utf8")).toBe("x\n");
});

test.each([
  [{ thread_id: "" }, "invalid_request"],
  ["aex_0000", "not_found"],
])("the input %j fails without retries as %s", async (input, type) => {
  const { activities } = await embed();
  await expect(
    new MockActivityEnvironment(undefined, { logger: new DefaultLogger("ERROR") }).run(
      activities.ExecuteDeepAgent,
      input,
    ),
  ).rejects.toMatchObject({
    type,
    nonRetryable: true,
  });
});

test("a misspelt configuration key is named", async () => {
  await expect(createHarnessActivities([], { home: tempDir(), taskqueue: "x" })).rejects.toThrow(/taskqueue/);
});
