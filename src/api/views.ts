// Records as the API shows them.

import { CALL_STATUS } from "../domain/call.js";
import { withoutCredentials } from "../domain/credentials.js";
import { type ExecutionRecord, hasEnded } from "../domain/execution.js";
import type { JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { type ApprovalRecord, argsToRun, type CallRecord, type SessionRecord } from "../domain/records.js";
import { shorten } from "../domain/text.js";
import type { Approval } from "./approvals.js";
import type { ExecutionSummary, ToolCall } from "./executions.js";

function shortenArgs(args: JsonObject): JsonObject {
  const entries = Object.entries(args).map(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return [
      name,
      text.length > LIMITS.executions.shownCallChars ? shorten(text, LIMITS.executions.shownCallChars) : value,
    ];
  });
  return Object.fromEntries(entries);
}

export function toToolCall(call: CallRecord): ToolCall {
  return {
    id: call.id,
    parent_call_id: call.parentCallId ?? undefined,
    tool: call.tool,
    args: shortenArgs(argsToRun(call)),
    message: shorten(call.message, LIMITS.executions.shownCallChars),
    status: CALL_STATUS[call.state],
    edited: call.editedArgs ? true : undefined,
    exit_code: call.outcome?.exitCode,
    output: call.outcome ? shorten(call.outcome.text, LIMITS.executions.shownCallChars) : undefined,
    output_bytes: call.outcome?.outputBytes,
  };
}

export function toApproval(offer: ApprovalRecord): Approval {
  return {
    id: offer.id,
    execution_id: offer.executionId,
    session_id: offer.sessionId,
    call_id: offer.callId,
    ...offer.shown,
    binding: offer.binding,
    suggested_rule: offer.terms.suggestedRule,
    can_approve_all: offer.terms.grantable,
    approvals_needed: offer.terms.approvers,
    approved_by: offer.approvers.map(({ name }) => name),
    state: offer.state,
    created_at: offer.createdAt,
    expires_at: offer.expiresAt ?? undefined,
  };
}

export function toExecutionSummary(execution: ExecutionRecord, session: SessionRecord): ExecutionSummary {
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
          },
    requested: execution.requested,
    submitted_by: execution.submitter.name,
    error: hasEnded(execution.phase) ? execution.error : null,
    usage: execution.usage,
    created_at: execution.createdAt,
    ended_at: execution.endedAt,
  };
}
