import { toToolCall } from "../api/views.js";
import { type CallLife, type CallMove, moveCall, NOT_RUN_STATES, OPEN_CALL_STATES } from "../domain/call.js";
import { HoldfastError } from "../domain/errors.js";
import type { CallRecord } from "../domain/records.js";
import { insertRow, rows } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";
import type { PageRange } from "./records.js";
import { indexCall } from "./search.js";
import type { Reader } from "./store.js";

export type CallChanges = Partial<Omit<CallRecord, keyof CallLife | "id" | "tool" | "args">>;

export const findCall = (reader: Reader, id: string) => rows(reader, "calls", { id }).find();

export const listOpenCalls = (reader: Reader, executionId: string) =>
  rows(reader, "calls", { executionId, state: ["in", OPEN_CALL_STATES] }).list("position");

export type CallSummary = Awaited<ReturnType<typeof listOrderingCalls>>[number];

/** The calls that later ones may have to wait for or stop at: open ones, those that did not run, and delegations. */
export const listOrderingCalls = ({ db }: Reader, executionId: string) =>
  db
    .selectFrom("calls")
    .select(["id", "position", "parentCallId", "reply", "tool", "message", "state", "inEngine", "hold", "outcome"])
    .where("executionId", "=", executionId)
    .where((call) => call("state", "in", [...OPEN_CALL_STATES, ...NOT_RUN_STATES]).or("inEngine", "=", true))
    .orderBy("position")
    .execute();

export async function insertCall(locked: LockedExecution, call: CallRecord): Promise<void> {
  // Postgres cannot store NUL. No tool has such a name, so that call is refused whichever way it is spelt.
  await insertRow(locked, "calls", { ...call, tool: call.tool.replaceAll("\0", "\ufffd") });
  if (call.tool === "execute") await indexCall(locked, call);
  locked.update({ lastCallPosition: call.position });
  locked.emit({ type: "call.updated", call: toToolCall(call) });
}

/** The only writer of a call's state. It fails unless the move is legal and the row is still as the caller read it. */
export async function recordMove(
  locked: LockedExecution,
  call: CallRecord,
  move: CallMove,
  changes: CallChanges = {},
): Promise<CallRecord> {
  const { id, state, runNumber } = call;
  const life = moveCall(call, move);
  if (!life) throw new HoldfastError("internal", `Call ${id} cannot ${move} while it is ${state}.`);
  const written = { ...changes, ...life, updatedAt: locked.now };
  const isUnchanged = await rows(locked, "calls", { id, state, runNumber }).tryUpdate(written);
  if (!isUnchanged) throw new HoldfastError("internal", `Call ${id} moved on before it could ${move}.`);
  const moved = { ...call, ...written };
  if (changes.editedArgs) await indexCall(locked, moved);
  locked.emit({ type: "call.updated", call: toToolCall(moved) });
  return moved;
}

export function listUndeliveredCalls(reader: Reader, sessionId: string): Promise<CallRecord[]> {
  const executions = rows(reader, "executions", { sessionId }).query().orderBy("executions.position");
  const calls = executions.innerJoin("calls", "calls.executionId", "executions.id").where("delivered", "=", false);
  return calls.selectAll("calls").orderBy("calls.position").execute();
}

export const recordStreamedOffset = (locked: LockedExecution, id: string, streamedOffset: number) =>
  rows(locked, "calls", { id }).update({ streamedOffset });

const LARGE_COLUMNS = ["args", "editedArgs", "message", "prepared", "outcome"] as const;

/** Oldest first, from the position after `after`. */
export const listCalls = (reader: Reader, executionId: string, { after = 0, limit }: PageRange<number>) =>
  rows(reader, "calls", { executionId }).pageInBatches(
    ["position"],
    { after: { position: after }, limit },
    LARGE_COLUMNS,
  );

/** The last `limit` calls, newest first. */
export const listLatestCalls = (reader: Reader, executionId: string, limit: number) =>
  rows(reader, "calls", { executionId }).pageInBatches(["position"], { limit }, LARGE_COLUMNS, "desc");

/** The last `limit` calls to these tools in any execution of the session, oldest first. */
export async function listLatestCallsToTools(
  reader: Reader,
  sessionId: string,
  { tools, limit }: { tools: string[]; limit: number },
): Promise<CallRecord[]> {
  const executions = rows(reader, "executions", { sessionId }).query().select("id");
  const calls = rows(reader, "calls", { executionId: ["in", executions], tool: ["in", tools] });
  return (await calls.page(["createdAt", "position"], { limit }, "desc")).reverse();
}

/** At most two, which is enough to tell whether the prefix is ambiguous. */
export async function findCallIdsByPrefix(reader: Reader, executionId: string, prefix: string): Promise<string[]> {
  const matches = rows(reader, "calls", { executionId, id: [">=", prefix] }).query();
  return (await matches.select("id").where("id", "<", `${prefix}g`).limit(2).execute()).map(({ id }) => id);
}

export function findLastCompletedCall(reader: Reader, executionId: string, tool: string) {
  const completed = rows(reader, "calls", { executionId, state: "completed", tool }).query();
  return completed.select(["args", "editedArgs"]).orderBy("position", "desc").executeTakeFirst();
}

/** The calls that were rejected, expired or abandoned. */
export function listDeclinedCalls(reader: Reader, executionId: string) {
  const declined = rows(reader, "calls", { executionId, state: ["in", ["rejected", "expired", "abandoned"]] });
  return declined.pick("tool", "args", "editedArgs");
}

/** Oldest first. */
export function listCallsEndedAfter(reader: Reader, executionId: string, time: string) {
  const ended = rows(reader, "calls", { executionId, state: ["in", ["completed", "failed"]], updatedAt: [">", time] });
  return ended.query().select(["message", "inEngine"]).orderBy("position").execute();
}

const STARTED = ["id", "tool", "state", "inEngine", "mayHaveRun", "prepared", "createdAt", "updatedAt"] as const;
export type StartedCall = Pick<CallRecord, (typeof STARTED)[number]>;

/** The calls that were started at least once, oldest first. */
export function listStartedCalls(
  reader: Reader,
  executionId: string,
  { exceptTools }: { exceptTools: readonly string[] },
): Promise<StartedCall[]> {
  const started = rows(reader, "calls", { executionId, runNumber: [">", 0], tool: ["not in", exceptTools] });
  return started.query().select(STARTED).orderBy("position").execute();
}

/** Records that the model has read these results and notes. */
export async function markDelivered(locked: LockedExecution, ids: readonly string[]): Promise<void> {
  for (const table of ["calls", "notes"] as const)
    await rows(locked, table, { id: ["in", ids], sessionId: locked.session.id }).update({ delivered: true });
}

/** The last call in which the model asked for this command, whatever an approver then made of it. */
export async function findLastCallWithCommand(reader: Reader, executionId: string, command: string) {
  const calls = await rows(reader, "calls", { executionId, tool: "execute" }).list("position");
  return calls.findLast(({ args }) => typeof args.command === "string" && args.command.trim() === command);
}

/** The session's calls to one tool that a person approved and that then completed. */
export function listApprovedCallsInSession(reader: Reader, sessionId: string, tool: string) {
  const executions = rows(reader, "executions", { sessionId }).query();
  const calls = executions.innerJoin("calls", "calls.executionId", "executions.id").where("tool", "=", tool);
  const approved = calls.where("calls.state", "=", "completed").where("clearedBy", "=", "person");
  return approved.select(["args", "editedArgs"]).execute();
}
