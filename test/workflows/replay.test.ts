// Histories in fixtures/ stand for workflows that are running somewhere. Add to them; never record one again.
// RECORD_HISTORY=<name> records a new one from the scenario below.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { historyToJSON } from "@temporalio/common/proto-utils";
import { DefaultLogger, Runtime, Worker } from "@temporalio/worker";
import { expect, test } from "vitest";
import { distPath } from "../../src/config/dist.js";
import { ALLOW_ALL, read, sh, startApprovedCommand, temporalClient } from "../e2e/support.js";
import { startTestStack, waitFor } from "../support/index.js";

Runtime.install({ logger: new DefaultLogger("ERROR") });
const FIXTURES = fileURLToPath(new URL("fixtures/", import.meta.url));
const replay = (history) =>
  Worker.runReplayHistory({ workflowBundle: { codePath: distPath("workflow-bundle.js") } }, history, "session-ses_0");
const load = (name: string) => JSON.parse(readFileSync(FIXTURES + name, "utf8"));
const names = readdirSync(FIXTURES);

test.each(names)("the recorded history %s replays", async (name) => {
  await expect(replay(load(name))).resolves.toBeUndefined();
});

test.runIf(!process.env.RECORD_HISTORY)(
  "a history whose commands differ from the workflow's does not replay",
  async () => {
    const altered = JSON.parse(JSON.stringify(load(names[0])).replaceAll('"EnsureThread"', '"Other"'));
    await expect(replay(altered)).rejects.toThrow(/nondeterminism/i);
  },
);

test.runIf(process.env.RECORD_HISTORY)(
  "records a session that is approved, crashes, sleeps, pauses, is cancelled and waits",
  async () => {
    const stack = await startTestStack({
      script: [{ calls: [sh("echo x >> log; sleep 600")] }, { calls: [sh("true")] }, "Done."],
    });
    const turns = () => stack.worker.records().filter(({ msg }) => msg === "turn.started").length;
    const { id, session_id } = await startApprovedCommand(stack);
    for (const how of ["kill", "kill", "kill", "stop"] as const) {
      const before = turns();
      await stack.worker[how]();
      await stack.worker.start();
      await waitFor("a recovery", () => turns() > before);
    }
    await stack.worker.restart();
    // It gets the directory next, and keeps it until the second execution has been seen to wait.
    const neighbour = await stack.submit("Work", ALLOW_ALL);
    const queued = await stack.submit("More", { session_id });
    await stack.client.executions.cancel(id);
    await stack.waitForExecution(queued.id, "behind it", (it) => it.waiting_for?.until);
    await waitFor("its command", () => read(stack, "log") === "x\nx\n");
    await stack.client.executions.cancel(neighbour.id);
    const [offer] = await stack.waitForApprovals(queued.id);
    await stack.client.executions.pause(queued.id);
    await stack.client.executions.resume(queued.id);
    const workflow = (await temporalClient(stack.temporal.address)).workflow.getHandle(`session-${session_id}`);
    const record = async (stage: string) => {
      const anonymous = (key, value) =>
        /^(identity|stackTrace|workerInstanceKey)$/.test(key) || /^\d+@/.test(value) ? "" : value;
      const history = JSON.parse(historyToJSON(await workflow.fetchHistory()), (key, value) =>
        typeof value === "string" ? anonymous(key, value) : value,
      );
      writeFileSync(`${FIXTURES}${process.env.RECORD_HISTORY}-${stage}.json`, `${JSON.stringify(history)}\n`);
    };
    await record("waiting");
    await stack.decide(offer);
    await workflow.result();
    await record("completed");
    expect(read(stack, "log")).toBe("x\nx\n");
  },
);
