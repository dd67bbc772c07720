// The store says which schedules exist. Temporal keeps their time, and is told no more than an id and when to fire.
import { isTimeZone, type Schedule, type ScheduleRequest } from "../api/schedules.js";
import { splitTimeZone } from "../domain/cron.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor } from "../domain/records.js";
import { firstChars } from "../domain/text.js";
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
import { parseAgentDefinition } from "./agent-file.js";
import { audit, type Caller, type Control, operation } from "./control.js";
import { encryptValues } from "./instances.js";
import { type PageRequest, pageByCreation } from "./paging.js";
import { checkSubmission, toTitle } from "./submit.js";

/** Each method is safe to repeat. */
export interface Timers {
  set(schedule: Pick<ScheduleRecord, "id" | "cron" | "dialect" | "timeZone">): Promise<void>;
  clear(id: string): Promise<void>;
  nextTimes(id: string): Promise<string[]>;
}

export interface Scheduling extends Control {
  timers: Timers;
}

type Verb = "pause" | "resume" | "trigger";

/** The request is checked now as a submission would be, and again for each run. */
export const createSchedule = operation("submitter", async (control: Scheduling, caller, request: ScheduleRequest) => {
  const { store, timers } = control;
  const { name, overlap = "skip", request: task } = request;
  const { cron, timeZone } = readTiming(request);
  if (typeof task.agent === "object") await parseAgentDefinition(task.agent);
  checkRequest(caller, task);
  const { input, environment, choice } = await checkSubmission(control, caller, task);
  // As it is stored, with its servers' tokens encrypted. An instance goes by its id, since another may take its name.
  const instanceId = choice.instance?.name ? choice.instance.id : undefined;
  const agent = typeof task.agent === "object" ? choice.definition : (instanceId ?? task.agent);
  const id = await store.write(async (tx) => {
    await checkRoom(tx, caller.orgId, name);
    const id = tx.newId("sch");
    const record: ScheduleRecord = {
      ...{ id, name, cron, timeZone, overlap, orgId: caller.orgId },
      dialect: "cron",
      title: toTitle(input.message),
      submitter: { id: caller.id, name: caller.name },
      payload: { ...task, agent, message: input.message, environment: undefined },
      sealedEnvironment: encryptValues(store.vault, environment, id),
      ...{ pausedAt: null, dueAt: null, lastDueAt: "", lastOutcome: null, error: null, deletedAt: null },
      createdAt: tx.now,
    };
    await insertSchedule(tx, record);
    await audit(tx, caller, "create_schedule", { id, name });
    return id;
  });

  // Only Temporal can say whether it reads the expression.
  try {
    await syncTimer(store, timers, id);
    if ((await timers.nextTimes(id).catch(() => undefined))?.length === 0) {
      throw new HoldfastError("invalid_request", `"${cron}" names no time that is still to come; correct it.`);
    }
  } catch (error) {
    await erase(control, caller, { id, name });
    throw error;
  }
  return readSchedule(control, caller, id);
});

