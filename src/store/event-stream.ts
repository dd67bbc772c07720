// Reads events for a stream, which sends what is stored and has no need to parse it.
import { sql } from "kysely";
import { LIMITS } from "../domain/limits.js";
import { rows } from "./database/rows.js";
import { countThatFit, storedBytes } from "./database/sizes.js";
import type { Reader } from "./store.js";

const BATCH_EVENTS = 200;

const selectEvents = (reader: Reader, executionId: string, afterId: number, limit: number) =>
  rows(reader, "events", { executionId }).pageQuery(["id"], { after: { id: afterId }, limit });

/** How many events to send next, and their size: a small batch, or one large event. Loads none of them. */
export async function planEventBatch(reader: Reader, executionId: string, afterId: number) {
  const sizes = await selectEvents(reader, executionId, afterId, BATCH_EVENTS)
    .select(storedBytes(["body"]))
    .execute();
  const { count, bytes } = countThatFit(sizes, LIMITS.api.smallBytes);
  return { count, bytes, hasMore: count < sizes.length || count === BATCH_EVENTS };
}

/** Each event's body as the bytes of its JSON, which stay outside the heap. */
export function listStoredEvents(reader: Reader, executionId: string, afterId: number, limit: number) {
  const json = reader.dialect === "sqlite" ? sql<Buffer>`cast(body as blob)` : sql<Buffer>`convert_to(body, 'UTF8')`;
  return selectEvents(reader, executionId, afterId, limit)
    .select(["id", "at", json.as("json")])
    .execute();
}
