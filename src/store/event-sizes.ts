import { sql } from "kysely";
import { rows } from "./database/rows.js";
import type { Reader } from "./store.js";

/** The stored size of each of the next events. Neither database reads a value to say how long it is. */
export async function listEventSizes(reader: Reader, executionId: string, afterId: number, limit: number) {
  const page = rows(reader, "events", { executionId }).pageQuery(["id"], { after: { id: afterId }, limit });
  return (await page.select(sql<number>`octet_length(body)`.as("bytes")).execute()).map(({ bytes }) => bytes);
}
