// The store says which schedules exist. Temporal keeps their time, and is told no more than an id and when to fire.

import type { ScheduleRecord } from "../../store/records.js";
import { findScheduleTiming, listAllScheduleIds, removeSchedule } from "../../store/schedules.js";
import type { Store } from "../../store/store.js";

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
