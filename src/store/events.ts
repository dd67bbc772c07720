import type { EventBody, ExecutionEvent } from "../api/events.js";
import type { ExecutionRecord } from "../domain/execution.js";
import type { PageRange } from "./records.js";
import type { Reader } from "./store.js";

// Events are written by `LockedExecution.emit`.
const IDS_PER_QUERY = 1000;

export async function listEvents(
  { db }: Reader,
  executionId: string,
  { after = 0, limit }: PageRange<number>,
): Promise<ExecutionEvent[]> {
  const rows = await db
    .selectFrom("events")
    .select(["id", "at", "body"])
    .where("executionId", "=", executionId)
    .where("id", ">", after)
    .orderBy("id")
    .limit(limit)
    .execute();
  return rows.map(({ id, at, body }) => ({ id, execution_id: executionId, at, ...body }));
}

export async function findLastEvent(
  { db }: Reader,
  { id, lastEventId }: ExecutionRecord,
): Promise<EventBody | undefined> {
  const events = db.selectFrom("events").select("body").where("executionId", "=", id);
  return (await events.where("id", "=", lastEventId).executeTakeFirst())?.body;
}

/** By the execution's id. One that has been deleted is left out. */
export async function loadLastEventIds({ db }: Reader, executionIds: Iterable<string>): Promise<Map<string, number>> {
  const lastIds = new Map<string, number>();
  for (const ids = [...new Set(executionIds)]; ids.length > 0; ) {
    const executions = db.selectFrom("executions").select(["id", "lastEventId"]);
    const rows = await executions.where("id", "in", ids.splice(0, IDS_PER_QUERY)).execute();
    for (const { id, lastEventId } of rows) lastIds.set(id, lastEventId);
  }
  return lastIds;
}
