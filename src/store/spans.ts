import type { SpanRecord } from "../domain/records.js";
import type { Queries } from "./database.js";
import type { LockedExecution } from "./locked-execution.js";

/** True after a turn was cut off: the next one carries its span on, so that no change falls between the two. */
export async function hasOpenSpan(db: Queries, executionId: string): Promise<boolean> {
  const open = db
    .selectFrom("spans")
    .select("lease")
    .where("executionId", "=", executionId)
    .where("endedAt", "is", null);
  return (await open.executeTakeFirst()) !== undefined;
}

export async function openSpan(
  { db, session, execution, now }: LockedExecution,
  snapshotBefore: string,
): Promise<void> {
  const span: SpanRecord = {
    executionId: execution.id,
    sessionId: session.id,
    lease: session.lease,
    turnSeq: execution.turnSeq,
    snapshotBefore,
    snapshotAfter: null,
    startedAt: now,
    endedAt: null,
  };
  await db.insertInto("spans").values(span).execute();
}

export async function closeSpan({ db, execution, now }: LockedExecution, snapshotAfter: string | null): Promise<void> {
  await db
    .updateTable("spans")
    .set({ snapshotAfter, endedAt: now })
    .where("executionId", "=", execution.id)
    .where("endedAt", "is", null)
    .execute();
}
