import Sqlite from "better-sqlite3";
import { expect, test, vi } from "vitest";
import { listApprovals } from "../../src/control/approvals.js";
import { removeDeletedBlobs } from "../../src/control/deletion/delete-session.js";
import { listExecutions, readExecution } from "../../src/control/executions.js";
import { startDueRuns } from "../../src/control/scheduled-runs.js";
import { submit } from "../../src/control/submit.js";
import { sweep } from "../../src/control/sweep.js";
import { silentLogger } from "../../src/domain/logger.js";
import { listBackgroundOnHost } from "../../src/store/background.js";
import { findCurrentExecution } from "../../src/store/executions.js";
import { takeDueMessages } from "../../src/store/outbox.js";
import { countOpenTurnsByHost } from "../../src/store/workers.js";
import { afterThisTest } from "../support/cleanup.js";
import { OWNER, openControl } from "./open.js";

type Scene = Awaited<ReturnType<typeof openControl>> & { executionId: string; sessionId: string };

/** How SQLite reaches the rows of each query that the work makes. Holdfast keeps no statistics, so size plays no part. */
async function plansOf(work: (scene: Scene) => Promise<unknown>): Promise<string[]> {
  const control = await openControl();
  const { id, session_id } = await submit(control, OWNER, { message: "Work" });
  const db = new Sqlite(control.options.databaseUrl.slice("sqlite:".length), { readonly: true });
  afterThisTest(() => void db.close());
  const all = vi.spyOn(Object.getPrototypeOf(db.prepare("select 1")) as Sqlite.Statement, "all");
  await work({ ...control, executionId: id, sessionId: session_id });
  const queries = all.mock.calls.map(
    (values, index) => [(all.mock.contexts[index] as Sqlite.Statement).source, values] as const,
  );
  all.mockRestore();
  const steps = queries.flatMap(([text, values]) =>
    db.prepare<unknown[], { detail: string }>(`explain query plan ${text}`).all(...values),
  );
  return [...new Set(steps.map(({ detail }) => detail).filter((step) => /^(SCAN|SEARCH|USE TEMP)/.test(step)))];
}

/** The steps that may pass over every waiting session: those through a table, a whole org or all that is open. */
const widest = (steps: string[]): string[] =>
  steps.filter((step) => /^SCAN (?!workers)\w+$|^SCAN (executions|offers|sessions)|\(org_id=\?\)/.test(step));

test("the inbox and the lists read one page of an index, and sort nothing", async () => {
  const listing = (scene: Scene) => listExecutions(scene, OWNER, { phase: "PAUSED" });
  expect(await plansOf((scene) => listApprovals(scene, OWNER))).toEqual([
    "SEARCH offers USING INDEX offers_open (org_id=?)",
  ]);
  expect(await plansOf(listing)).toEqual(["SEARCH executions USING INDEX executions_by_phase (org_id=? AND phase=?)"]);
});

test("what concerns one session reads no other", async () => {
  const steps = await plansOf(async (scene) => {
    const { executionId, sessionId } = scene;
    await submit(scene, OWNER, { message: "More", session_id: sessionId });
    await readExecution(scene, OWNER, executionId);
    await listApprovals(scene, OWNER, { executionId });
    await listExecutions(scene, OWNER, { sessionId });
    await findCurrentExecution(scene.store, sessionId);
  });
  expect(steps).toContain("SEARCH offers USING INDEX offers_by_execution (execution_id=?)");
  expect(widest(steps)).toEqual([]);
});

test("what runs on a timer reads no session that waits for a person", async () => {
  const steps = await plansOf(async (scene) => {
    await sweep(scene);
    await takeDueMessages(scene.store, { kind: "signal", limit: 1, holdMs: 1 });
    await startDueRuns(scene, silentLogger);
    await removeDeletedBlobs(scene.store);
    await countOpenTurnsByHost(scene.store);
    await listBackgroundOnHost(scene.store, "hst_1");
  });
  expect(widest(steps)).toEqual([
    "SCAN executions USING INDEX executions_at_work",
    "SCAN executions USING INDEX executions_background",
  ]);
});
