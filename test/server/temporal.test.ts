import { Connection, WorkflowClient } from "@temporalio/client";
import { expect, test } from "vitest";
import { linkTemporal } from "../../src/server/background/temporal.js";
import { enqueueSignal, takeDueMessages } from "../../src/store/outbox.js";
import { afterThisTest, waitFor } from "../support/index.js";
import { outcomeOf, type Plane, withTemporal } from "./plane.js";

const { startPlane, temporal } = withTemporal();

async function historyOf({ session_id }: { session_id: string }) {
  const connection = await Connection.connect({ address: temporal().address });
  afterThisTest(() => connection.close());
  const events =
    (await new WorkflowClient({ connection }).getHandle(`session-${session_id}`).fetchHistory()).events ?? [];
  const signals = events.flatMap(({ workflowExecutionSignaledEventAttributes: signal }) =>
    signal ? [[signal.signalName, JSON.parse(String(signal.input?.payloads?.[0].data))]] : [],
  );
  return { started: events[0].workflowExecutionStartedEventAttributes, signals };
}

const drained = (plane: Plane) => waitFor("the outbox to empty", async () => (await plane.count("outbox")) === 0);

test("each write reaches the session's workflow as a signal that holds only the execution's id", async () => {
  const plane = await startPlane();
  const execution = await plane.submit();
  const offer = await plane.hold(execution, "git push");
  await plane.owner.approvals.decide(offer.id, { action: "approve", binding: offer.binding });
  for (const name of ["pause", "resume", "cancel"] as const) await plane.owner.executions[name](execution.id);
  await drained(plane);
  const { started, signals } = await historyOf(execution);
  expect(started).toMatchObject({ workflowType: { name: "holdfast/session" }, taskQueue: { name: plane.taskQueue } });
  expect(Object.fromEntries(signals)).toEqual(
    Object.fromEntries(
      ["invoke", "reinvoke", "pause", "resume", "cancel"].map((name) => [name, { execution_id: execution.id }]),
    ),
  );
});

test("two control planes that share a store share the outbox, and a claim that a dead one held lapses", async () => {
  const first = await startPlane();
  const execution = await first.submit();
  await drained(first);
  await first.stop();
  await first.asWorker(execution, (locked) => enqueueSignal(locked, "pause"));
  expect(await takeDueMessages(first.store, { kind: "signal", limit: 1, holdMs: 3_600_000 })).toHaveLength(1);
  await first.asWorker(execution, (locked) =>
    Promise.all(Array.from({ length: 50 }, () => enqueueSignal(locked, "resume"))),
  );

  const [second] = await Promise.all([startPlane({ home: first.home }), startPlane({ home: first.home })]);
  await waitFor("all but the claimed message to go", async () => (await second.count("outbox")) === 1);
  const namesSent = async () => (await historyOf(execution)).signals.map(([name]) => name);
  expect(await namesSent()).not.toContain("pause");
  second.clock.aheadMs = 3_600_000;
  await waitFor("the lapsed claim to be delivered", async () => (await namesSent()).includes("pause"));
  expect((await namesSent()).filter((name) => name === "resume").length).toBeGreaterThanOrEqual(50);
});

test("a namespace that does not exist is named as the cause", async () => {
  const link = linkTemporal({ connection: { address: temporal().address }, namespace: "absent" }, "queue");
  afterThisTest(link.close);
  await expect(link.check()).rejects.toThrow('has no namespace "absent"');
});

test("while Temporal is down, health fails and accepted work waits for its return", async () => {
  const plane = await startPlane();
  await temporal().kill();
  await waitFor("health to fail", async () => (await outcomeOf(plane.owner.health())) === "temporal_unreachable");
  const execution = await plane.submit();
  await waitFor("a failed delivery", () =>
    plane.logged.some((line) => line.includes("outbox.retrying") && line.includes(execution.id)),
  );
  await temporal().start();
  await drained(plane);
  expect((await historyOf(execution)).signals).toContainEqual(["invoke", { execution_id: execution.id }]);
  expect(await waitFor("health to return", () => plane.owner.health())).toEqual({ status: "ok" });
});
