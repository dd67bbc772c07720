import { awaitsPerson, type ExecutionRecord, forcedEnding } from "../domain/execution.js";
import { addMs, msBetween } from "../domain/time.js";
import { listExecutionsWithExpiredApprovals, listPendingApprovals } from "../store/approvals.js";
import { listStillExecutions } from "../store/executions.js";
import { collectRevisions } from "../store/extensions.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../store/locked-execution.js";
import { enqueueSignal } from "../store/outbox.js";
import type { Store } from "../store/store.js";
import { findBlocker } from "../store/workspaces.js";
import { type Answer, continueIfDecided, recordAnswer } from "./approvals.js";
import type { Control } from "./control.js";
import { STILL_AFTER_MS } from "./waiting.js";

const EXPIRY: Answer = { action: "expire", editedArgs: null, comment: null, acceptDrift: false, alwaysAllow: false };

/** Expires approvals, and wakes whatever should be moving and is not. Any number of control planes may sweep at once. */
export async function sweep({ store }: Control): Promise<void> {
  await expireApprovals(store);
  await wakeStillExecutions(store);
  await collectRevisions(store);
}

async function expireApprovals(store: Store): Promise<void> {
  for (const ref of await listExecutionsWithExpiredApprovals(store, store.now())) {
    await writeExecution(store, ref, async (locked) => {
      const open = await listPendingApprovals(locked, ref.executionId);
      const expired = open.filter(({ expiresAt }) => expiresAt !== null && expiresAt <= locked.now);
      for (const approval of expired)
        await recordAnswer(locked, approval, { by: { id: "expiry", name: "policy" }, answer: EXPIRY });
      if (expired.length > 0) await continueIfDecided(locked);
    });
  }
}

async function wakeStillExecutions(store: Store): Promise<void> {
  const now = store.now();
  const candidates = await listStillExecutions(store, { now, movedBefore: addMs(now, -STILL_AFTER_MS) });
  for (const execution of candidates.filter((candidate) => isDueForWaking(candidate, now))) {
    await writeExecution(store, toExecutionRef(execution), async (locked) => {
      if (!isDueForWaking(locked.execution, now)) return;
      locked.update({ sweptAt: now });
      if (!(await isRightToSleep(locked))) await enqueueSignal(locked, "reinvoke");
    });
  }
}

/** Waking a long queue only to send it back to sleep would delay the run that is next. */
async function isRightToSleep(locked: LockedExecution): Promise<boolean> {
  const { execution, now } = locked;
  const { wait, queuedDir } = execution;
  if (!wait?.until || wait.until <= now || forcedEnding(execution, now)) return false;
  return queuedDir === null || (await findBlocker(locked, execution, queuedDir, now)) !== undefined;
}

/** The gaps double, so that a month without a worker adds a handful of signals to the history and not thousands. */
function isDueForWaking(execution: ExecutionRecord, now: string): boolean {
  const { movedAt, deadlineAt, sweptAt } = execution;
  if (awaitsPerson(execution) && !forcedEnding(execution, now)) return false;
  const stillSince = deadlineAt !== null && deadlineAt <= now ? deadlineAt : movedAt;
  if (sweptAt === null || sweptAt < stillSince) return true;
  return msBetween(sweptAt, now) >= Math.max(STILL_AFTER_MS, msBetween(stillSince, sweptAt));
}