function readTiming(request: ScheduleRequest): { cron: string; timeZone: string } {
  const { cron, timeZone: inline } = splitTimeZone(request.cron);
  const [timeZone = "UTC", other = timeZone] = [inline, request.time_zone].flatMap((zone) => {
    if (zone === undefined) return [];
    if (isTimeZone(zone)) return new Intl.DateTimeFormat("en", { timeZone: zone }).resolvedOptions().timeZone;
    throw new HoldfastError("invalid_request", `"${zone}" is not a time zone; use a name such as Europe/Paris.`);
  });
  if (other !== timeZone)
    throw new HoldfastError(
      "invalid_request",
      `The expression is in ${timeZone}, and the time zone is ${other}; give one.`,
    );
  if (/^@reboot/i.test(cron))
    throw new HoldfastError(
      "invalid_request",
      "A schedule needs times, and @reboot names none; give an expression such as @daily.",
    );
  // Many libraries take the first of six fields for seconds. Temporal takes the last for years.
  if (/^[^@ ]+(?: \S+){4} (?!\d{4})\S+$/.test(cron))
    throw new HoldfastError(
      "invalid_request",
      `"${cron}" has six fields; give five: minute, hour, day of the month, month and day of the week.`,
    );
  return { cron, timeZone };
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

export const readSchedule = operation("viewer", async (control: Scheduling, caller, id: string) =>
  toSchedule(control, await findSchedule(control, caller, id)),
);

export const listSchedules = operation("viewer", (control: Scheduling, caller, page: PageRequest) => {
  const list = (range: PageRange) => listScheduleRecords(control.store, caller.orgId, range);
  return pageByCreation(page, list, (schedule) => toSchedule(control, schedule));
});

export const steerSchedule = operation("submitter", async (control: Scheduling, caller, typed: string, verb: Verb) => {
  const { store } = control;
  const schedule = await findSchedule(control, caller, typed);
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
    await audit(tx, caller, `${verb}_schedule`, { id, name });
  });
  await (verb === "trigger" ? markScheduleDue(store, id, store.now()) : syncIfReachable(control, id));
  return readSchedule(control, caller, id);
});

/** Its runs stay, and those that are open go on. */
export const deleteSchedule = operation("submitter", async (control: Scheduling, caller, typed: string) => {
  const schedule = await findSchedule(control, caller, typed);
  checkOwnWork(caller, [schedule.submitter], "admin");
  await erase(control, caller, schedule);
});

async function erase(control: Scheduling, caller: Caller, { id, name }: { id: string; name: string }): Promise<void> {
  await control.store.write(async (tx) => {
    await updateSchedule(tx, id, { deletedAt: tx.now, dueAt: null, payload: null, sealedEnvironment: null });
    await audit(tx, caller, "delete_schedule", { id, name });
  });
  await syncIfReachable(control, id);
}

/** By name, by id, or by a unique prefix of the id. */
async function findSchedule({ store }: Control, { orgId }: Actor, typed: string): Promise<ScheduleRecord> {
  const word = typed.trim().toLowerCase();
  const all = await listScheduleNames(store, orgId);
  const [match, another] = all.filter(({ id, name }) => name === word || (/^sch_./.test(word) && id.startsWith(word)));
  const quoted = JSON.stringify(firstChars(typed, 80));
  if (another) throw new HoldfastError("ambiguous_id", `More than one schedule starts with ${quoted}; give its name.`);
  const found = match && (await findScheduleById(store, orgId, match.id));
  if (found) return found;
  throw new HoldfastError("not_found", `There is no schedule ${quoted}; \`holdfast schedule list\` shows them.`);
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

/** Finishes what a crash cut short, and fills a Temporal server that is new. */
export async function syncTimers(store: Store, timers: Timers): Promise<void> {
  const failures: unknown[] = [];
  for (const id of await listAllScheduleIds(store)) {
    await syncTimer(store, timers, id).catch((error: unknown) => failures.push(error));
  }
  if (failures.length > 0) throw failures[0];
}

/** The store's word holds at once. If Temporal is away, it is told later. */
async function syncIfReachable({ store, timers }: Scheduling, id: string): Promise<void> {
  await syncTimer(store, timers, id).catch(() => {});
}

/** Makes Temporal agree with one schedule, as it stands after any change that raced with this. */
async function syncTimer(store: Store, timers: Timers, id: string): Promise<void> {
  let isSet: boolean | undefined;
  for (;;) {
    const schedule = await findScheduleTiming(store, id);
    const isWanted = schedule?.pausedAt === null && schedule.deletedAt === null;
    if (isWanted !== isSet) {
      await (isWanted ? timers.set(schedule) : timers.clear(id));
      isSet = isWanted;
      continue;
    }
    if (schedule?.deletedAt) await store.write((tx) => removeSchedule(tx, id));
    return;
  }
}
