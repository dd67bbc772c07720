import type { ExecutionEvent } from "../api/events.js";
import type { Approval, Execution, ExecutionSummary, Page, ToolCall } from "../api/executions.js";
import { approvalOf, summaryOf, toolCallOf } from "../api/views.js";
import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord, Phase } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor, ApprovalRecord } from "../domain/records.js";
import { listPendingApprovals, loadApproval, pagePendingApprovals } from "../store/approvals.js";
import { findCallIdsByPrefix, listCalls, listLatestCalls } from "../store/calls.js";
import { listEvents } from "../store/events.js";
import { findDefinition, listExecutionRecords, loadExecution } from "../store/executions.js";
import { resolveId } from "../store/lookup.js";
import { loadSession } from "../store/sessions.js";
import type { Control } from "./control.js";
import { cursorKey, type PageRequest, pageOf, parseTimeCursor } from "./paging.js";

/** The actor's org's execution with this id or prefix. */
export async function findExecution({ store }: Control, actor: Actor, id: string): Promise<ExecutionRecord> {
  return loadExecution(store, await resolveId(store, "executions", actor.orgId, id));
}

export async function findOffer({ store }: Control, actor: Actor, id: string): Promise<ApprovalRecord> {
  return loadApproval(store, await resolveId(store, "offers", actor.orgId, id));
}

export async function readExecution(control: Control, actor: Actor, id: string): Promise<Execution> {
  const { store } = control;
  for (let execution = await findExecution(control, actor, id); ; ) {
    const session = await loadSession(store, execution.sessionId);
    const offers = await listPendingApprovals(store, execution.id);
    const latest = await listLatestCalls(store, execution.id, LIMITS.executions.shownCalls);
    const { model = null, mode = "work" } = (await findDefinition(store, execution.id)) ?? {};
    // The phase and the offers must be of one moment. They only change together with the phase or the turn.
    const again = await loadExecution(store, execution.id);
    if (again.phase === execution.phase && again.turnSeq === execution.turnSeq) {
      return {
        ...summaryOf(execution, session),
        model,
        mode,
        pending_approvals: offers.map(approvalOf),
        tool_calls: latest.map(toolCallOf),
        result: execution.result,
        output: execution.output ?? undefined,
        last_event_id: execution.lastEventId,
      };
    }
    execution = again;
  }
}

/** Newest first. */
export async function listExecutions(
  { store }: Control,
  actor: Actor,
  {
    sessionId,
    phase,
    cursor,
    limit = LIMITS.api.defaultPageItems,
  }: PageRequest & { sessionId?: string; phase?: Phase } = {},
): Promise<Page<ExecutionSummary>> {
  const scope = sessionId
    ? { sessionId: await resolveId(store, "sessions", actor.orgId, sessionId) }
    : { orgId: actor.orgId };
  const executions = await listExecutionRecords(
    store,
    { scope, phase },
    { after: parseTimeCursor(cursor), limit: limit + 1 },
  );
  const rows = await Promise.all(
    executions.map(async (execution) => summaryOf(execution, await loadSession(store, execution.sessionId))),
  );
  return pageOf(rows, limit, { keyOf: (row) => [row.created_at, row.id], itemOf: (row) => row });
}

/** The open offers, longest waiting first, and those of one execution in the order in which they would run. */
export async function listApprovals(
  control: Control,
  actor: Actor,
  { executionId, cursor, limit = LIMITS.api.defaultPageItems }: PageRequest & { executionId?: string } = {},
): Promise<Page<Approval>> {
  const { store } = control;
  const scope = executionId
    ? { executionId: await resolveId(store, "executions", actor.orgId, executionId) }
    : { orgId: actor.orgId };
  const [createdAt, position, id = ""] = cursor ? cursorKey(cursor, /^[\dTZ:.-]+ \d{1,9} \w+$/) : [];
  const after = createdAt ? { createdAt, position: Number(position), id } : undefined;
  const offers = await pagePendingApprovals(store, scope, { after, limit: limit + 1 });
  return pageOf(offers, limit, { keyOf: (offer) => [offer.createdAt, offer.position, offer.id], itemOf: approvalOf });
}

/** Oldest first. */
export async function listToolCalls(
  control: Control,
  actor: Actor,
  { executionId, cursor, limit = LIMITS.api.defaultPageItems }: PageRequest & { executionId: string },
): Promise<Page<ToolCall>> {
  const execution = await findExecution(control, actor, executionId);
  const after = cursor ? Number(cursorKey(cursor, /^\d{1,9}$/)[0]) : 0;
  const calls = await listCalls(control.store, execution.id, { after, limit: limit + 1 });
  return pageOf(calls, limit, { keyOf: (call) => [call.position], itemOf: toolCallOf });
}

/** The events after `afterId`, of an execution whose whole id the caller has already been allowed to see. */
export function readEvents(
  { store }: Control,
  executionId: string,
  afterId: number,
  limit = 500,
): Promise<ExecutionEvent[]> {
  return listEvents(store, executionId, { after: afterId, limit });
}

export async function findCallId(control: Control, executionId: string, typed: string): Promise<string> {
  const start = `call_${/^(?:call_)?([0-9a-f]{1,40})$/.exec(typed.toLowerCase())?.[1]}`;
  const [match, another] = await findCallIdsByPrefix(control.store, executionId, start);
  if (!match)
    throw new HoldfastError(
      "not_found",
      `Execution ${executionId} has no such call; \`holdfast status\` shows the ids.`,
    );
  if (another) throw new HoldfastError("ambiguous_id", "More than one call starts so; give more of the id.");
  return match;
}
