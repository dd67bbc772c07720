import { expect, test } from "vitest";
import { createNextStep } from "../../src/activities/next-step.js";
import { resolveConfig } from "../../src/config/runner-config.js";
import { readEvents } from "../../src/control/executions.js";
import { submit } from "../../src/control/submit.js";
import { reportWorker } from "../../src/store/workers.js";
import { OWNER, openControl } from "../store/open.js";
import { startPostgres } from "./postgres.js";

test("a worker sends a harness that it lacks to a host that has it, and waits while that host is away", async () => {
  const control = await openControl(await (await startPostgres()).createDatabase());
  const { store, home } = control;
  const nextStep = createNextStep({ store, hostId: "hst_own", config: resolveConfig({ home }) }, { declarations: [] });
  const { id, session_id } = await submit(control, OWNER, { message: "Work" });
  expect(await nextStep(session_id)).toMatchObject({ kind: "end", route: { task_queue: "holdfast@hst_own/end" } });

  const harnesses = [{ id: "deep-agent", activity: "ExecuteDeepAgent", threadId: "session" }];
  const worker = { hostname: "box", taskQueue: "holdfast", manifest: {}, startedAt: store.now() };
  await reportWorker(store, { ...worker, id: "wrk_1", hostId: "hst_without", harnesses: [] }, { maxGapMs: 1 });
  await reportWorker(store, { ...worker, id: "wrk_2", hostId: "hst_with", harnesses }, { maxGapMs: 1 });
  expect(await nextStep(session_id)).toMatchObject({
    activity: "ExecuteDeepAgent",
    route: { task_queue: "holdfast@hst_with" },
  });

  control.advance(3_600_000);
  await nextStep(session_id);
  expect(await nextStep(session_id)).toMatchObject({ kind: "turn", route: { task_queue: "holdfast@none" } });
  expect(await readEvents(control, id, 1)).toMatchObject([
    { text: expect.stringContaining("Waiting for a worker that has") },
  ]);
});
