import type { ExecutionEvent } from "../api/events.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { rows } from "./database/rows.js";
import type { PageRange } from "./records.js";
import type { Reader } from "./store.js";

// Events are written by `LockedExecution.emit`.
const IDS_PER_QUERY = 1000;

export async function listEvents(reader: Reader, executionId: string, { after = 0, limit }: PageRange<number>) {
  const events = await rows(reader, "events", { executionId }).page(["id"], { after: { id: after }, limit });
  return events.map(({ id, at, body }): ExecutionEvent => ({ id, execution_id: executionId, at, ...body }));
}

export const findLastEvent = (reader: Reader, { id, lastEventId }: ExecutionRecord) =>
  rows(reader, "events", { executionId: id, id: lastEventId }).value("body");

/** By the execution's id. One that has been deleted is left out. */
export async function loadLastEventIds(reader: Reader, executionIds: Iterable<string>): Promise<Map<string, number>> {
  const lastIds = new Map<string, number>();
  for (const ids = [...new Set(executionIds)]; ids.length > 0; ) {
    const executions = rows(reader, "executions", { id: ["in", ids.splice(0, IDS_PER_QUERY)] });
    for (const { id, lastEventId } of await executions.pick("id", "lastEventId")) lastIds.set(id, lastEventId);
  }
  return lastIds;
}
