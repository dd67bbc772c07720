import type { Schedule, ScheduleRequest } from "../../api/operations.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { recordAudit } from "../../store/audit.js";
import type { ScheduleRecord } from "../../store/records.js";
import { insertSchedule, listScheduleNames, markScheduleDue, updateSchedule } from "../../store/schedules.js";
import type { Transaction } from "../../store/store.js";
import { checkOwnWork, checkRequest } from "../access.js";
import type { Caller } from "../control.js";
import { checkSubmission } from "../submission.js";
import { titleOf } from "../submit.js";
import { findSchedule, readSchedule, type Scheduling } from "./read.js";
import { syncTimer } from "./timer.js";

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
      title: titleOf(input.message),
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
