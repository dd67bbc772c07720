import { sql } from "kysely";
import type { CheckpointPlace, CheckpointRows } from "../domain/checkpoint-rows.js";
import { toThreadId } from "../domain/temporal-names.js";
import type { Queries } from "./database/columns.js";
import { insertRow, rows } from "./database/rows.js";
import type { FencedWrite } from "./locked-execution.js";
import type { Reader, Transaction } from "./store.js";

const CHECKPOINT_KEY = ["sessionId", "threadId", "namespace", "checkpointId"] as const;

const checkpointsAt = (db: Queries, sessionId: string, { threadId, namespace }: Partial<CheckpointPlace>) =>
  db.selectFrom("checkpoints").where((row) => row.and({ sessionId, threadId, namespace }));

export function openCheckpointRows(reader: Reader, write: FencedWrite, sessionId: string): CheckpointRows {
  return {
    checkpoints({ from, limit, ...place }) {
      const all = checkpointsAt(reader.db, sessionId, place);
      let query = all.selectAll().orderBy("position", "desc");
      if (from !== undefined)
        query = query.where("position", "<=", all.select("position").where("checkpointId", "=", from));
      return (limit === undefined ? query : query.limit(limit)).execute();
    },

    writes: ({ threadId, namespace }, checkpointIds, channel) => {
      const filter = { sessionId, threadId, namespace, ...(channel !== undefined && { channel }) };
      return rows(reader, "checkpointWrites", { ...filter, checkpointId: ["in", checkpointIds] }).list(
        "taskId",
        "slot",
      );
    },

    put: (row) =>
      write(async ({ db, execution }) => {
        const position = checkpointsAt(db, sessionId, row).select(
          sql<number>`coalesce(max(position), 0) + 1`.as("next"),
        );
        await db
          .insertInto("checkpoints")
          .values({ ...row, sessionId, position, executionId: execution.id })
          .onConflict((conflict) => conflict.columns(CHECKPOINT_KEY).doUpdateSet(row))
          .execute();
      }),

    putWrites: (writes) =>
      write(async (locked) => {
        const key = [...CHECKPOINT_KEY, "taskId" as const, "slot" as const];
        for (const row of writes)
          await insertRow(
            locked,
            "checkpointWrites",
            { ...row, sessionId },
            row.slot < 0 ? { key, update: row } : "keep",
          );
      }),

    removeThread: (threadId) =>
      write(async (locked) => {
        for (const table of ["checkpoints", "checkpointWrites"] as const)
          await rows(locked, table, { sessionId, threadId }).delete();
      }),
  };
}

/**
 * Copies the checkpoints at one place to another session's thread, as far as these executions wrote them, and returns
 * the last one's id. The writes on that last one stay behind, since they are the step after it.
 */
export async function copyCheckpoints(
  { db }: Transaction,
  { from, to, place, executionIds }: { from: string; to: string; place: CheckpointPlace; executionIds: string[] },
): Promise<string | undefined> {
  const last = await checkpointsAt(db, from, place)
    .select(["checkpointId", "position"])
    .where("executionId", "in", executionIds)
    .orderBy("position", "desc")
    .limit(1)
    .executeTakeFirst();
  if (!last) return undefined;
  const target = sql`${to}, ${toThreadId(to)}, namespace, checkpoint_id`;
  const source = sql`session_id = ${from} and thread_id = ${place.threadId} and namespace = ${place.namespace}`;
  await sql`
    insert into checkpoints
    select ${target}, parent_id, position, execution_id, encoding, checkpoint_bytes, metadata_bytes
    from checkpoints where ${source} and position <= ${last.position}`.execute(db);
  const earlier = sql`select checkpoint_id from checkpoints where ${source} and position < ${last.position}`;
  await sql`
    insert into checkpoint_writes
    select ${target}, task_id, slot, channel, encoding, value_bytes from checkpoint_writes
    where ${source} and checkpoint_id in (${earlier})`.execute(db);
  return last.checkpointId;
}
