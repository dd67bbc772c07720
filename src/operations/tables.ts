import type { ColumnType } from "kysely";
import type { Failure } from "../domain/errors.js";
import type { Schedule, ScheduleRequest } from "../domain/operations.js";
import type { Person } from "../domain/records.js";
import type { Queries } from "../store/database.js";
import type { Row } from "../store/tables.js";

export interface ScheduleRecord {
  id: string;
  orgId: string;
  name: string;
  cron: string;
  timeZone: string;
  overlap: Schedule["overlap"];
  pausedAt: string | null;
  title: string;
  submitter: Person;
  /** The request, without its environment. Null once the schedule is deleted. */
  payload: ScheduleRequest["request"] | null;
  sealedEnvironment: string | null;
  /** Set while a run is due. There is room for only one, so runs cannot pile up. */
  dueAt: string | null;
  /** A firing for this time or an earlier one is a repeat. */
  lastDueAt: string;
  lastOutcome: NonNullable<Schedule["last_due"]>["outcome"] | null;
  error: Failure | null;
  createdAt: string;
  /** The row stays until Temporal has forgotten the schedule. */
  deletedAt: string | null;
}

type Table<Fields> = { [Name in keyof Fields]: ColumnType<Fields[Name], Row<Fields>[Name], Row<Fields>[Name]> };

type OperationsTables = {
  /** `rewoundTo` is the time of the backup, where that is known. */
  rewoundExecutions: { executionId: string; rewoundTo: string | null };
  /** Kept for good, so that a host clears its files however long it has been away. */
  deletedSessions: { id: string; deletedAt: string; blobsRemovedAt: string | null };
  schedules: Table<ScheduleRecord>;
  scheduledRuns: { executionId: string; scheduleId: string; dueAt: string };
  counters: { series: string; total: number };
};

export const withOperations = (db: Queries) => db.withTables<OperationsTables>();
