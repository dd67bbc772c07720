// A turn's lease: taking it, writing under it, and noticing that it is lost.
import { setTimeout as sleep } from "node:timers/promises";
import type { EngineEvent } from "../api/events.js";
import { awaitsPerson, type Ending, exhaustedEnding, forcedEnding, waitsBesideCommand } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import { addMs, msBetween } from "../domain/time.js";
import { findCurrentExecution, findDefinition, listTurnStatuses, type TurnStatus } from "../store/executions.js";
import {
  type DeferredWrite,
  type ExecutionRef,
  type FencedWrite,
  fencedWrites,
  type LockedExecution,
  leaseLost,
  takeLease,
  writeExecution,
} from "../store/locked-execution.js";
import { enterPhase } from "../store/phases.js";
import { continueLastSpan } from "../store/review.js";
import type { Store } from "../store/store.js";
import { noteFact } from "../telemetry/observer.js";
import { type LeasedTurn, MustEnd, type WorkerServices } from "./context.js";
import { takeSession } from "./session-move.js";

/** How long a deferred write may wait: one that a person watches arrive, and any other. */
const WATCHED_WAIT_MS = 25;
const LONGEST_WAIT_MS = 1000;
const POLL_MS = 150;
const SIGN_OF_LIFE_MS = 5000;

/**
 * Takes the lease, if the store says that the execution has somewhere to go. An activity that was repeated, came
 * early or was started by a stranger therefore gains nothing. With an `ending`, the turn may only end the execution.
 */
export function beginTurn(
  services: WorkerServices,
  ref: ExecutionRef,
  engine: { isGone?: boolean } | undefined,
): Promise<{ turn: LeasedTurn; ending: Ending | undefined } | undefined> {
  const { store } = services;
  return writeExecution(store, ref, async (locked) => {
    const { session, execution } = locked;
    if ((await findCurrentExecution(locked, session.id))?.id !== execution.id) return undefined;
    const ending = forcedEnding(execution, locked.now) ?? exhaustedEnding(execution);
    if (!ending && (!engine || awaitsPerson(execution))) return undefined;

    if (store.shared) await takeSession(locked, services, { onlyToEnd: Boolean(ending || engine?.isGone) });
    if (!ending) await markInProgress(locked);
    locked.update({ turnOpen: true, movedAt: locked.now });
    // A span goes by its lease, so one is set aside for what the commands changed before this turn.
    if (execution.background.length > 0) takeLease(locked);
    const lease = takeLease(locked);
    // The execution has kept its directory, so what changed there meanwhile is its command's work.
    if (waitsBesideCommand(execution)) await continueLastSpan(locked);

    const controller = new AbortController();
    const stop = (reason: unknown): void => controller.abort(reason);
    const writer = createWriter(fencedWrites(store, lease), stop);
    const ids = { session_id: session.id, execution_id: execution.id, turn_seq: execution.turnSeq };
    const log = services.log.child({ ...ids, lease: lease.number });
    const interrupted = { runs: execution.interrupted };
    const turn = {
      ...services,
      ...writer,
      lease,
      session,
      execution,
      interrupted,
      signal: controller.signal,
      stop,
      log,
    };
    return { turn, ending };
  });
}

async function markInProgress(locked: LockedExecution): Promise<void> {
  const { id, startedAt, turnOpen, stalledTurns, error, movedAt } = locked.execution;
  if (startedAt === null) {
    const seconds = (await findDefinition(locked, id))?.limits?.max_wall_seconds;
    locked.update({ startedAt: locked.now, deadlineAt: seconds ? addMs(locked.now, seconds * 1000) : null });
  }
  locked.update({ stalledTurns: stalledTurns + 1 });
  if (locked.execution.wait?.reason === "host") locked.update({ wait: null });
  // Anyone may have changed the workspace meanwhile, so the rest of a batch is checked against its seal again.
  if (turnOpen && msBetween(movedAt, locked.now) > LIMITS.approvals.unattendedMs) locked.update({ sealSpentBy: null });
  enterPhase(locked, "IN_PROGRESS");
  if (!turnOpen || error) return;
  locked.emit({ type: "turn.recovered" });
  noteFact({ kind: "recovery" });
}

