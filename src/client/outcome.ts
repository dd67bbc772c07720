// What the terminal and the page both say of an approval that someone has answered.
import type { ApprovalReport, DecidedApproval } from "../api/approvals.js";
import { formatCount } from "../domain/text.js";
import { visibleLine } from "../domain/visible.js";
import { type DecisionSummary, describeDecision } from "./narration.js";

type Known = DecidedApproval & Partial<ApprovalReport>;

/** Whether nothing more can happen to the call under this approval. */
export const isFinal = ({ state, call_status, next_approval_id }: ApprovalReport): boolean =>
  state !== "open" &&
  (next_approval_id !== undefined || !["PENDING", "WAITING_APPROVAL", "RUNNING", "UNKNOWN"].includes(call_status));

/** An approval reads as good news only once its call has started. */
export function describeOutcome(approval: Known): DecisionSummary {
  const { state, decisions, approvals_needed, approved_by } = approval;
  if (state === "cancelled") return { words: "Withdrawn, because the run was cancelled or has ended", tone: "plain" };
  if (state === "replaced") return { words: "Withdrawn, and asked again", tone: "plain" };
  const last = state === "open" ? decisions.at(-1) : decisions.findLast((each) => isClosing(each, state));
  if (!last) return { words: state === "open" ? "Nobody has decided yet" : `It was ${state}`, tone: "plain" };

  const isJoint = last.action === "approve" && !last.edited;
  const deciders = isJoint ? decisions.filter(({ action }) => action === "approve") : [last];
  const by = deciders.map((each) => (each.by_you ? "you" : each.by)).join(" and ");
  const summary = describeDecision({ ...last, by, state: "approved" }, last.edited);
  if (state === "open") {
    const missing = formatCount(approvals_needed - approved_by.length, "more approver");
    return { ...summary, words: `${summary.words}. It needs ${missing}.`, tone: "plain" };
  }
  if (state !== "approved") return summary;
  const { words, tone } = describeProgress(approval);
  return { ...summary, words: `${summary.words}. ${words}`, tone };
}

/** Votes may stand before the decision that closed an approval, or share its time. */
const isClosing = ({ action }: Known["decisions"][number], state: Known["state"]): boolean =>
  action.startsWith("approve") === (state === "approved");

function describeProgress({ call_status, exit_code, next_approval_id, waiting_for }: Known): DecisionSummary {
  if (next_approval_id) return { words: "It had to be asked again.", tone: "plain" };
  switch (call_status) {
    case "RUNNING":
      return { words: "It is running.", tone: "good" };
    case "COMPLETED":
      return exit_code
        ? { words: `It ran, and exited with ${exit_code}.`, tone: "bad" }
        : { words: "It ran.", tone: "good" };
    case "FAILED":
      return { words: "It failed.", tone: "bad" };
    case "UNKNOWN":
      return { words: "Nobody saw it end.", tone: "bad" };
    case "CANCELLED":
      return { words: "The run ended before it did.", tone: "bad" };
    case "DENIED":
      return { words: "Policy denied it, so it did not run.", tone: "bad" };
    case "SKIPPED":
    case "REJECTED":
      return { words: "It did not run.", tone: "bad" };
    default:
      return { words: `It has not run yet.${waiting_for ? ` ${visibleLine(waiting_for)}` : ""}`, tone: "plain" };
  }
}
