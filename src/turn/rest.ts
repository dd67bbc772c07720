import type { CallState } from "../domain/call.js";
import { awaitsPerson } from "../domain/execution.js";
import { insertApproval, recordHold, type Sealing } from "../store/approvals.js";
import { listOpenCalls } from "../store/calls.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { enqueueNotice } from "../store/outbox.js";
import { settlePhase } from "../store/phases.js";
import { closeSpan } from "../store/review.js";
import { releaseWorkspace } from "../store/workspaces.js";
import { type Attempt, MustEnd } from "./attempt.js";

/** Ends a turn whose execution goes on later. Without a sealing, the turn never reached the workspace. */
export function rest({ write }: Attempt, sealing: Sealing | undefined): Promise<void> {
  return write(async (locked) => {
    if (locked.execution.requested === "cancel") throw new MustEnd({ phase: "CANCELLED" });
    if (sealing) await seal(locked, sealing);
    await releaseWorkspace(locked);
    locked.update({ turnOpen: false });
    await settlePhase(locked);
    if (awaitsPerson(locked.execution)) locked.update({ stalledTurns: 0, error: null });
  });
}

async function seal(locked: LockedExecution, sealing: Sealing): Promise<void> {
  await closeSpan(locked, sealing.snapshot);
  const calls = await listOpenCalls(locked, locked.execution.id);
  // Approvals stay bound to what their approvers saw if their batch has not begun, or broke off in an unknown call.
  const has = (wanted: CallState): boolean => calls.some(({ state }) => state === wanted);
  const unspent = has("approved") && (locked.execution.sealSpentBy === null || has("unknown"));
  const snapshot = (unspent && locked.execution.seal) || sealing.snapshot;
  locked.update({ seal: snapshot, sealSpentBy: null });

  const offerIds: string[] = [];
  for (const call of calls) {
    const { hold, state } = call;
    const bound = sealing.bindings?.get(call.id)?.bound;
    if (hold && (state === "held" || state === "unknown")) {
      await recordHold(locked, call.id, { ...hold, bound });
      offerIds.push(await insertApproval(locked, call, hold, { ...sealing, snapshot }));
    } else if (hold?.bound && bound && state === "approved" && !unspent) {
      // Like the seal, this moves past what the calls approved with it have done.
      const { command, files } = bound;
      const refs = hold.bound.refsMayMove || command !== hold.bound.command ? bound.refs : hold.bound.refs;
      await recordHold(locked, call.id, { ...hold, bound: { ...hold.bound, command, files, refs } });
    }
  }
  if (offerIds.length > 0) await enqueueNotice(locked, "waiting", offerIds);
}
