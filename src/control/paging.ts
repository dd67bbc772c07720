import type { Page } from "../api/common.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { PageRange } from "../store/records.js";

export interface PageRequest {
  cursor?: string;
  limit?: number;
}

/** One page of a list that is ordered by the time at which its records were made. */
export async function pageByCreation<Row extends { id: string; createdAt: string }, Item>(
  { cursor, limit = LIMITS.api.defaultPageItems }: PageRequest,
  list: (range: PageRange) => Promise<Row[]>,
  toItem: (row: Row) => Item | Promise<Item>,
): Promise<Page<Item>> {
  const [createdAt, id = ""] = cursor ? parseCursor(cursor, /^[\dTZ:.-]+ \w+$/) : [];
  const rows = await list({ after: createdAt ? { createdAt, id } : undefined, limit: limit + 1 });
  const items = await Promise.all(rows.slice(0, limit).map((row) => toItem(row)));
  return toPage(
    rows,
    limit,
    (row) => [row.createdAt, row.id],
    (_row, index) => items[index] as Item,
  );
}

/** `rows` holds one more than `limit` when there is a next page. `key` gives a row's place in the order. */
export function toPage<Row, Item>(
  rows: Row[],
  limit: number,
  key: (row: Row) => (string | number)[],
  toItem: (row: Row, index: number) => Item,
): Page<Item> {
  const items: Item[] = [];
  let chars = 0;
  for (const [index, row] of rows.slice(0, limit).entries()) {
    if (chars > LIMITS.api.pageChars) break;
    items.push(toItem(row, index));
    chars += JSON.stringify(items.at(-1)).length;
  }
  const last = rows.length > items.length ? rows[items.length - 1] : undefined;
  return {
    items,
    next_cursor: last === undefined ? null : Buffer.from(key(last).join(" ")).toString("base64url"),
  };
}

/** The key inside a cursor, which must have the form that `pattern` gives. */
export function parseCursor(cursor: string, pattern: RegExp): string[] {
  const key = Buffer.from(cursor, "base64url").toString();
  if (!pattern.test(key))
    throw new HoldfastError("invalid_request", "The cursor is not one from this list; start again without it.");
  return key.split(" ");
}
