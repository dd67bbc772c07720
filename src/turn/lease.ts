import { setTimeout as sleep } from "node:timers/promises";
import type { EngineEvent } from "../api/events.js";
import { awaitsPerson, type Ending, type ExecutionRecord, exhaustedEnding, forcedEnding } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { SessionRecord } from "../domain/records.js";
import { addMs, msBetween } from "../domain/time.js";
import { findCurrentExecution, findDefinition, listTurnStatuses, type TurnStatus } from "../store/executions.js";
import {
  type DeferredWrite,
  type FencedWrite,
  type Lease,
  type LockedExecution,
  leaseLost,
  takeLease,
  toExecutionRef,
  writeExecution,
} from "../store/locked-execution.js";
import { enterPhase } from "../store/phases.js";
import type { Store } from "../store/store.js";
import { noteFact } from "../telemetry/observer.js";
import { type LeasedTurn, MustEnd, type WorkerServices } from "./context.js";
import { takeSession } from "./session-move.js";

export interface Begun {
  lease: Lease;
  session: SessionRecord;
  execution: ExecutionRecord;
  /** Set when the attempt has nothing to do but end the execution. */
  ending: Ending | undefined;
}

/**
 * Takes the lease, if the store says that the execution has somewhere to go. An activity that was repeated, came
 * early or was started by a stranger therefore gains nothing.
 */
export function begin(
  services: WorkerServices,
  target: ExecutionRecord,
  { onlyToEnd, harnessIsGone }: { onlyToEnd: boolean; harnessIsGone: boolean },
): Promise<Begun | undefined> {
  const { store } = services;
  return writeExecution(store, toExecutionRef(target), async (locked) => {
    const { session, execution } = locked;
    if ((await findCurrentExecution(locked, session.id))?.id !== execution.id) return undefined;
    const ending = forcedEnding(execution, locked.now) ?? exhaustedEnding(execution);
    if (!ending && (onlyToEnd || awaitsPerson(execution))) return undefined;

    if (store.shared) await takeSession(locked, services, { onlyToEnd: ending !== undefined || harnessIsGone });
    if (!ending) await markUnderWay(locked);
    locked.update({ turnOpen: true, movedAt: locked.now });
    return { lease: takeLease(locked), session, execution, ending };
  });
}

async function markUnderWay(locked: LockedExecution): Promise<void> {
  const { id, startedAt, turnOpen, stalledTurns, error, movedAt } = locked.execution;
  if (startedAt === null) {
    const seconds = (await findDefinition(locked, id))?.limits?.max_wall_seconds;
    locked.update({ startedAt: locked.now, deadlineAt: seconds ? addMs(locked.now, seconds * 1000) : null });
  }
  locked.update({ stalledTurns: stalledTurns + 1 });
  // Anyone may have changed the workspace meanwhile, so the rest of a batch is checked against its seal again.
  if (turnOpen && msBetween(movedAt, locked.now) > LIMITS.approvals.unattendedMs) locked.update({ sealSpentBy: null });
  enterPhase(locked, "IN_PROGRESS");
  if (!turnOpen || error) return;
  locked.emit({ type: "turn.recovered" });
  noteFact({ kind: "recovery" });
}

/** How long a deferred write may wait: one that a person watches arrive, and any other. */
const WATCHED_WAIT_MS = 25;
const LONGEST_WAIT_MS = 1000;

/** How an attempt writes. Everything reaches the store in the order in which it was given. */
export interface Writer {
  write: FencedWrite;
  defer: DeferredWrite;
  /** Defers an event, and joins the pieces of one text. */
  emit(event: EngineEvent): void;
}

