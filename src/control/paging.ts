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
  list: (range: PageRange) => AsyncIterable<Row[]>,
  toItem: (row: Row) => Item | Promise<Item>,
): Promise<Page<Item>> {
  const [createdAt, id = ""] = cursor ? parseCursor(cursor, /^[\dTZ:.-]+ \w+$/) : [];
  const batches = list({ after: createdAt ? { createdAt, id } : undefined, limit: limit + 1 });
  return toPage(batches, limit, (row) => [row.createdAt, row.id], toItem);
}

/**
 * The batches hold one row more than `limit` when there is a next page. None is loaded once the page is full.
 * `key` gives a row's place in the order.
 */
export async function toPage<Row, Item>(
  batches: Row[][] | AsyncIterable<Row[]>,
  limit: number,
  key: (row: Row) => (string | number)[],
  toItem: (row: Row) => Item | Promise<Item>,
): Promise<Page<Item>> {
  const items: Item[] = [];
  let [chars, lastKey] = [0, ""];
  for await (const rows of batches) {
    const made = await Promise.all(rows.slice(0, limit - items.length).map((row) => toItem(row)));
    for (const [index, row] of rows.entries()) {
      const item = made[index];
      if (item === undefined || chars > LIMITS.api.pageChars) {
        return { items, next_cursor: Buffer.from(lastKey).toString("base64url") };
      }
      items.push(item);
      chars += JSON.stringify(item).length;
      lastKey = key(row).join(" ");
    }
  }
  return { items, next_cursor: null };
}

/** The key inside a cursor, which must have the form that `pattern` gives. */
export function parseCursor(cursor: string, pattern: RegExp): string[] {
  const key = Buffer.from(cursor, "base64url").toString();
  if (!pattern.test(key))
    throw new HoldfastError("invalid_request", "The cursor is not one from this list; start again without it.");
  return key.split(" ");
}
