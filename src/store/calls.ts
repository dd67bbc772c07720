import { toToolCall as toolCallOf } from "../api/views.js";
import { type CallLife, type CallMove, moveCall, NOT_RUN_STATES, OPEN_CALL_STATES } from "../domain/call.js";
import { HoldfastError } from "../domain/errors.js";
import type { CallRecord } from "../domain/records.js";
import { toRow } from "./database/rows.js";
import type { Queries } from "./database/tables.js";
import type { LockedExecution } from "./locked-execution.js";
import type { PageRange } from "./records.js";
import type { Reader } from "./store.js";

export type CallChanges = Partial<Omit<CallRecord, keyof CallLife | "id" | "tool" | "args">>;

const callsIn = (db: Queries, executionId: string) => db.selectFrom("calls").where("executionId", "=", executionId);

export function findCall({ db }: Reader, id: string): Promise<CallRecord | undefined> {
  return db.selectFrom("calls").selectAll().where("id", "=", id).executeTakeFirst();
}

export function listOpenCalls({ db }: Reader, executionId: string): Promise<CallRecord[]> {
  return callsIn(db, executionId).selectAll().where("state", "in", OPEN_CALL_STATES).orderBy("position").execute();
}

const SUMMARY = [
  "id",
  "position",
  "parentCallId",
  "reply",
  "tool",
  "message",
  "state",
  "inEngine",
  "hold",
  "outcome",
] as const;

export type CallSummary = Pick<CallRecord, (typeof SUMMARY)[number]>;

/** The calls that later ones may have to wait for or stop at: open ones, those that did not run, and delegations. */
export function listOrderingCalls({ db }: Reader, executionId: string): Promise<CallSummary[]> {
  return callsIn(db, executionId)
    .select(SUMMARY)
    .where((call) =>
      call.or([call("state", "in", [...OPEN_CALL_STATES, ...NOT_RUN_STATES]), call("inEngine", "=", true)]),
    )
    .orderBy("position")
    .execute();
}

export async function insertCall(locked: LockedExecution, call: CallRecord): Promise<void> {
  // Postgres cannot store NUL. No tool has such a name, so that call is refused whichever way it is spelt.
  const row = toRow({ ...call, tool: call.tool.replaceAll("\0", "\ufffd") });
  await locked.db.insertInto("calls").values(row).execute();
  locked.update({ lastCallPosition: call.position });
  locked.emit({ type: "call.updated", call: toolCallOf(call) });
}

/** The only writer of a call's state. It fails unless the move is legal and the row is still as the caller read it. */
export async function recordMove(
  locked: LockedExecution,
  call: CallRecord,
  move: CallMove,
  changes: CallChanges = {},
): Promise<CallRecord> {
  const life = moveCall(call, move);
  if (!life) throw new HoldfastError("internal", `Call ${call.id} cannot ${move} while it is ${call.state}.`);
  const written = { ...changes, ...life, updatedAt: locked.now };
  const { numUpdatedRows } = await locked.db
    .updateTable("calls")
    .set(toRow(written))
    .where("id", "=", call.id)
    .where("state", "=", call.state)
    .where("runNumber", "=", call.runNumber)
    .executeTakeFirstOrThrow();
  if (numUpdatedRows !== 1n) throw new HoldfastError("internal", `Call ${call.id} moved on before it could ${move}.`);
  const moved = { ...call, ...written };
  locked.emit({ type: "call.updated", call: toolCallOf(moved) });
  return moved;
}

export function listUndeliveredCalls({ db }: Reader, sessionId: string): Promise<CallRecord[]> {
  return db
    .selectFrom("executions")
    .innerJoin("calls", "calls.executionId", "executions.id")
    .selectAll("calls")
    .where("executions.sessionId", "=", sessionId)
    .where("delivered", "=", false)
    .orderBy("executions.position")
    .orderBy("calls.position")
    .execute();
}

export async function recordStreamedOffset({ db }: LockedExecution, id: string, streamedOffset: number): Promise<void> {
  await db.updateTable("calls").set({ streamedOffset }).where("id", "=", id).execute();
}

