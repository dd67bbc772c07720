import type { SpanRecord } from "../domain/records.js";
import type { LockedExecution } from "./locked-execution.js";
import { toRow } from "./rows.js";
import type { Reader } from "./store.js";

export function findOpenSpan({ db }: Reader, executionId: string): Promise<SpanRecord | undefined> {
  return db
    .selectFrom("spans")
    .selectAll()
    .where("executionId", "=", executionId)
    .where("endedAt", "is", null)
    .executeTakeFirst();
}

/** True after a turn was cut off: the next one carries its span on, so that no change falls between the two. */
export const hasOpenSpan = async ({ db }: Reader, executionId: string): Promise<boolean> =>
  (await findOpenSpan({ db }, executionId)) !== undefined;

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
    detail: null,
  };
  await db.insertInto("spans").values(toRow(span)).execute();
}

export async function closeSpan(
  { db, execution, now }: LockedExecution,
  snapshotAfter: string | null,
  detail: SpanRecord["detail"] = null,
): Promise<void> {
  await db
    .updateTable("spans")
    .set(toRow({ snapshotAfter, detail, endedAt: now }))
    .where("executionId", "=", execution.id)
    .where("endedAt", "is", null)
    .execute();
}
