import type { Failure } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { insertRow, rows } from "./database/rows.js";
import type { PageRange, ScheduledRunRecord, ScheduleRecord } from "./records.js";
import type { Reader, Store, Transaction } from "./store.js";

export const findScheduleById = (reader: Reader, orgId: string, id: string) =>
  rows(reader, "schedules", { orgId, id, deletedAt: null }).find();

export const listScheduleRecords = (reader: Reader, orgId: string, range: PageRange) =>
  rows(reader, "schedules", { orgId, deletedAt: null }).pageInBatches(["createdAt", "id"], range, [
    "payload",
    "sealedEnvironment",
  ]);

export const listScheduleNames = (reader: Reader, orgId: string) =>
  rows(reader, "schedules", { orgId, deletedAt: null }).pick("id", "name");

/** Of every org, with the deleted ones that Temporal may still know. */
export const listAllScheduleIds = (reader: Reader) => rows(reader, "schedules").values("id");

export const findScheduleTiming = async (reader: Reader, id: string) =>
  (await rows(reader, "schedules", { id }).pick("id", "cron", "dialect", "timeZone", "pausedAt", "deletedAt")).at(0);

export const insertSchedule = (tx: Transaction, schedule: ScheduleRecord) => insertRow(tx, "schedules", schedule);

export const updateSchedule = (tx: Transaction, id: string, changes: Partial<ScheduleRecord>) =>
  rows(tx, "schedules", { id }).update(changes);

export const removeSchedule = (tx: Transaction, id: string) => rows(tx, "schedules", { id }).delete();

export const listDueSchedules = (reader: Reader) => rows(reader, "schedules", { dueAt: ["is not", null] }).list();

/** False if someone else has dealt with this time, or a later one has taken its place. */
export const settleDueRun = async (
  tx: Transaction,
  { id, dueAt }: ScheduleRecord,
  lastOutcome: ScheduleRecord["lastOutcome"],
  error: Failure | null = null,
) => dueAt !== null && rows(tx, "schedules", { id, dueAt }).tryUpdate({ dueAt: null, lastOutcome, error });

export const insertScheduledRun = (tx: Transaction, run: ScheduledRunRecord) => insertRow(tx, "scheduledRuns", run);

/** The schedule's executions that were due before this time and have not ended. */
export const listOpenRunsBefore = (reader: Reader, scheduleId: string, dueAt: string): Promise<ExecutionRecord[]> =>
  runs(reader, scheduleId).selectAll("executions").where("endedAt", "is", null).where("dueAt", "<", dueAt).execute();

/** Newest first. */
export const listLatestRuns = (reader: Reader, scheduleId: string, limit: number) =>
  runs(reader, scheduleId).select(["executionId", "dueAt", "phase"]).orderBy("dueAt", "desc").limit(limit).execute();

const runs = (reader: Reader, scheduleId: string) =>
  rows(reader, "scheduledRuns", { scheduleId }).query().innerJoin("executions", "executions.id", "executionId");

/** All that a firing does. A control plane submits the run, since it alone has the operator's policy. */
export function markScheduleDue(store: Store, id: string, firedAt: string): Promise<void> {
  const due = { dueAt: firedAt, lastDueAt: firedAt, lastOutcome: "pending", error: null } as const;
  return store.write((tx) =>
    rows(tx, "schedules", { id, lastDueAt: ["<", firedAt], pausedAt: null, deletedAt: null }).update(due),
  );
}
