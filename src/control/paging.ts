import type { Page } from "../api/common.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { PageRange } from "../store/records.js";

export interface PageRequest {
  cursor?: string;
  limit?: number;
}

/** `rows` holds one more than `limit` when there is a next page. `keyOf` gives a row's place in the order. */
export function pageOf<Row, Item>(
  rows: Row[],
  limit: number,
  { keyOf, itemOf }: { keyOf(row: Row): (string | number)[]; itemOf(row: Row): Item },
): Page<Item> {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return {
    items: rows.slice(0, limit).map(itemOf),
    next_cursor: last === undefined ? null : Buffer.from(keyOf(last).join(" ")).toString("base64url"),
  };
}

/** The key inside a cursor, which must have the form that `pattern` gives. */
export function parseCursor(cursor: string, pattern: RegExp): string[] {
  const key = Buffer.from(cursor, "base64url").toString();
  if (!pattern.test(key))
    throw new HoldfastError("invalid_request", "The cursor is not one from this list; start again without it.");
  return key.split(" ");
}

/** The record that a cursor names, in a list that is ordered by the time of making. */
export function parseTimeCursor(cursor: string | undefined): PageRange["after"] {
  if (!cursor) return undefined;
  const [createdAt = "", id = ""] = parseCursor(cursor, /^[\dTZ:.-]+ \w+$/);
  return { createdAt, id };
}

/** One page of a list whose records come in the order of their making. */
export async function oldestFirst<Stored extends { id: string; createdAt: string }, Item>(
  list: (range: PageRange) => Promise<Stored[]>,
  { cursor, limit = LIMITS.api.defaultPageItems }: PageRequest,
  itemOf: (record: Stored) => Item,
): Promise<Page<Item>> {
  const records = await list({ after: parseTimeCursor(cursor), limit: limit + 1 });
  return pageOf(records, limit, { keyOf: ({ createdAt, id }) => [createdAt, id], itemOf });
}

/** `rows` holds one more than `limit` when there is a next page. `key` gives a row's place in the order. */
export function toPage<Row, Item>(
  rows: Row[],
  limit: number,
  key: (row: Row) => (string | number)[],
  toItem: (row: Row) => Item,
): Page<Item> {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return {
    items: rows.slice(0, limit).map(toItem),
    next_cursor: last === undefined ? null : Buffer.from(key(last).join(" ")).toString("base64url"),
  };
}
