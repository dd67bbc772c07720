import { sql } from "kysely";
import type { ExecutionEvent } from "../api/events.js";
import type { Approval, Execution, ExecutionSummary, Page, ToolCall } from "../api/executions.js";
import { approvalOf, summaryOf, toolCallOf } from "../api/views.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Phase } from "../domain/phase.js";
import type { Actor, ExecutionRecord, OfferRecord } from "../domain/records.js";
import { openOffers } from "../store/approvals.js";
import { loadExecution, loadSession } from "../store/executions.js";
import { resolveId } from "../store/lookup.js";
import type { Control } from "./control.js";
import { cursorKey, type PageRequest, pageOf } from "./paging.js";

/** The actor's org's execution with this id or prefix. */
export async function findExecution({ store }: Control, actor: Actor, id: string): Promise<ExecutionRecord> {
  return loadExecution(store, await resolveId(store, "executions", actor.orgId, id));
}

export async function findOffer({ store }: Control, actor: Actor, id: string): Promise<OfferRecord> {
  const wholeId = await resolveId(store, "offers", actor.orgId, id);
  return store.db.selectFrom("offers").selectAll().where("id", "=", wholeId).executeTakeFirstOrThrow();
}

export async function readExecution(control: Control, actor: Actor, id: string): Promise<Execution> {
  const { db } = control.store;
  for (let execution = await findExecution(control, actor, id); ; ) {
    const session = await loadSession({ db }, execution.sessionId);
    const offers = await openOffers({ db }, execution.id);
    const calls = db.selectFrom("calls").selectAll().where("executionId", "=", execution.id);
    const latest = await calls.orderBy("position", "desc").limit(LIMITS.executions.shownCalls).execute();
    const input = db.selectFrom("executionInputs").select("definition").where("executionId", "=", execution.id);
    const { model = null, mode = "work" } = (await input.executeTakeFirst())?.definition ?? {};
    // The phase and the offers must be of one moment. They only change together with the phase or the turn.
    const again = await loadExecution({ db }, execution.id);
    if (again.phase === execution.phase && again.turnSeq === execution.turnSeq) {
      return {
        ...summaryOf(execution, session),
        model,
        mode,
        pending_approvals: offers.map(approvalOf),
        tool_calls: latest.reverse().map(toolCallOf),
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
  { store: { db } }: Control,
  actor: Actor,
  {
    sessionId,
    phase,
    cursor,
    limit = LIMITS.api.defaultPageItems,
  }: PageRequest & { sessionId?: string; phase?: Phase } = {},
): Promise<Page<ExecutionSummary>> {
  // One scope or the other: given both, SQLite would read by the wider.
  const scope = sessionId
    ? { sessionId: await resolveId({ db }, "sessions", actor.orgId, sessionId) }
    : { orgId: actor.orgId };
  let query = db
    .selectFrom("executions")
    .selectAll()
    .where((row) => row.and(scope));
  if (phase) query = query.where("phase", "=", phase);
  if (cursor)
    query = query.where(sql<boolean>`(created_at, id) < (${sql.join(cursorKey(cursor, /^[\dTZ:.-]+ \w+$/))})`);
  const executions = await query
    .orderBy("createdAt", "desc")
    .orderBy("id", "desc")
    .limit(limit + 1)
    .execute();
  const rows = await Promise.all(
    executions.map(async (execution) => summaryOf(execution, await loadSession({ db }, execution.sessionId))),
  );
  return pageOf(rows, limit, { keyOf: (row) => [row.created_at, row.id], itemOf: (row) => row });
}

/** The open offers, longest waiting first, and those of one execution in the order in which they would run. */
export async function listApprovals(
  control: Control,
  actor: Actor,
  { executionId, cursor, limit = LIMITS.api.defaultPageItems }: PageRequest & { executionId?: string } = {},
): Promise<Page<Approval>> {
  const { db } = control.store;
  const scope = executionId
    ? { executionId: await resolveId({ db }, "executions", actor.orgId, executionId) }
    : { orgId: actor.orgId };
  let query = db
    .selectFrom("offers")
    .selectAll()
    .where((row) => row.and(scope))
    .where("closedAt", "is", null);
  if (cursor) {
    const [createdAt, position, id] = cursorKey(cursor, /^[\dTZ:.-]+ \d{1,9} \w+$/);
    query = query.where(sql<boolean>`(created_at, position, id) > (${createdAt}, ${Number(position)}, ${id})`);
  }
  const offers = await query
    .orderBy("createdAt")
    .orderBy("position")
    .orderBy("id")
    .limit(limit + 1)
    .execute();
  return pageOf(offers, limit, { keyOf: (offer) => [offer.createdAt, offer.position, offer.id], itemOf: approvalOf });
}

/** Oldest first. */
export async function listToolCalls(
  control: Control,
  actor: Actor,
  { executionId, cursor, limit = LIMITS.api.defaultPageItems }: PageRequest & { executionId: string },
): Promise<Page<ToolCall>> {
  const execution = await findExecution(control, actor, executionId);
  const calls = await control.store.db
    .selectFrom("calls")
    .selectAll()
    .where("executionId", "=", execution.id)
    .where("position", ">", cursor ? Number(cursorKey(cursor, /^\d{1,9}$/)[0]) : 0)
    .orderBy("position")
    .limit(limit + 1)
    .execute();
  return pageOf(calls, limit, { keyOf: (call) => [call.position], itemOf: toolCallOf });
}

/** The events after `afterId`, of an execution whose whole id the caller has already been allowed to see. */
export async function readEvents(
  { store }: Control,
  executionId: string,
  afterId: number,
  limit = 500,
): Promise<ExecutionEvent[]> {
  const rows = await store.db
    .selectFrom("events")
    .select(["id", "at", "body"])
    .where("executionId", "=", executionId)
    .where("id", ">", afterId)
    .orderBy("id")
    .limit(limit)
    .execute();
  return rows.map(({ id, at, body }) => ({ id, execution_id: executionId, at, ...body }));
}

export async function findCallId(control: Control, executionId: string, typed: string): Promise<string> {
  const start = `call_${/^(?:call_)?([0-9a-f]{1,40})$/.exec(typed.toLowerCase())?.[1]}`;
  const calls = control.store.db.selectFrom("calls").select("id").where("executionId", "=", executionId);
  const [match, another] = await calls.where("id", ">=", start).where("id", "<", `${start}g`).limit(2).execute();
  if (!match)
    throw new HoldfastError(
      "not_found",
      `Execution ${executionId} has no such call; \`holdfast status\` shows the ids.`,
    );
  if (another) throw new HoldfastError("ambiguous_id", "More than one call starts so; give more of the id.");
  return match.id;
}
