import type { ApprovalTerms } from "./effect.js";
import { computeDigest } from "./ids.js";
import { ASK_USER } from "./question.js";
import { argsToRun, type CallRecord, type Hold, type Person, type ShownCall } from "./records.js";

/** Calls run at the root of the workspace. The binding names it relatively, so it holds on any host. */
const RELATIVE_DIRECTORY = ".";

export function computeBinding(approvalId: string, shown: ShownCall, snapshot: string): string {
  const { tool, args, exhibits } = shown;
  return computeDigest({ offer: approvalId, tool, args, exhibits, directory: RELATIVE_DIRECTORY, snapshot });
}

export function toShownCall(call: CallRecord, hold: Hold, workspaceDir: string): ShownCall {
  return {
    reason: chooseReason(call, hold),
    tool: call.tool,
    args: argsToRun(call),
    cwd: workspaceDir,
    message: call.message,
    changed_paths: hold.changedPaths,
    explanation: hold.explanation,
    rationale: call.rationale ?? undefined,
  };
}

function chooseReason({ tool, mayHaveRun }: CallRecord, { changedPaths }: Hold): ShownCall["reason"] {
  if (tool === ASK_USER) return "question";
  if (mayHaveRun) return "outcome_unknown";
  return changedPaths ? "workspace_changed" : "policy";
}

export const ONE_PERSON: ApprovalTerms = { approvers: 1, notSubmitter: false, grantable: true };

/** Terms that only a fresh decision on this very call can meet. */
export function askedAfresh({ approvers, notSubmitter }: ApprovalTerms): ApprovalTerms {
  return { approvers, notSubmitter, grantable: false };
}

export function stricterTerms(a: ApprovalTerms, b: ApprovalTerms): ApprovalTerms {
  return {
    approvers: Math.max(a.approvers, b.approvers),
    notSubmitter: a.notSubmitter || b.notSubmitter,
    grantable: a.grantable && b.grantable,
  };
}

export function eligibleApprovers(terms: ApprovalTerms, approvers: Person[], submitter: Person): Person[] {
  return approvers.filter(({ id }) => !(terms.notSubmitter && id === submitter.id));
}

export function termsAreMet(terms: ApprovalTerms, approvers: Person[], submitter: Person): boolean {
  return new Set(eligibleApprovers(terms, approvers, submitter).map(({ id }) => id)).size >= terms.approvers;
}
