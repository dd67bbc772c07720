import { toolCallOf } from "../api/views.js";
import { type CallLife, type CallMove, moveCall, NOT_RUN_STATES, OPEN_CALL_STATES } from "../domain/call.js";
import { HoldfastError } from "../domain/errors.js";
import type { CallRecord } from "../domain/records.js";
import type { LockedExecution } from "./locked-execution.js";
import { toRow } from "./rows.js";
import type { Reader } from "./store.js";

export type CallChanges = Partial<Omit<CallRecord, keyof CallLife | "id" | "tool" | "args">>;

export function findCall({ db }: Reader, id: string): Promise<CallRecord | undefined> {
  return db.selectFrom("calls").selectAll().where("id", "=", id).executeTakeFirst();
}

export function openCalls({ db }: Reader, executionId: string): Promise<CallRecord[]> {
  return db
    .selectFrom("calls")
    .selectAll()
    .where("executionId", "=", executionId)
    .where("state", "in", OPEN_CALL_STATES)
    .orderBy("position")
    .execute();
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
export function callsThatOrder({ db }: Reader, executionId: string): Promise<CallSummary[]> {
  return db
    .selectFrom("calls")
    .select(SUMMARY)
    .where("executionId", "=", executionId)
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

export function undeliveredCalls({ db }: Reader, sessionId: string): Promise<CallRecord[]> {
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
