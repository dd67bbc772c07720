import { existsSync, readFileSync, writeFileSync } from "node:fs";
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
import { ALLOW_ALL, sh, temporalClient } from "../e2e/support.js";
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

test("in a user's own workflow, runs that wait for a directory leave their slots to others", async () => {
  const [crowded, elsewhere] = [tempDir(), tempDir()];
  const commands = { Hold: "touch held; until [ -e released ]; do sleep 0.1; done" };
  const [temporal, model] = await Promise.all([
    startTemporal(),
    startScriptedModel(({ task, step }) => (step === 0 ? { calls: [sh(commands[task] ?? "true")] } : "Done.")),
  ]);
  afterThisTest(async () => void (await Promise.all([temporal.close(), model.close()])));
  const { activities, executions } = await embed();
  const connection = await NativeConnection.connect({ address: temporal.address });
  const worker = await Worker.create({
    connection,
    taskQueue: "own",
    workflowsPath: fileURLToPath(new URL("fixtures/own-workflow.js", import.meta.url)),
    activities,
    maxConcurrentActivityTaskExecutions: 3,
  });
  const client = await temporalClient(temporal.address);
  async function start(message: string, path: string, retry?: object) {
    const request = { message, workspace: { path }, environment: model.environment("anthropic"), ...ALLOW_ALL };
    const { id } = await executions.create(request);
    return client.workflow.start("oneCall", { taskQueue: "own", workflowId: id, args: [id, retry] });
  }

  await worker.runUntil(async () => {
    const runs = [await start("Hold", crowded)];
    await waitFor("the command", () => existsSync(join(crowded, "held")));
    // The last one has no retry to wait in, so it keeps its slot.
    for (const retry of [undefined, undefined, { maximumAttempts: 1 }]) {
      const run = await start("Wait", crowded, retry);
      await waitFor("its wait", async () => (await executions.get(run.workflowId)).waiting_for?.reason === "directory");
      runs.push(run);
    }
    expect(await (await start("Move", elsewhere)).result()).toBe("COMPLETED");
    writeFileSync(join(crowded, "released"), "");
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(runs.map(() => "COMPLETED"));
  });
  await connection.close();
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
