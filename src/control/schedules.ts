import type { Page } from "../api/common.js";
import type { Schedule, ScheduleRequest } from "../api/schedules.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor } from "../domain/records.js";
import { firstChars } from "../domain/text.js";
import { recordAudit } from "../store/audit.js";
import type { PageRange, ScheduleRecord } from "../store/records.js";
import {
  findScheduleById,
  findScheduleTiming,
  insertSchedule,
  listAllScheduleIds,
  listLatestRuns,
  listScheduleNames,
  listScheduleRecords,
  markScheduleDue,
  removeSchedule,
  updateSchedule,
} from "../store/schedules.js";
import type { Store, Transaction } from "../store/store.js";
import { checkOwnWork, checkRequest } from "./access.js";
import type { Caller, Control } from "./control.js";
import { oldestFirst, type PageRequest } from "./paging.js";
import { checkSubmission, toTitle } from "./submit.js";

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
  return toSchedule(parts, await findSchedule(parts, actor, typed));
}

export async function listSchedules(parts: Scheduling, actor: Actor, request: PageRequest): Promise<Page<Schedule>> {
  const schedules = (range: PageRange) => listScheduleRecords(parts.store, actor.orgId, range);
  const page = await oldestFirst(schedules, request, (schedule) => toSchedule(parts, schedule));
  return { ...page, items: await Promise.all(page.items) };
}

async function toSchedule({ store, timers }: Scheduling, schedule: ScheduleRecord): Promise<Schedule> {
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

type Named = Pick<ScheduleRecord, "id" | "name">;

const audit = (tx: Transaction, { orgId, name: actorName }: Caller, verb: string, { id, name }: Named) =>
  recordAudit(tx, { orgId, actorName, action: `${verb}_schedule`, detail: { id, name } });

const erased = (now: string) => ({ deletedAt: now, dueAt: null, payload: null, sealedEnvironment: null });

/** The request is checked now as a submission would be, and again for each run. */
export async function createSchedule(parts: Scheduling, caller: Caller, asked: ScheduleRequest): Promise<Schedule> {
  const { store, timers } = parts;
  const { name, cron, time_zone = "UTC", overlap = "skip" } = asked;
  checkRequest(caller, asked.request);
  const { input, environment, choice } = await checkSubmission(parts, caller, asked.request);
  // As it is stored, with its servers' tokens encrypted.
  const agent = typeof asked.request.agent === "object" ? choice.definition : asked.request.agent;
  const id = await store.write(async (tx) => {
    await checkRoom(tx, caller.orgId, name);
    const id = tx.newId("sch");
    const record: ScheduleRecord = {
      ...{ id, name, cron, overlap, orgId: caller.orgId },
      timeZone: new Intl.DateTimeFormat("en", { timeZone: time_zone }).resolvedOptions().timeZone,
      title: toTitle(input.message),
      submitter: { id: caller.id, name: caller.name },
      payload: { ...asked.request, agent, message: input.message, environment: undefined },
      sealedEnvironment: Object.keys(environment).length > 0 ? store.vault.encrypt(environment, id) : null,
      ...{ pausedAt: null, dueAt: null, lastDueAt: "", lastOutcome: null, error: null, deletedAt: null },
      createdAt: tx.now,
    };
    await insertSchedule(tx, record);
    await audit(tx, caller, "create", record);
    return id;
  });

  // Only Temporal can say whether it reads the expression.
  try {
    await syncTimer(store, timers, id);
    if ((await timers.nextTimes(id).catch(() => undefined))?.length === 0) {
      throw new HoldfastError("invalid_request", `"${cron}" names no time that is still to come; correct it.`);
    }
  } catch (error) {
    await remove(parts, caller, { id, name });
    throw error;
  }
  return readSchedule(parts, caller, id);
}

async function checkRoom(tx: Transaction, orgId: string, name: string): Promise<void> {
  const names = (await listScheduleNames(tx, orgId)).map((schedule) => schedule.name);
  if (names.includes(name)) {
    throw new HoldfastError("conflict", `A schedule is already named ${name}; delete it, or choose another name.`);
  }
  if (names.length >= LIMITS.schedules.perOrg) {
    throw new HoldfastError("conflict", `An org can have ${LIMITS.schedules.perOrg} schedules; delete one first.`);
  }
}

/** The store's word holds at once. If Temporal is away, it is told later. */
async function syncIfReachable({ store, timers }: Scheduling, id: string): Promise<void> {
  await syncTimer(store, timers, id).catch(() => {});
}

async function remove(parts: Scheduling, caller: Caller, schedule: Named): Promise<void> {
  await parts.store.write(async (tx) => {
    await updateSchedule(tx, schedule.id, erased(tx.now));
    await audit(tx, caller, "delete", schedule);
  });
  await syncIfReachable(parts, schedule.id);
}

/** Its runs stay, and those that are open go on. */
export async function deleteSchedule(parts: Scheduling, caller: Caller, typed: string): Promise<void> {
  const schedule = await findSchedule(parts, caller, typed);
  checkOwnWork(caller, [schedule.submitter], "admin");
  await remove(parts, caller, schedule);
}

export async function steerSchedule(
  parts: Scheduling,
  caller: Caller,
  typed: string,
  verb: "pause" | "resume" | "trigger",
): Promise<Schedule> {
  const { store } = parts;
  const schedule = await findSchedule(parts, caller, typed);
  const { id, name, pausedAt, dueAt } = schedule;
  // A run is submitted with its maker's rights, so starting one is like continuing their session.
  checkOwnWork(caller, [schedule.submitter], verb === "trigger" ? "admin" : "approver");
  if (verb === "trigger" && pausedAt !== null) {
    throw new HoldfastError("conflict", `The schedule ${name} is paused; resume it first.`);
  }
  await store.write(async (tx) => {
    if (verb === "resume") await updateSchedule(tx, id, { pausedAt: null });
    if (verb === "pause")
      await updateSchedule(tx, id, { pausedAt: tx.now, dueAt: null, ...(dueAt && { lastOutcome: "skipped" }) });
    await audit(tx, caller, verb, schedule);
  });
  await (verb === "trigger" ? markScheduleDue(store, id, store.now()) : syncIfReachable(parts, id));
  return readSchedule(parts, caller, id);
}

// The store says which schedules exist. Temporal keeps their time, and is told no more than an id and when to fire.

/** Each method is safe to repeat. */
export interface Timers {
  set(schedule: Pick<ScheduleRecord, "id" | "cron" | "timeZone">): Promise<void>;
  clear(id: string): Promise<void>;
  nextTimes(id: string): Promise<string[]>;
}

/** Makes Temporal agree with one schedule, as it stands after any change that raced with this. */
export async function syncTimer(store: Store, timers: Timers, id: string): Promise<void> {
  let isSet: boolean | undefined;
  for (;;) {
    const schedule = await findScheduleTiming(store, id);
    const isWanted = schedule?.pausedAt === null && schedule.deletedAt === null;
    if (isWanted !== isSet) {
      await (isWanted ? timers.set(schedule) : timers.clear(id));
      isSet = isWanted;
      continue;
    }
    if (schedule?.deletedAt) {
      await store.write((tx) => removeSchedule(tx, id));
    }
    return;
  }
}

/** Finishes what a crash cut short, and fills a Temporal server that is new. */
export async function syncTimers(store: Store, timers: Timers): Promise<void> {
  const failures: unknown[] = [];
  for (const id of await listAllScheduleIds(store)) {
    await syncTimer(store, timers, id).catch((error: unknown) => failures.push(error));
  }
  if (failures.length > 0) throw failures[0];
}
