import type { Fleet, LeftoverRecord, WorkerRecord } from "../domain/fleet.js";
import { LIMITS } from "../domain/limits.js";
import { addMs } from "../domain/time.js";
import { toRow } from "./database/rows.js";
import type { Reader, Store, Transaction } from "./store.js";

/** Every worker of the last seven days, oldest first. */
export function listWorkers({ db }: Reader): Promise<WorkerRecord[]> {
  return db.selectFrom("workers").selectAll().orderBy("startedAt").orderBy("id").execute();
}

/** The workers of one task queue, without their manifests, which are large. */
export async function loadFleet(
  { db }: Reader,
  { taskQueue, hostTimeoutMs }: { taskQueue: string; hostTimeoutMs: number },
  now: string,
): Promise<Fleet> {
  const workers = await db
    .selectFrom("workers")
    .select(["hostId", "hostname", "harnesses", "inTouchSince", "lastSeenAt", "drainingSince", "stoppedAt"])
    .where("taskQueue", "=", taskQueue)
    .execute();
  return { workers, now, hostTimeoutMs };
}

/** How many turns each host has begun and not suspended or ended. */
export async function countOpenTurnsByHost({ db }: Reader): Promise<Map<string | null, number>> {
  const counts = await db
    .selectFrom("executions")
    .innerJoin("sessions", "sessions.id", "executions.sessionId")
    .select((row) => ["hostId", row.fn.countAll<number>().as("count")])
    .where("turnOpen", "=", true)
    .groupBy("hostId")
    .execute();
  return new Map(counts.map(({ hostId, count }) => [hostId, count]));
}

/** Records a sign of life, and answers whether the worker has been asked to drain. */
export function reportWorker(
  store: Store,
  worker: Omit<WorkerRecord, "lastSeenAt" | "inTouchSince" | "drainingSince" | "stoppedAt">,
  { maxGapMs }: { maxGapMs: number },
): Promise<boolean> {
  return store.write(
    async ({ db, now }) => {
      const own = db.selectFrom("workers").select(["lastSeenAt", "drainingSince"]).where("id", "=", worker.id);
      const known = await own.executeTakeFirst();
      const times = { lastSeenAt: now, inTouchSince: now };
      if (known) {
        const changes = known.lastSeenAt < addMs(now, -maxGapMs) ? times : { lastSeenAt: now };
        await db.updateTable("workers").set(changes).where("id", "=", worker.id).execute();
        return known.drainingSince !== null;
      }
      await db.deleteFrom("workers").where("lastSeenAt", "<", addMs(now, -LIMITS.fleet.workerRecordMs)).execute();
      await db
        .insertInto("workers")
        .values(toRow({ ...worker, ...times, drainingSince: null, stoppedAt: null }))
        .execute();
      return false;
    },
    { synced: false, scope: worker.id },
  );
}

/** `forGood` says that nobody need wait for its host to come back. */
export async function reportStop(store: Store, id: string, { forGood }: { forGood: boolean }): Promise<void> {
  await store.write(
    ({ db, now }) =>
      db
        .updateTable("workers")
        .set({ stoppedAt: now, lastSeenAt: now, ...(forGood && { drainingSince: now }) })
        .where("id", "=", id)
        .execute(),
    { synced: false, scope: id },
  );
}

/** Marks the host's workers so far. One that starts later is not draining. False if the host has had none. */
export async function requestDrain(store: Store, hostId: string): Promise<boolean> {
  const { numUpdatedRows } = await store.write(({ db, now }) =>
    db.updateTable("workers").set({ drainingSince: now }).where("hostId", "=", hostId).executeTakeFirstOrThrow(),
  );
  return numUpdatedRows > 0n;
}

/** What a host has still to clear of one session, or of all, that went on without it. */
export function listLeftovers(
  { db }: Reader,
  scope: { hostId: string; sessionId?: string },
): Promise<LeftoverRecord[]> {
  return db
    .selectFrom("leftovers")
    .selectAll()
    .where((row) => row.and(scope))
    .execute();
}

export async function insertLeftover({ db }: Transaction, leftover: LeftoverRecord): Promise<void> {
  await db.insertInto("leftovers").values(toRow(leftover)).execute();
}

export async function removeLeftover({ db }: Transaction, id: string): Promise<void> {
  await db.deleteFrom("leftovers").where("id", "=", id).execute();
}
