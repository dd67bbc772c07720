import { awaitsPerson, type Ending, type ExecutionRecord, exhaustedEnding, forcedEnding } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { SessionRecord } from "../domain/records.js";
import { addMs, msBetween } from "../domain/time.js";
import { findCurrentExecution, findDefinition } from "../store/executions.js";
import {
  type Lease,
  type LockedExecution,
  takeLease,
  toExecutionRef,
  writeExecution,
} from "../store/locked-execution.js";
import { enterPhase } from "../store/phases.js";
import { noteFact } from "../telemetry/observer.js";
import type { Services } from "./attempt.js";
import { takeSession } from "./take-session.js";

export interface Begun {
  lease: Lease;
  session: SessionRecord;
  execution: ExecutionRecord;
  /** Set when the attempt has nothing to do but end the execution. */
  ending: Ending | undefined;
}

/**
 * Takes the lease, if the store says that the execution has somewhere to go. An activity that was repeated, came
 * early or was started by a stranger therefore gains nothing.
 */
export function begin(
  services: Services,
  target: ExecutionRecord,
  { onlyToEnd, harnessIsGone }: { onlyToEnd: boolean; harnessIsGone: boolean },
): Promise<Begun | undefined> {
  const { store } = services;
  return writeExecution(store, toExecutionRef(target), async (locked) => {
    const { session, execution } = locked;
    if ((await findCurrentExecution(locked, session.id))?.id !== execution.id) return undefined;
    const ending = forcedEnding(execution, locked.now) ?? exhaustedEnding(execution);
    if (!ending && (onlyToEnd || awaitsPerson(execution))) return undefined;

    if (store.shared) await takeSession(locked, services, { onlyToEnd: ending !== undefined || harnessIsGone });
    if (!ending) await markUnderWay(locked);
    locked.update({ turnOpen: true, movedAt: locked.now });
    return { lease: takeLease(locked), session, execution, ending };
  });
}

async function markUnderWay(locked: LockedExecution): Promise<void> {
  const { id, startedAt, turnOpen, stalledTurns, error, movedAt } = locked.execution;
  if (startedAt === null) {
    const seconds = (await findDefinition(locked, id))?.limits?.max_wall_seconds;
    locked.update({ startedAt: locked.now, deadlineAt: seconds ? addMs(locked.now, seconds * 1000) : null });
  }
  locked.update({ stalledTurns: stalledTurns + 1 });
  // Anyone may have changed the workspace meanwhile, so the rest of a batch is checked against its seal again.
  if (turnOpen && msBetween(movedAt, locked.now) > LIMITS.approvals.unattendedMs) locked.update({ sealSpentBy: null });
  enterPhase(locked, "IN_PROGRESS");
  if (!turnOpen || error) return;
  locked.emit({ type: "turn.recovered" });
  noteFact({ kind: "recovery" });
}
