import { type SelectQueryBuilder, sql } from "kysely";
import type { PageRange } from "../records.js";
import type { Queries } from "./tables.js";

/** One page of a single table's rows, in the order of their making. */
export async function selectOldestFirst<Db, From extends keyof Db, Fields>(
  query: SelectQueryBuilder<Db, From, Fields>,
  { after, limit }: PageRange,
): Promise<Fields[]> {
  const rows = await query
    .where(sql<boolean>`(created_at, id) > (${after?.createdAt ?? ""}, ${after?.id ?? ""})`)
    .orderBy(sql`created_at, id`)
    .limit(limit)
    .execute();
  return rows as Fields[];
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
