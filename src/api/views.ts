// Records as the API shows them.

import { CALL_STATUS } from "../domain/call.js";
import { withoutCredentials } from "../domain/credentials.js";
import { type ExecutionRecord, hasEnded } from "../domain/execution.js";
import type { JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import {
  type ApprovalRecord,
  argsToRun,
  type CallOutcome,
  type CallRecord,
  type SessionRecord,
  worktreeSource,
} from "../domain/records.js";
import { explainRules } from "../domain/rule-text.js";
import { shorten } from "../domain/text.js";
import type { Approval } from "./approvals.js";
import type { ExecutionSummary, ToolCall, WaitingFor } from "./executions.js";

export function shortenArgs(args: JsonObject): JsonObject {
  const entries = Object.entries(args).map(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return [
      name,
      text.length > LIMITS.executions.shownCallChars ? shorten(text, LIMITS.executions.shownCallChars) : value,
    ];
  });
  return Object.fromEntries(entries);
}

/** What the model was told as a background command started is of no use to a person. */
const toShownText = ({ text, background, backgroundText = "" }: CallOutcome): string =>
  background ? backgroundText : text;

export function toToolCall(call: CallRecord): ToolCall {
  return {
    id: call.id,
    parent_call_id: call.parentCallId ?? undefined,
    tool: call.tool,
    args: shortenArgs(argsToRun(call)),
    message: shorten(call.message, LIMITS.executions.shownCallChars),
    status: CALL_STATUS[call.outcome?.background === "unknown" ? "unknown" : call.state],
    background: call.outcome?.background,
    edited: call.editedArgs ? true : undefined,
    original_args: call.editedArgs ? shortenArgs(call.args) : undefined,
    exit_code: call.outcome?.exitCode,
    output: call.outcome ? shorten(toShownText(call.outcome), LIMITS.executions.shownCallChars) : undefined,
    output_bytes: call.outcome?.outputBytes,
  };
}

export function toApproval(approval: ApprovalRecord): Approval {
  return {
    id: approval.id,
    execution_id: approval.executionId,
    session_id: approval.sessionId,
    call_id: approval.callId,
    ...approval.shown,
    repository: approval.repository,
    branch: approval.branch,
    binding: approval.binding,
    suggested_rule: approval.terms.suggestedRule,
    suggested_rules: explainRules(approval.terms.suggestedRule),
    can_approve_all: approval.terms.grantable,
    approvals_needed: approval.terms.approvers,
    approved_by: approval.approvers.map(({ name }) => name),
    state: approval.state,
    created_at: approval.createdAt,
    expires_at: approval.expiresAt ?? undefined,
  };
}

export function toExecutionSummary(
  execution: ExecutionRecord,
  session: SessionRecord,
  waitingFor: WaitingFor | null = null,
): ExecutionSummary {
  const { workspace } = session;
  return {
    id: execution.id,
    session_id: execution.sessionId,
    phase: execution.phase,
    turn_seq: execution.turnSeq,
    title: execution.title,
    harness: session.harness,
    workspace:
      workspace.kind === "directory"
        ? { path: workspace.path }
        : {
            path: session.workspaceDir ?? undefined,
            repo: workspace.repo && withoutCredentials(workspace.repo),
            ref: workspace.ref,
            worktree: workspace.worktree && {
              source: worktreeSource(workspace.worktree),
              branch: workspace.worktree.branch,
            },
          },
    repository: session.repository,
    branch: execution.branch,
    requested: execution.requested,
    waiting_for: waitingFor,
    submitted_by: execution.submitter.name,
    error: hasEnded(execution.phase) ? execution.error : null,
    usage: execution.usage,
    created_at: execution.createdAt,
    ended_at: execution.endedAt,
  };
}
