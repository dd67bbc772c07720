import type { Failure } from "../domain/errors.js";
import type { ExecutionRecord, Phase } from "../domain/execution.js";
import { toRow } from "./database/rows.js";
import { selectOldestFirst } from "./database/shared-queries.js";
import type { Queries } from "./database/tables.js";
import type { PageRange, ScheduledRunRecord, ScheduleRecord } from "./records.js";
import type { Reader, Store, Transaction } from "./store.js";

const liveSchedules = (db: Queries, orgId: string) =>
  db.selectFrom("schedules").where("orgId", "=", orgId).where("deletedAt", "is", null);

export function findScheduleById({ db }: Reader, orgId: string, id: string): Promise<ScheduleRecord | undefined> {
  return liveSchedules(db, orgId).selectAll().where("id", "=", id).executeTakeFirst();
}

export function listScheduleRecords({ db }: Reader, orgId: string, range: PageRange): Promise<ScheduleRecord[]> {
  return selectOldestFirst(liveSchedules(db, orgId).selectAll(), range);
}

export function listScheduleNames({ db }: Reader, orgId: string): Promise<Pick<ScheduleRecord, "id" | "name">[]> {
  return liveSchedules(db, orgId).select(["id", "name"]).execute();
}

/** Of every org, with the deleted ones that Temporal may still know. */
export async function listAllScheduleIds({ db }: Reader): Promise<string[]> {
  return (await db.selectFrom("schedules").select("id").execute()).map(({ id }) => id);
}

export function findScheduleTiming(
  { db }: Reader,
  id: string,
): Promise<Pick<ScheduleRecord, "id" | "cron" | "timeZone" | "pausedAt" | "deletedAt"> | undefined> {
  const timings = db.selectFrom("schedules").select(["id", "cron", "timeZone", "pausedAt", "deletedAt"]);
  return timings.where("id", "=", id).executeTakeFirst();
}

export async function insertSchedule({ db }: Transaction, schedule: ScheduleRecord): Promise<void> {
  await db.insertInto("schedules").values(toRow(schedule)).execute();
}

export async function updateSchedule({ db }: Transaction, id: string, changes: Partial<ScheduleRecord>): Promise<void> {
  await db.updateTable("schedules").set(toRow(changes)).where("id", "=", id).execute();
}

export async function removeSchedule({ db }: Transaction, id: string): Promise<void> {
  await db.deleteFrom("schedules").where("id", "=", id).execute();
}

export function listDueSchedules({ db }: Reader): Promise<ScheduleRecord[]> {
  return db.selectFrom("schedules").selectAll().where("dueAt", "is not", null).execute();
}

/** False if someone else has dealt with this time, or a later one has taken its place. */
export async function settleDueRun(
  { db }: Transaction,
  { id, dueAt }: ScheduleRecord,
  lastOutcome: ScheduleRecord["lastOutcome"],
  error: Failure | null = null,
): Promise<boolean> {
  const { numUpdatedRows } = await db
    .updateTable("schedules")
    .set(toRow({ dueAt: null, lastOutcome, error }))
    .where("id", "=", id)
    .where("dueAt", "=", dueAt)
    .executeTakeFirstOrThrow();
  return numUpdatedRows === 1n;
}

export async function insertScheduledRun({ db }: Transaction, run: ScheduledRunRecord): Promise<void> {
  await db.insertInto("scheduledRuns").values(run).execute();
}

/** The schedule's executions that were due before this time and have not ended. */
export function listOpenRunsBefore({ db }: Reader, scheduleId: string, dueAt: string): Promise<ExecutionRecord[]> {
  return db
    .selectFrom("executions")
    .innerJoin("scheduledRuns", "scheduledRuns.executionId", "executions.id")
    .selectAll("executions")
    .where("scheduleId", "=", scheduleId)
    .where("endedAt", "is", null)
    .where("dueAt", "<", dueAt)
    .execute();
}

/** Newest first. */
export function listLatestRuns(
  { db }: Reader,
  scheduleId: string,
  limit: number,
): Promise<{ executionId: string; dueAt: string; phase: Phase }[]> {
  return db
    .selectFrom("scheduledRuns")
    .innerJoin("executions", "executions.id", "scheduledRuns.executionId")
    .select(["executionId", "dueAt", "phase"])
    .where("scheduleId", "=", scheduleId)
    .orderBy("dueAt", "desc")
    .limit(limit)
    .execute();
}

/** All that a firing does. A control plane submits the run, since it alone has the operator's policy. */
export async function markScheduleDue(store: Store, scheduleId: string, firedAt: string): Promise<void> {
  await store.write(({ db }) =>
    db
      .updateTable("schedules")
      .set(toRow({ dueAt: firedAt, lastDueAt: firedAt, lastOutcome: "pending", error: null }))
      .where("id", "=", scheduleId)
      .where("lastDueAt", "<", firedAt)
      .where("pausedAt", "is", null)
      .where("deletedAt", "is", null)
      .execute(),
  );
}
