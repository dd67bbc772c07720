import type { Page } from "../../api/executions.js";
import type { Schedule } from "../../api/operations.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { Actor } from "../../domain/records.js";
import { firstChars } from "../../domain/text.js";
import type { PageRange, ScheduleRecord } from "../../store/records.js";
import { findScheduleById, listLatestRuns, listScheduleNames, listScheduleRecords } from "../../store/schedules.js";
import type { Control } from "../control.js";
import { oldestFirst, type PageRequest } from "../paging.js";
import type { Timers } from "./timer.js";

export interface Scheduling extends Control {
  timers: Timers;
}

/** By name, by id, or by a unique prefix of the id. */
export async function findSchedule({ store }: Control, { orgId }: Actor, typed: string): Promise<ScheduleRecord> {
  const word = typed.trim().toLowerCase();
  const all = await listScheduleNames(store, orgId);
  const [match, another] = all.filter(({ id, name }) => name === word || (/^sch_./.test(word) && id.startsWith(word)));
  const quoted = JSON.stringify(firstChars(typed, 80));
  if (another) throw new HoldfastError("ambiguous_id", `More than one schedule starts with ${quoted}; give its name.`);
  const found = match && (await findScheduleById(store, orgId, match.id));
  if (found) return found;
  throw new HoldfastError("not_found", `There is no schedule ${quoted}; \`holdfast schedule list\` shows them.`);
}

export async function readSchedule(parts: Scheduling, actor: Actor, typed: string): Promise<Schedule> {
  return scheduleOf(parts, await findSchedule(parts, actor, typed));
}

export async function listSchedules(parts: Scheduling, actor: Actor, request: PageRequest): Promise<Page<Schedule>> {
  const schedules = (range: PageRange) => listScheduleRecords(parts.store, actor.orgId, range);
  const page = await oldestFirst(schedules, request, (schedule) => scheduleOf(parts, schedule));
  return { ...page, items: await Promise.all(page.items) };
}

async function scheduleOf({ store, timers }: Scheduling, schedule: ScheduleRecord): Promise<Schedule> {
  const { id, name, cron, overlap, title, lastDueAt, lastOutcome, error } = schedule;
  const paused = schedule.pausedAt !== null;
  const runs = await listLatestRuns(store, id, LIMITS.schedules.shownRuns);
  return {
    ...{ id, name, cron, time_zone: schedule.timeZone, overlap, paused, title },
    created_by: schedule.submitter.name,
    created_at: schedule.createdAt,
    next_runs: paused ? [] : await timers.nextTimes(id).catch(() => []),
    last_due: lastOutcome && { at: lastDueAt, outcome: lastOutcome, error },
    runs: runs.map(({ executionId, dueAt, phase }) => ({ execution_id: executionId, due_at: dueAt, phase })),
  };
}
