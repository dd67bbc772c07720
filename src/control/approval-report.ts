// What became of an approval: who decided what, and where its call stands now.
import type { ApprovalReport, DecidedApproval } from "../api/approvals.js";
import { toApproval } from "../api/views.js";
import { termsAreMet } from "../domain/approval.js";
import { CALL_STATUS } from "../domain/call.js";
import type { Actor, ApprovalRecord } from "../domain/records.js";
import { formatCount } from "../domain/text.js";
import { findNextApprovalId, listDecisions, listPendingApprovals, loadApproval } from "../store/approvals.js";
import { findCall } from "../store/calls.js";
import { loadExecution } from "../store/executions.js";
import { resolveId } from "../store/lookup.js";
import type { Reader, Store } from "../store/store.js";
import { operation } from "./control.js";
import { describeWait } from "./waiting.js";

export const readApproval = operation("viewer", async ({ store }, caller, typed: string): Promise<ApprovalReport> => {
  const id = await resolveId(store, "approvals", caller.orgId, typed);
  for (;;) {
    const approval = await loadApproval(store, id);
    const decided = await withDecisions(store, caller, approval);
    const call = await findCall(store, approval.callId);
    const nextId = approval.state === "open" ? undefined : await findNextApprovalId(store, approval);
    const isDue = approval.state === "approved" && !nextId && (call?.state === "approved" || call?.state === "held");
    const waitingFor = isDue ? await describeObstacle(store, approval, call.state === "held") : undefined;

    // A decision that was stored between these reads would make them disagree.
    const again = await loadApproval(store, id);
    if (again.state !== approval.state || again.approvers.length !== approval.approvers.length) continue;
    return {
      ...decided,
      call_status: call ? CALL_STATUS[call.state] : "UNKNOWN",
      exit_code: call?.outcome?.exitCode,
      next_approval_id: nextId,
      waiting_for: waitingFor,
    };
  }
});

export async function withDecisions(reader: Reader, caller: Actor, approval: ApprovalRecord): Promise<DecidedApproval> {
  const decisions = await listDecisions(reader, approval.id);
  return {
    ...toApproval(approval),
    edited_args: decisions.find(({ editedArgs }) => editedArgs)?.editedArgs ?? undefined,
    decisions: decisions.map(({ action, actorId, actorName, editedArgs, comment, createdAt }) => ({
      action,
      by: actorName,
      by_you: actorId === caller.id,
      edited: editedArgs ? true : undefined,
      comment: comment ?? undefined,
      at: createdAt,
    })),
  };
}

/** Why a call that was approved has not started. */
async function describeObstacle(
  store: Store,
  approval: ApprovalRecord,
  isHeldAgain: boolean,
): Promise<string | undefined> {
  const execution = await loadExecution(store, approval.executionId);
  if (!termsAreMet(approval.terms, approval.approvers, execution.submitter)) return "The edit needs another approver.";
  if (isHeldAgain) return "It will be asked again.";
  if (execution.requested === "cancel") return "The run is being cancelled.";
  if (execution.requested === "pause") return "The run is paused.";
  const others = (await listPendingApprovals(store, execution.id)).length;
  if (others > 0) return `Waiting for a decision on ${formatCount(others, "other call")} of this run.`;
  return (await describeWait(store, execution))?.message;
}
