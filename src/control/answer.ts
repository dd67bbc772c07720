// Writes one answer to one offer. Whether the answer is allowed has been settled by the caller.

import { termsAreMet } from "../domain/approval.js";
import type { CallMove } from "../domain/call.js";
import type { ApprovalRecord, DecisionRecord, Person } from "../domain/records.js";
import { listDecisions, listPendingApprovals, recordDecision } from "../store/approvals.js";
import { findCall, recordMove } from "../store/calls.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { enqueueSignal } from "../store/outbox.js";
import { settlePhase } from "../store/phases.js";

export type Answer = Pick<DecisionRecord, "action" | "editedArgs" | "comment" | "acceptDrift" | "alwaysAllow">;

const EFFECTS = {
  approve: { move: "approve", state: "approved" },
  approve_all: { move: "approve", state: "approved" },
  skip: { move: "skip", state: "skipped" },
  reject: { move: "reject", state: "rejected" },
  expire: { move: "expire", state: "expired" },
} as const satisfies Record<Answer["action"], { move: CallMove; state: ApprovalRecord["state"] }>;

export async function recordAnswer(
  locked: LockedExecution,
  offer: ApprovalRecord,
  { by, answer, editedMessage }: { by: Person; answer: Answer; editedMessage?: string },
): Promise<ApprovalRecord> {
  const { move, state: closedState } = EFFECTS[answer.action];
  const { editedArgs, comment } = answer;
  // Earlier votes were for other arguments, so an edit starts the count again. The next turn offers it anew if need be.
  const approvers = move !== "approve" ? offer.approvers : [...(editedArgs ? [] : offer.approvers), by];
  const staysOpen =
    move === "approve" && !editedArgs && !termsAreMet(offer.terms, approvers, locked.execution.submitter);
  const changes = {
    approvers,
    state: staysOpen ? "open" : closedState,
    closedAt: staysOpen ? null : locked.now,
  } as const;

  const decision: DecisionRecord = {
    ...answer,
    id: locked.newId("dec"),
    orgId: offer.orgId,
    executionId: offer.executionId,
    offerId: offer.id,
    actorId: by.id,
    actorName: by.name,
    createdAt: locked.now,
  };
  await recordDecision(locked, decision, changes);
  locked.emit({
    type: "approval.decided",
    approval_id: offer.id,
    call_id: offer.callId,
    action: answer.action,
    state: changes.state,
    by: by.name,
    comment: comment ?? undefined,
  });

  const call = await findCall(locked, offer.callId);
  if (call && !staysOpen) {
    const edit = editedArgs ? { editedArgs, message: editedMessage ?? call.message } : {};
    await recordMove(locked, call, move, {
      approvers,
      comment: await commentsOn(locked, offer.id, call.comment),
      ...edit,
    });
  }
  return { ...offer, ...changes };
}

/** What every decider of this offer said, or else what was said when the call was offered before. */
async function commentsOn(locked: LockedExecution, offerId: string, earlier: string | null): Promise<string | null> {
  const decisions = await listDecisions(locked, offerId);
  return decisions.flatMap(({ comment }) => comment ?? []).join("\n") || earlier;
}

/** Call after answers. The approval cycle ends with its last open offer. */
export async function continueIfDecided(locked: LockedExecution): Promise<void> {
  if ((await listPendingApprovals(locked, locked.execution.id)).length > 0) return;
  locked.update({ turnSeq: locked.execution.turnSeq + 1 });
  await settlePhase(locked);
  await enqueueSignal(locked, "reinvoke", locked.execution.turnSeq);
}
