import type { Fleet, LeftoverRecord, WorkerRecord } from "../domain/fleet.js";
import { LIMITS } from "../domain/limits.js";
import { addMs } from "../domain/time.js";
import { hasBackground } from "./background.js";
import { insertRow, rows } from "./database/rows.js";
import { executionsWithSessions } from "./executions.js";
import type { Reader, Store, Transaction } from "./store.js";

/** Every worker of the last seven days, oldest first. */
export const listWorkers = (reader: Reader) => rows(reader, "workers").list("startedAt", "id");

/** The workers of one task queue, without their manifests, which are large. */
export async function loadFleet(
  reader: Reader,
  { taskQueue, hostTimeoutMs }: { taskQueue: string; hostTimeoutMs: number },
  now: string,
): Promise<Fleet> {
  const times = ["inTouchSince", "lastSeenAt", "drainingSince", "stoppedAt"] as const;
  const workers = await rows(reader, "workers", { taskQueue }).pick(
    "hostId",
    "hostname",
    "harnesses",
    "error",
    ...times,
  );
  return { workers, now, hostTimeoutMs };
}

/** How many turns each host has begun and not suspended or ended. */
export async function countOpenTurnsByHost(reader: Reader): Promise<Map<string | null, number>> {
  const all = executionsWithSessions(reader).select(["executions.id", "hostId", "phase", "turnOpen", "background"]);
  const counts = new Map<string | null, number>();
  // Each part has an index of its own.
  const executions = await all.where("turnOpen", "=", true).union(all.where(hasBackground)).execute();
  for (const { hostId, phase, turnOpen, background } of executions) {
    // A background command counts as a turn, and so does the one that its end makes due.
    if (turnOpen || phase === "IN_PROGRESS" || background.some(({ end }) => !end))
      counts.set(hostId, (counts.get(hostId) ?? 0) + 1);
  }
  return counts;
}

/** How many turns have shown a sign of life since `time`. */
export async function countLiveTurns(reader: Reader, time: string): Promise<number> {
  const turns = rows(reader, "executions", { turnOpen: true, movedAt: [">", time] }).query();
  return (await turns.select(reader.db.fn.countAll<number>().as("count")).executeTakeFirstOrThrow()).count;
}

/** The slots of the smallest worker that has been seen since `time`. With fewer turns running, none is full. */
export async function findFewestSlots(reader: Reader, time: string): Promise<number | undefined> {
  const workers = rows(reader, "workers", { stoppedAt: null, lastSeenAt: [">", time] }).query();
  return (await workers.select(({ fn }) => fn.min("slots").as("slots")).executeTakeFirstOrThrow()).slots ?? undefined;
}

/** Records a sign of life, and answers whether the worker has been asked to drain. */
export function reportWorker(
  store: Store,
  worker: Omit<WorkerRecord, "lastSeenAt" | "inTouchSince" | "drainingSince" | "stoppedAt" | "error">,
  { maxGapMs, error = null }: { maxGapMs: number; error?: WorkerRecord["error"] },
): Promise<boolean> {
  return store.write(
    async (tx) => {
      const own = rows(tx, "workers", { id: worker.id });
      const [known] = await own.pick("lastSeenAt", "drainingSince");
      const times = { lastSeenAt: tx.now, inTouchSince: tx.now, error };
      if (known) {
        await own.update(known.lastSeenAt < addMs(tx.now, -maxGapMs) ? times : { lastSeenAt: tx.now, error });
        return known.drainingSince !== null;
      }
      await rows(tx, "workers", { lastSeenAt: ["<", addMs(tx.now, -LIMITS.fleet.workerRecordMs)] }).delete();
      await insertRow(tx, "workers", { ...worker, ...times, drainingSince: null, stoppedAt: null });
      return false;
    },
    { synced: false, scope: worker.id },
  );
}

/** `forGood` says that nobody need wait for its host to come back. */
export function reportStop(store: Store, id: string, { forGood }: { forGood: boolean }): Promise<void> {
  const stopped = (now: string) => ({ stoppedAt: now, lastSeenAt: now, ...(forGood && { drainingSince: now }) });
  return store.write((tx) => rows(tx, "workers", { id }).update(stopped(tx.now)), { synced: false, scope: id });
}

/** Marks the host's workers so far. One that starts later is not draining. False if the host has had none. */
export const requestDrain = (store: Store, hostId: string) =>
  store.write((tx) => rows(tx, "workers", { hostId }).tryUpdate({ drainingSince: tx.now }));

/** What a host has still to clear of one session, or of all, that went on without it. */
export const listLeftovers = (reader: Reader, { hostId, sessionId }: { hostId: string; sessionId?: string }) =>
  rows(reader, "leftovers", { hostId, ...(sessionId && { sessionId }) }).list();

export const insertLeftover = (tx: Transaction, leftover: LeftoverRecord) => insertRow(tx, "leftovers", leftover);

export const removeLeftover = (tx: Transaction, id: string) => rows(tx, "leftovers", { id }).delete();
