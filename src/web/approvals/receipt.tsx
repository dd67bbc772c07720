import type { ApprovalReport } from "../../client/index.js";
import { type DecisionSummary, describeEditedCall } from "../../client/narration.js";
import { describeOutcome } from "../../client/outcome.js";
import { DecisionLine } from "../components/status.js";
import { sessionHref } from "../router.js";
import { formatPreview } from "./details.js";
import { describeFailure, useReport } from "./use-decision.js";
import type { Receipt } from "./use-queue.js";

/** What became of the card that the person left last. It must be keyed by the approval's id. */
export function ReceiptLine({ receipt }: { receipt: Receipt }) {
  const { approval, attempt } = receipt;
  const { report, hasCounted } = useReport(approval.id, attempt);
  const args = (report ?? approval).edited_args;
  const call = args ? { ...approval, args, message: describeEditedCall({ tool: approval.tool, args }) } : approval;
  return (
    <>
      <DecisionLine decision={{ ...describeReceipt(receipt, report, hasCounted), comment: undefined }} />
      <span class="exact clip muted">{formatPreview(call)}</span>
      <a href={sessionHref(approval.session_id)}>Watch</a>
    </>
  );
}

function describeReceipt(
  { approval, attempt }: Receipt,
  report: ApprovalReport | undefined,
  hasCounted: boolean | undefined,
): DecisionSummary {
  const { decisions } = approval;
  if (!attempt || hasCounted) {
    const known = report && report.decisions.length >= (decisions?.length ?? 0) ? report : undefined;
    if (known) return describeOutcome(known);
    return decisions ? describeOutcome({ ...approval, decisions }) : { words: "No longer waiting", tone: "plain" };
  }
  if (hasCounted === undefined) return { words: describeFailure(attempt, hasCounted), tone: "plain" };
  const why = report && report.state !== "open" ? describeOutcome(report).words : attempt.failure.message;
  return { words: `Your decision did not count. ${why}`, tone: "bad" };
}
