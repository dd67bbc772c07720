import { expect, test } from "vitest";
import { startTestStack, waitFor } from "../support/index.js";
import { ALLOW_ALL, listEvents, read, sh, temporalClient } from "./support.js";

test("a run held at a gate survives the death of every process, and its command runs once", async () => {
  const script = [{ text: "Two things.", calls: [sh("echo one | tee -a log"), sh("echo two >> log")] }, "Done."];
  const stack = await startTestStack({ script });
  const { id } = await stack.submit("Work");
  const [first, second] = await stack.waitForApprovals(id);
  await stack.decide(second, "reject");

  await stack.restartAll();
  expect(await stack.waitForApprovals(id)).toEqual([first]);
  await stack.decide(first);
  await stack.decide(first);

  expect(await stack.waitForPhase(id, "COMPLETED")).toMatchObject({ result: "Done.", turn_seq: 1 });
  expect(read(stack, "log")).toBe("one\n");
  expect(stack.model.requests.map(({ step }) => step)).toEqual([0, 1]);
  expect(stack.model.requests[1].results.map(({ text }) => text)).toEqual([
    expect.stringContaining("one"),
    expect.stringContaining("rejected"),
  ]);
  const events = await listEvents(stack, id);
  expect(events.map((event) => event.id)).toEqual(events.map((_, index) => index + 1));
});

test("work waits for a worker, and Temporal neither sees its content nor can approve it", async () => {
  const script = [{ calls: [sh("echo private-output | tee -a log")] }, "A private answer."];
  const stack = await startTestStack({ script, worker: false });
  const { id, session_id } = await stack.submit("A private task");
  const workflow = (await temporalClient(stack.temporal.address)).workflow.getHandle(`session-${session_id}`);
  expect(await waitFor("the workflow", () => workflow.describe())).toMatchObject({
    type: "holdfast/session",
    taskQueue: "holdfast",
  });
  expect((await stack.client.executions.get(id)).phase).toBe("PENDING");

  await stack.worker.start();
  const [offer] = await stack.waitForApprovals(id);
  for (const signal of ["reinvoke", "resume", "cancel"]) await workflow.signal(signal, { execution_id: id });
  await waitFor("the signals to be handled", async () => !(await workflow.describe()).raw.pendingWorkflowTask);
  expect([await stack.waitForApprovals(id), read(stack, "log")]).toEqual([[offer], undefined]);

  await stack.decide(offer);
  await workflow.result();
  const { events } = await workflow.fetchHistory();
  const scheduled = events.flatMap(({ activityTaskScheduledEventAttributes: it }) =>
    it
      ? [[it.activityType.name, ...it.input.payloads.map(({ data }) => JSON.parse(Buffer.from(data).toString()))]]
      : [],
  );
  const turn = (turn_seq: number) => [
    "ExecuteDeepAgent",
    { execution_id: id, thread_id: `thread-${session_id}`, turn_seq },
  ];
  expect(scheduled).toEqual([["EnsureThread", session_id, expect.stringMatching(/^agt_/)], turn(0), turn(1)]);
  const everything = JSON.stringify(events).replace(/"data":"([^"]*)"/g, (_, data) =>
    Buffer.from(data, "base64").toString(),
  );
  expect(everything).toContain(`"execution_id":"${id}"`);
  expect(everything + stack.worker.log() + stack.server.log()).not.toMatch(/private/);
});

test("a signal that passes for a decision's starts a turn that does nothing", async () => {
  const stack = await startTestStack({ script: [{ calls: [sh("echo x >> log")] }, "Done."] });
  const { id, session_id } = await stack.submit("Work");
  const [offer] = await stack.waitForApprovals(id);
  const workflow = (await temporalClient(stack.temporal.address)).workflow.getHandle(`session-${session_id}`);
  const turnsEnded = async () =>
    (await workflow.fetchHistory()).events.filter((event) => event.activityTaskCompletedEventAttributes).length - 1;
  await waitFor("a second turn", async () => {
    await workflow.signal("reinvoke", { execution_id: id }, 1);
    return (await turnsEnded()) > 1;
  });
  expect([await stack.waitForApprovals(id), read(stack, "log")]).toEqual([[offer], undefined]);

  await stack.decide(offer);
  expect(await stack.waitForPhase(id, "COMPLETED")).toMatchObject({ turn_seq: 1 });
  expect(read(stack, "log")).toBe("x\n");
});

test("a 3 MB message and a 3 MB result pass, and a long history continues as new", async () => {
  const big = "word ".repeat(600_000);
  const script = ({ task, step }) =>
    task === "Hold" && step === 0 ? { calls: [sh("echo x >> log")] } : task === "Hold" ? "Done." : big;
  const stack = await startTestStack({ script });
  const large = await stack.submit(big, ALLOW_ALL);
  expect((await stack.waitForPhase(large.id, "COMPLETED")).result.trim()).toBe(big.trim());

  const { id, session_id } = await stack.submit("Hold");
  const [offer] = await stack.waitForApprovals(id);
  const workflow = (await temporalClient(stack.temporal.address)).workflow.getHandle(`session-${session_id}`);
  const { runId } = await workflow.describe();
  await waitFor("a new run", async () => {
    await Promise.all(Array.from({ length: 50 }, () => workflow.signal("reinvoke", { execution_id: id })));
    return (await workflow.describe()).runId !== runId;
  });
  await stack.decide(offer);
  await stack.waitForPhase(id, "COMPLETED");
  expect(read(stack, "log")).toBe("x\n");
});
