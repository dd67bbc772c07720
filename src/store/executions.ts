import { sql } from "kysely";
import type { ExecutionEvent } from "../api/events.js";
import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import type { ExecutionInput, SessionChoices, SessionRecord } from "../domain/records.js";
import { insertRow, rows } from "./database/rows.js";
import type { PageRange } from "./records.js";
import type { Reader, Transaction } from "./store.js";

export async function loadExecution(reader: Reader, id: string): Promise<ExecutionRecord> {
  const execution = await findExecutionRecord(reader, id);
  if (!execution) throw new HoldfastError("not_found", `There is no execution ${id} in this store.`);
  return execution;
}

export const loadInput = (reader: Reader, executionId: string) =>
  rows(reader, "executionInputs", { executionId }).load();

/** The execution whose turn it is: the oldest one of the session that has not ended. */
export const findCurrentExecution = async (reader: Reader, sessionId: string) =>
  (await rows(reader, "executions", { sessionId, endedAt: null }).page(["position"], { limit: 1 })).at(0);

export const findLastExecution = (reader: Reader, sessionId: string) =>
  rows(reader, "executions", { sessionId }).query().selectAll().orderBy("position", "desc").limit(1).executeTakeFirst();

/** The executions whose turn it is. One that is queued behind another of its session is not among them. */
export function currentExecutions({ db }: Reader) {
  const earlier = db
    .selectFrom("executions as earlier")
    .select("earlier.id")
    .whereRef("earlier.sessionId", "=", sql.ref("executions.sessionId"))
    .whereRef("earlier.position", "<", sql.ref("executions.position"))
    .where("earlier.endedAt", "is", null);
  return db.selectFrom("executions").where("endedAt", "is", null).where(sql<boolean>`not exists ${earlier}`);
}

const executionsWithInputs = ({ db }: Reader, sessionId: string) =>
  db
    .selectFrom("executions")
    .innerJoin("executionInputs", "executionInputs.executionId", "executions.id")
    .where("sessionId", "=", sessionId);

const exchanges = (reader: Reader, sessionId: string) =>
  executionsWithInputs(reader, sessionId).select(["message", "result"]).orderBy("position");

/** What was asked and answered in the session before this execution, oldest first. */
export const listEarlierExchanges = (reader: Reader, { sessionId, position }: ExecutionRecord) =>
  exchanges(reader, sessionId).where("position", "<", position).where("startedAt", "is not", null).execute();

/** What was asked and answered in the session up to and including this execution, oldest first. */
export const listExchangesUpTo = (reader: Reader, { sessionId, position }: ExecutionRecord) =>
  exchanges(reader, sessionId).select(["id", "model"]).where("position", "<=", position).execute();

/** What the session's latest execution was asked for. A fork that has none yet has those of its source. */
export async function loadChoices(reader: Reader, session: SessionRecord): Promise<SessionChoices | undefined> {
  const choices = executionsWithInputs(reader, session.id).select(["model", "mode", "agentFile"]);
  return (await choices.orderBy("position", "desc").limit(1).executeTakeFirst()) ?? session.inherited ?? undefined;
}

export const findExecutionRecord = (reader: Reader, id: string) => rows(reader, "executions", { id }).find();

/** The definition that the execution pinned, without the rest of its input, which can be large. */
export const findDefinition = (reader: Reader, executionId: string) =>
  rows(reader, "executionInputs", { executionId }).value("definition");

export const findExecutionByKey = async (reader: Reader, orgId: string, idempotencyKey: string) =>
  (await rows(reader, "executions", { orgId, idempotencyKey }).pick("id", "requestDigest")).at(0);

export const executionsWithSessions = ({ db }: Reader) =>
  db.selectFrom("executions").innerJoin("sessions", "sessions.id", "executions.sessionId");

export async function loadHarnessId(reader: Reader, executionId: string): Promise<string> {
  const own = executionsWithSessions(reader).where("executions.id", "=", executionId);
  return (await own.select("harness").executeTakeFirstOrThrow()).harness;
}

/** The current executions that are past their deadline, or that should be moving and have not moved for a while. */
export function listStillExecutions(reader: Reader, { now, movedBefore }: { now: string; movedBefore: string }) {
  const current = currentExecutions(reader).selectAll();
  const still = current.where("movedAt", "<", movedBefore);
  // Each part has an index of its own, so an execution that waits for a person is never read.
  return current
    .where("deadlineAt", "<=", now)
    .unionAll(still.where("phase", "in", ["PENDING", "IN_PROGRESS"]))
    .unionAll(still.where("requested", "=", "cancel"))
    .execute();
}

/** What others may change under a running turn. */
export type TurnStatus = Pick<ExecutionRecord, "id" | "requested" | "deadlineAt" | "movedAt" | "interrupted"> & {
  lease: number;
};

export function listTurnStatuses(reader: Reader, executionIds: string[]): Promise<TurnStatus[]> {
  const turns = executionsWithSessions(reader).where("executions.id", "in", executionIds);
  return turns.select(["executions.id", "lease", "requested", "deadlineAt", "movedAt", "interrupted"]).execute();
}

/** The caller holds the session's lock, or has just made the session. */
export const nextExecutionPosition = (tx: Transaction, sessionId: string) =>
  rows(tx, "executions", { sessionId }).nextPosition();

export async function insertExecution(
  tx: Transaction,
  execution: ExecutionRecord,
  input: Omit<ExecutionInput, "executionId">,
): Promise<void> {
  await insertRow(tx, "executions", execution);
  await insertRow(tx, "executionInputs", { ...input, executionId: execution.id });
}

// Events are written by `LockedExecution.emit`.
const IDS_PER_QUERY = 1000;

export async function listEvents(reader: Reader, executionId: string, { after = 0, limit }: PageRange<number>) {
  const events = await rows(reader, "events", { executionId }).page(["id"], { after: { id: after }, limit });
  return events.map(({ id, at, body }): ExecutionEvent => ({ id, execution_id: executionId, at, ...body }));
}

/** By the execution's id. One that has been deleted is left out. */
export async function loadLastEventIds(reader: Reader, executionIds: Iterable<string>): Promise<Map<string, number>> {
  const lastIds = new Map<string, number>();
  for (const ids = [...new Set(executionIds)]; ids.length > 0; ) {
    const executions = rows(reader, "executions", { id: ["in", ids.splice(0, IDS_PER_QUERY)] });
    for (const { id, lastEventId } of await executions.pick("id", "lastEventId")) lastIds.set(id, lastEventId);
  }
  return lastIds;
}