/** Oldest first, from the position after `after`. */
export function listCalls(
  { db }: Reader,
  executionId: string,
  { after = 0, limit }: PageRange<number>,
): Promise<CallRecord[]> {
  return callsIn(db, executionId).selectAll().where("position", ">", after).orderBy("position").limit(limit).execute();
}

/** The last `limit` calls, oldest first. */
export async function listLatestCalls({ db }: Reader, executionId: string, limit: number): Promise<CallRecord[]> {
  return (await callsIn(db, executionId).selectAll().orderBy("position", "desc").limit(limit).execute()).reverse();
}

/** The last `limit` calls to these tools in any execution of the session, oldest first. */
export async function listLatestCallsToTools(
  { db }: Reader,
  sessionId: string,
  { tools, limit }: { tools: string[]; limit: number },
): Promise<CallRecord[]> {
  const calls = await db
    .selectFrom("calls")
    .selectAll()
    .where("executionId", "in", db.selectFrom("executions").select("id").where("sessionId", "=", sessionId))
    .where("tool", "in", tools)
    .orderBy("createdAt", "desc")
    .orderBy("position", "desc")
    .limit(limit)
    .execute();
  return calls.reverse();
}

/** At most two, which is enough to tell whether the prefix is ambiguous. */
export async function findCallIdsByPrefix({ db }: Reader, executionId: string, prefix: string): Promise<string[]> {
  const matches = callsIn(db, executionId).select("id").where("id", ">=", prefix).where("id", "<", `${prefix}g`);
  return (await matches.limit(2).execute()).map(({ id }) => id);
}

export function findLastCompletedCall(
  { db }: Reader,
  executionId: string,
  tool: string,
): Promise<Pick<CallRecord, "args" | "editedArgs"> | undefined> {
  const completed = callsIn(db, executionId).select(["args", "editedArgs"]).where("state", "=", "completed");
  return completed.where("tool", "=", tool).orderBy("position", "desc").executeTakeFirst();
}

/** The calls that were rejected, expired or abandoned. */
export function listDeclinedCalls(
  { db }: Reader,
  executionId: string,
): Promise<Pick<CallRecord, "tool" | "args" | "editedArgs">[]> {
  const calls = callsIn(db, executionId).select(["tool", "args", "editedArgs"]);
  return calls.where("state", "in", ["rejected", "expired", "abandoned"]).execute();
}

/** Oldest first. */
export function listCallsEndedAfter(
  { db }: Reader,
  executionId: string,
  time: string,
): Promise<Pick<CallRecord, "message" | "inEngine">[]> {
  return callsIn(db, executionId)
    .select(["message", "inEngine"])
    .where("state", "in", ["completed", "failed"])
    .where("updatedAt", ">", time)
    .orderBy("position")
    .execute();
}

const STARTED = ["id", "tool", "state", "inEngine", "mayHaveRun", "prepared", "createdAt", "updatedAt"] as const;
export type StartedCall = Pick<CallRecord, (typeof STARTED)[number]>;

/** The calls that were started at least once, oldest first. */
export function listStartedCalls(
  { db }: Reader,
  executionId: string,
  { exceptTools }: { exceptTools: readonly string[] },
): Promise<StartedCall[]> {
  const started = callsIn(db, executionId).select(STARTED).where("runNumber", ">", 0);
  return started.where("tool", "not in", exceptTools).orderBy("position").execute();
}

/** Records that the model has read these results and notes. */
export async function markDelivered({ db, session }: LockedExecution, ids: readonly string[]): Promise<void> {
  for (const table of ["calls", "notes"] as const) {
    await db
      .updateTable(table)
      .set({ delivered: true })
      .where("id", "in", ids)
      .where("sessionId", "=", session.id)
      .execute();
  }
}

/** The last call in which the model asked for this command, whatever an approver then made of it. */
export async function findLastCallWithCommand(
  { db }: Reader,
  executionId: string,
  command: string,
): Promise<CallRecord | undefined> {
  const calls = callsIn(db, executionId).selectAll().where("tool", "=", "execute");
  const all = await calls.orderBy("position").execute();
  return all.findLast(({ args }) => typeof args.command === "string" && args.command.trim() === command);
}
