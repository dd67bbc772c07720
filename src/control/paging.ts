import { type SelectQueryBuilder, sql } from "kysely";
import type { Page } from "../api/executions.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";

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
export function cursorKey(cursor: string, pattern: RegExp): string[] {
  const key = Buffer.from(cursor, "base64url").toString();
  if (!pattern.test(key))
    throw new HoldfastError("invalid_request", "The cursor is not one from this list; start again without it.");
  return key.split(" ");
}

/** One page of a single table's rows, in the order of their making. */
export async function oldestFirst<Db, Table extends keyof Db, Row extends { id: string; createdAt: string }, Item>(
  query: SelectQueryBuilder<Db, Table, Row>,
  { cursor, limit = LIMITS.api.defaultPageItems }: PageRequest,
  itemOf: (row: Row) => Item,
): Promise<Page<Item>> {
  const [createdAt, id] = cursor ? cursorKey(cursor, /^[\dTZ:.-]+ \w+$/) : ["", ""];
  const rows = await query
    .where(sql<boolean>`(created_at, id) > (${createdAt}, ${id})`)
    .orderBy(sql`created_at, id`)
    .limit(limit + 1)
    .execute();
  return pageOf(rows as Row[], limit, { keyOf: (row) => [row.createdAt, row.id], itemOf });
}
