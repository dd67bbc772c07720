import { HoldfastError } from "../domain/errors.js";
import type { ExecutionInput, ExecutionRecord, SessionRecord } from "../domain/records.js";
import type { Queries } from "./database.js";
import type { Reader } from "./store.js";

export async function loadExecution({ db }: Reader, id: string): Promise<ExecutionRecord> {
  const execution = await db.selectFrom("executions").selectAll().where("id", "=", id).executeTakeFirst();
  if (!execution) throw new HoldfastError("not_found", `There is no execution ${id} in this store.`);
  return execution;
}

export function loadSession({ db }: Reader, id: string): Promise<SessionRecord> {
  return db.selectFrom("sessions").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
}

export function loadInput({ db }: Reader, executionId: string): Promise<ExecutionInput> {
  return db.selectFrom("executionInputs").selectAll().where("executionId", "=", executionId).executeTakeFirstOrThrow();
}

/** The execution whose turn it is: the oldest one of the session that has not ended. */
export function currentExecution({ db }: Reader, sessionId: string): Promise<ExecutionRecord | undefined> {
  return db
    .selectFrom("executions")
    .selectAll()
    .where("sessionId", "=", sessionId)
    .where("endedAt", "is", null)
    .orderBy("position")
    .limit(1)
    .executeTakeFirst();
}

/** The executions whose turn it is. One that is queued behind another of its session is not among them. */
export const currentExecutions = (db: Queries) =>
  db
    .selectFrom("executions")
    .where("endedAt", "is", null)
    .where(({ not, exists, selectFrom }) =>
      not(
        exists(
          selectFrom("executions as earlier")
            .select("earlier.id")
            .whereRef("earlier.sessionId", "=", "executions.sessionId")
            .whereRef("earlier.position", "<", "executions.position")
            .where("earlier.endedAt", "is", null),
        ),
      ),
    );

/** What was asked and answered in the session before this execution, oldest first. */
export function earlierExchanges(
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