/** A step costs two transactions, not six, because what can wait a moment rides with the next write. */
export function createWriter(fenced: FencedWrite, onError: (error: unknown) => void): Writer {
  const deferred: { work: Parameters<DeferredWrite>[0]; event?: EngineEvent }[] = [];
  const timers = new Map<number, NodeJS.Timeout>();
  let hasGap = false;

  const write: FencedWrite = (work, options) => {
    let riders: typeof deferred = [];
    return fenced(async (locked) => {
      for (const timer of timers.values()) clearTimeout(timer);
      timers.clear();
      riders = hasGap ? [] : deferred.splice(0);
      for (const rider of riders) await rider.work(locked);
      try {
        return await work(locked);
      } catch (error) {
        // They are rolled back too, through no fault of theirs.
        deferred.unshift(...riders.splice(0));
        throw error;
      }
    }, options).catch((error: unknown) => {
      // These may or may not be stored. None may follow them, so that the next attempt goes on from what is.
      hasGap ||= riders.length > 0;
      throw error;
    });
  };

  function add(rider: (typeof deferred)[number], waitMs: number): void {
    deferred.push(rider);
    const flush = () => write(() => {}, { synced: false }).catch(onError);
    if (!timers.has(waitMs)) timers.set(waitMs, setTimeout(flush, waitMs).unref());
  }

  return {
    write,
    defer: (work, { isWatched = false } = {}) => add({ work }, isWatched ? WATCHED_WAIT_MS : LONGEST_WAIT_MS),
    emit(given) {
      const last = deferred.at(-1)?.event;
      if (last?.type === "text.delta" && given.type === "text.delta" && last.message_id === given.message_id) {
        last.text += given.text;
        return;
      }
      const event = { ...given };
      add({ event, work: (locked) => locked.emit(event) }, WATCHED_WAIT_MS);
    },
  };
}

const POLL_MS = 150;
const SIGN_OF_LIFE_MS = 5000;

function readStandings(store: Store, attempts: readonly LeasedTurn[]): Promise<TurnStatus[]> {
  return listTurnStatuses(
    store,
    attempts.map(({ execution }) => execution.id),
  );
}

function ownStanding({ lease }: LeasedTurn, standings: readonly TurnStatus[]): TurnStatus {
  const standing = standings.find(({ id }) => id === lease.executionId);
  if (standing?.lease !== lease.number) throw leaseLost(lease);
  return standing;
}

/** Rejects if the attempt has lost its lease. */
export const standingOf = async (attempt: LeasedTurn): Promise<TurnStatus> =>
  ownStanding(attempt, await readStandings(attempt.store, [attempt]));

const watchedIn = new WeakMap<Store, Set<LeasedTurn>>();

/**
 * Stops the attempt at a cancel, a deadline or a higher lease. It asks the store and not Temporal, so it works the
 * same under a user's own workflow. One query serves all of a worker's attempts.
 */
export function watch(attempt: LeasedTurn): void {
  const { store, signal } = attempt;
  const polled = watchedIn.get(store);
  const attempts = (polled ?? new Set()).add(attempt);
  signal.addEventListener("abort", () => attempts.delete(attempt));
  if (!polled) void poll(store, attempts);
}

async function poll(store: Store, attempts: Set<LeasedTurn>): Promise<void> {
  watchedIn.set(store, attempts);
  for (await sleep(POLL_MS); attempts.size > 0; await sleep(POLL_MS)) {
    const asked = [...attempts];
    const standings = readStandings(store, asked);
    await Promise.all(asked.map((attempt) => standings.then((all) => check(attempt, all)).catch(attempt.stop)));
  }
  watchedIn.delete(store);
}

function check(attempt: LeasedTurn, standings: readonly TurnStatus[]): void {
  const standing = ownStanding(attempt, standings);
  const now = attempt.store.now();
  const ending = forcedEnding(standing, now);
  if (ending) throw new MustEnd(ending);
  if (attempt.signal.aborted || msBetween(standing.movedAt, now) <= SIGN_OF_LIFE_MS) return;
  attempt.defer((locked) => locked.update({ movedAt: locked.now }));
}
