import { sql } from "kysely";
import type { AgentDefinition } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord, Phase } from "../domain/execution.js";
import type { ExecutionInput } from "../domain/records.js";
import { toRow } from "./database/rows.js";
import { currentExecutions } from "./database/shared-queries.js";
import type { PageRange } from "./records.js";
import type { Reader, Transaction } from "./store.js";

export async function loadExecution(reader: Reader, id: string): Promise<ExecutionRecord> {
  const execution = await findExecutionRecord(reader, id);
  if (!execution) throw new HoldfastError("not_found", `There is no execution ${id} in this store.`);
  return execution;
}

export function loadInput({ db }: Reader, executionId: string): Promise<ExecutionInput> {
  return db.selectFrom("executionInputs").selectAll().where("executionId", "=", executionId).executeTakeFirstOrThrow();
}

/** The execution whose turn it is: the oldest one of the session that has not ended. */
export function findCurrentExecution({ db }: Reader, sessionId: string): Promise<ExecutionRecord | undefined> {
  return db
    .selectFrom("executions")
    .selectAll()
    .where("sessionId", "=", sessionId)
    .where("endedAt", "is", null)
    .orderBy("position")
    .limit(1)
    .executeTakeFirst();
}

/** What was asked and answered in the session before this execution, oldest first. */
export function listEarlierExchanges(
  { db }: Reader,
  execution: ExecutionRecord,
): Promise<{ message: string; result: string | null }[]> {
  return db
    .selectFrom("executions")
    .innerJoin("executionInputs", "executionInputs.executionId", "executions.id")
    .select(["message", "result"])
    .where("sessionId", "=", execution.sessionId)
    .where("position", "<", execution.position)
    .where("startedAt", "is not", null)
    .orderBy("position")
    .execute();
}

export function findExecutionRecord({ db }: Reader, id: string): Promise<ExecutionRecord | undefined> {
  return db.selectFrom("executions").selectAll().where("id", "=", id).executeTakeFirst();
}

/** The definition that the execution pinned, without the rest of its input, which can be large. */
export async function findDefinition({ db }: Reader, executionId: string): Promise<AgentDefinition | undefined> {
  const input = db.selectFrom("executionInputs").select("definition").where("executionId", "=", executionId);
  return (await input.executeTakeFirst())?.definition;
}

export function findExecutionByKey(
  { db }: Reader,
  orgId: string,
  idempotencyKey: string,
): Promise<Pick<ExecutionRecord, "id" | "requestDigest"> | undefined> {
  return db
    .selectFrom("executions")
    .select(["id", "requestDigest"])
    .where("orgId", "=", orgId)
    .where("idempotencyKey", "=", idempotencyKey)
    .executeTakeFirst();
}

export async function loadHarnessId({ db }: Reader, executionId: string): Promise<string> {
  const { harness } = await db
    .selectFrom("executions")
    .innerJoin("sessions", "sessions.id", "executions.sessionId")
    .select("harness")
    .where("executions.id", "=", executionId)
    .executeTakeFirstOrThrow();
  return harness;
}

/** Newest first. The scope is one or the other: given both, SQLite would read by the wider. */
export function listExecutionRecords(
  { db }: Reader,
  { scope, phase }: { scope: { sessionId: string } | { orgId: string }; phase?: Phase },
  { after, limit }: PageRange,
): Promise<ExecutionRecord[]> {
  let query = db
    .selectFrom("executions")
    .selectAll()
    .where((row) => row.and(scope));
  if (phase) query = query.where("phase", "=", phase);
  if (after) query = query.where(sql<boolean>`(created_at, id) < (${after.createdAt}, ${after.id})`);
  return query.orderBy("createdAt", "desc").orderBy("id", "desc").limit(limit).execute();
}

/** The current executions that are past their deadline, or that should be moving and have not moved for a while. */
export function listStillExecutions(
  { db }: Reader,
  { now, movedBefore }: { now: string; movedBefore: string },
): Promise<ExecutionRecord[]> {
  const current = currentExecutions(db).selectAll();
  const still = current.where("movedAt", "<", movedBefore);
  // Each part has an index of its own, so an execution that waits for a person is never read.
  return current
    .where("deadlineAt", "<=", now)
    .unionAll(still.where("phase", "in", ["PENDING", "IN_PROGRESS"]))
    .unionAll(still.where("requested", "=", "cancel"))
    .execute();
}

/** What others may change under a running turn. */
export type TurnStatus = Pick<ExecutionRecord, "id" | "requested" | "deadlineAt" | "movedAt"> & { lease: number };

export function listTurnStatuses({ db }: Reader, executionIds: string[]): Promise<TurnStatus[]> {
  return db
    .selectFrom("executions")
    .innerJoin("sessions", "sessions.id", "executions.sessionId")
    .select(["executions.id", "lease", "requested", "deadlineAt", "movedAt"])
    .where("executions.id", "in", executionIds)
    .execute();
}

/** The caller holds the session's lock, or has just made the session. */
export async function nextExecutionPosition({ db }: Transaction, sessionId: string): Promise<number> {
  const last = await db
    .selectFrom("executions")
    .select((row) => row.fn.max("position").as("position"))
    .where("sessionId", "=", sessionId)
    .executeTakeFirst();
  return (last?.position ?? 0) + 1;
}

export async function insertExecution(
  { db }: Transaction,
  execution: ExecutionRecord,
  input: Omit<ExecutionInput, "executionId">,
): Promise<void> {
  await db.insertInto("executions").values(toRow(execution)).execute();
  await db
    .insertInto("executionInputs")
    .values(toRow({ ...input, executionId: execution.id }))
    .execute();
}
