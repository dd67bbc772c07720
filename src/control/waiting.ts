// What keeps an execution from its next turn. It is worked out when asked, so that a queue that moves costs no writes.
import type { WaitingFor } from "../api/executions.js";
import { awaitsPerson, describeAgentWait, type ExecutionRecord } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import { formatCount, formatDuration } from "../domain/text.js";
import { addMs, msBetween } from "../domain/time.js";
import { findCurrentExecution } from "../store/executions.js";
import type { Store } from "../store/store.js";
import { countLiveTurns, findFewestSlots } from "../store/workers.js";
import { describeBlocker, findBlocker } from "../store/workspaces.js";

/** A live turn shows a sign of life well within this. */
export const STILL_AFTER_MS = 15_000;

/** Null while a turn runs, while a person is awaited, and after the end. */
export async function describeWait(store: Store, execution: ExecutionRecord): Promise<WaitingFor | null> {
  const { endedAt, requested, turnOpen, movedAt, wait, queuedDir } = execution;
  const now = store.now();
  const movedAfter = addMs(now, -STILL_AFTER_MS);
  if (endedAt !== null || requested === "cancel" || awaitsPerson(execution)) return null;
  if (wait?.reason === "host") return { reason: "host", message: wait.text };
  if (turnOpen && movedAt > movedAfter) return null;

  if (wait?.reason === "model" && wait.until > now) {
    const cause = wait.waitedMs > LIMITS.models.totalWaitMs ? ", when its provider lifts the limit" : "";
    const message = `Waiting ${formatDuration(msBetween(now, wait.until))} to ask the model again${cause}.`;
    return { reason: "model", until: wait.until, message };
  }
  if (wait?.reason === "agent" && wait.until > now)
    return { reason: "agent", until: wait.until, message: describeAgentWait(execution, msBetween(now, wait.until)) };
  const current = await findCurrentExecution(store, execution.sessionId);
  if (current && current.id !== execution.id) {
    const message = `Waiting for ${current.id}, which comes first in this session.`;
    return { reason: "session", execution_id: current.id, message };
  }
  const blocker = queuedDir !== null && (await findBlocker(store, execution, queuedDir, now));
  if (blocker) {
    const message = describeBlocker(blocker);
    return { reason: "directory", execution_id: blocker.id, until: wait?.until ?? undefined, message };
  }
  const slots = await findFewestSlots(store, addMs(now, -LIMITS.fleet.hostAbsenceMs));
  const turns = slots === undefined ? 0 : await countLiveTurns(store, movedAfter);
  if (slots === undefined || turns < slots) return { reason: "worker", message: "Waiting for a worker." };
  return { reason: "slot", message: `Waiting for a free worker slot, behind ${formatCount(turns, "running turn")}.` };
}