/** A step costs two transactions, not six, because what can wait a moment is stored with the next write. */
export function createWriter(
  fenced: FencedWrite,
  onError: (error: unknown) => void,
): Pick<LeasedTurn, "write" | "defer" | "emit" | "flush"> {
  const deferred: { work: Parameters<DeferredWrite>[0]; event?: EngineEvent }[] = [];
  const timers = new Map<number, NodeJS.Timeout>();
  let hasGap = false;

  const write: FencedWrite = (work, options) => {
    let batch: typeof deferred = [];
    return fenced(async (locked) => {
      for (const timer of timers.values()) clearTimeout(timer);
      timers.clear();
      batch = hasGap ? [] : deferred.splice(0);
      for (const entry of batch) await entry.work(locked);
      try {
        return await work(locked);
      } catch (error) {
        // The deferred writes are rolled back too, so they wait for the next write.
        deferred.unshift(...batch.splice(0));
        throw error;
      }
    }, options).catch((error: unknown) => {
      // These may or may not be stored. None may follow them, so that the next attempt goes on from what is.
      hasGap ||= batch.length > 0;
      throw error;
    });
  };
  const flush = (): Promise<void> => write(() => {}, { synced: false });

  function add(entry: (typeof deferred)[number], waitMs: number): void {
    deferred.push(entry);
    if (!timers.has(waitMs)) timers.set(waitMs, setTimeout(() => flush().catch(onError), waitMs).unref());
  }

  return {
    write,
    flush,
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

const watchedTurns = new WeakMap<Store, Set<LeasedTurn>>();

/**
 * Stops the turn at a cancel, a deadline or a higher lease. It asks the store and not Temporal, so it works the
 * same under a user's own workflow. One query serves all of a worker's turns.
 */
export function watchTurn(turn: LeasedTurn): void {
  const polled = watchedTurns.get(turn.store);
  const turns = (polled ?? new Set()).add(turn);
  turn.signal.addEventListener("abort", () => turns.delete(turn));
  if (!polled) void poll(turn.store, turns);
}

async function poll(store: Store, turns: Set<LeasedTurn>): Promise<void> {
  watchedTurns.set(store, turns);
  for (await sleep(POLL_MS); turns.size > 0; await sleep(POLL_MS)) {
    const ids = [...turns].map(({ execution }) => execution.id);
    const statuses = listTurnStatuses(store, ids);
    await Promise.all([...turns].map((turn) => statuses.then((all) => checkStatus(turn, all)).catch(turn.stop)));
  }
  watchedTurns.delete(store);
}

function checkStatus(turn: LeasedTurn, statuses: readonly TurnStatus[]): void {
  const status = requireOwnStatus(turn, statuses);
  const now = turn.store.now();
  const ending = forcedEnding(status, now);
  if (ending) throw new MustEnd(ending);
  turn.interrupted.runs = status.interrupted;
  if (turn.signal.aborted || msBetween(status.movedAt, now) <= SIGN_OF_LIFE_MS) return;
  turn.defer((locked) => locked.update({ movedAt: locked.now }));
}

/** Whether a pause or a cancel is waiting. Rejects if the lease is lost. */
export async function isStopRequested(turn: LeasedTurn): Promise<boolean> {
  return Boolean(requireOwnStatus(turn, await listTurnStatuses(turn.store, [turn.execution.id])).requested);
}

function requireOwnStatus({ lease }: LeasedTurn, statuses: readonly TurnStatus[]): TurnStatus {
  const status = statuses.find(({ id }) => id === lease.executionId);
  if (status?.lease !== lease.number) throw leaseLost(lease);
  return status;
}
