import { awaitsPerson, type Ending, type Phase } from "../domain/execution.js";
import { closePendingApprovals, listPendingApprovals } from "./approvals.js";
import { listOpenCalls, recordMove } from "./calls.js";
import type { LockedExecution } from "./locked-execution.js";
import { dropNotes } from "./notes.js";
import { enqueueNotice, enqueueSignal } from "./outbox.js";
import { releaseEnvironment } from "./plans.js";
import { leaveQueue, reservePlace } from "./workspace-queue.js";
import { releaseWorkspace } from "./workspaces.js";

export function enterPhase(locked: LockedExecution, phase: Phase): void {
  if (locked.execution.phase === phase) return;
  locked.update({ phase });
  locked.emit({ type: "execution.phase", phase, turn_seq: locked.execution.turnSeq });
}

/** Gives an open execution the phase that its requests and approvals call for. An open turn does this when it is suspended. */
export async function settlePhase(locked: LockedExecution): Promise<void> {
  const { id, requested, startedAt, turnOpen } = locked.execution;
  if (turnOpen) return;
  if (requested === "pause") enterPhase(locked, "PAUSED");
  else if ((await listPendingApprovals(locked, id)).length > 0) enterPhase(locked, "WAITING_FOR_APPROVAL");
  else enterPhase(locked, startedAt ? "IN_PROGRESS" : "PENDING");
  if (!awaitsPerson(locked.execution)) return reservePlace(locked);
  const reason = locked.execution.wait?.reason;
  if (reason === "model" || reason === "agent") await releaseWorkspace(locked);
  await stopWaiting(locked);
}

/** Makes the next turn due if the agent is in a `wait`. That turn finds the cause in the store. */
export async function wakeAgent(locked: LockedExecution): Promise<void> {
  const { wait, turnOpen } = locked.execution;
  if (turnOpen || wait?.reason !== "agent") return;
  locked.update({ wait: { reason: "agent", until: locked.now } });
  await enqueueSignal(locked, "reinvoke");
}

async function stopWaiting(locked: LockedExecution): Promise<void> {
  locked.update({ wait: null });
  await leaveQueue(locked);
}

/** Writes the end of an execution. Whatever it left running must have been stopped first. */
export async function recordEnding(locked: LockedExecution, ending: Ending): Promise<void> {
  const { id, usage } = locked.execution;
  for (const call of await listOpenCalls(locked, id)) await recordMove(locked, call, "cancel");
  await closePendingApprovals(locked, "cancelled");
  await releaseWorkspace(locked);
  await stopWaiting(locked);
  await dropNotes(locked, locked.session.id, id);

  const { result = null, output = null } = ending.phase === "COMPLETED" ? ending : {};
  const error = "error" in ending ? ending.error : null;
  locked.update({
    phase: ending.phase,
    result,
    output,
    error,
    requested: null,
    background: [],
    interrupted: [],
    turnOpen: false,
    engineState: locked.session.engineState,
    endedAt: locked.now,
  });
  await releaseEnvironment(locked, locked.execution);
  locked.emit({ type: "execution.ended", phase: ending.phase, result, error, usage });
  await enqueueNotice(locked, "ended");
}
