import { setTimeout as sleep } from "node:timers/promises";
import { forcedEnding } from "../domain/execution.js";
import { msBetween } from "../domain/time.js";
import { listTurnStatuses, type TurnStatus } from "../store/executions.js";
import { leaseLost } from "../store/locked-execution.js";
import type { Store } from "../store/store.js";
import { type Attempt, MustEnd } from "./attempt.js";

const POLL_MS = 150;
const SIGN_OF_LIFE_MS = 5000;

function readStandings(store: Store, attempts: readonly Attempt[]): Promise<TurnStatus[]> {
  return listTurnStatuses(
    store,
    attempts.map(({ execution }) => execution.id),
  );
}

function ownStanding({ lease }: Attempt, standings: readonly TurnStatus[]): TurnStatus {
  const standing = standings.find(({ id }) => id === lease.executionId);
  if (standing?.lease !== lease.number) throw leaseLost(lease);
  return standing;
}

/** Rejects if the attempt has lost its lease. */
export const standingOf = async (attempt: Attempt): Promise<TurnStatus> =>
  ownStanding(attempt, await readStandings(attempt.store, [attempt]));

const watchedIn = new WeakMap<Store, Set<Attempt>>();

/**
 * Stops the attempt at a cancel, a deadline or a higher lease. It asks the store and not Temporal, so it works the
 * same under a user's own workflow. One query serves all of a worker's attempts.
 */
export function watch(attempt: Attempt): void {
  const { store, signal } = attempt;
  const polled = watchedIn.get(store);
  const attempts = (polled ?? new Set()).add(attempt);
  signal.addEventListener("abort", () => attempts.delete(attempt));
  if (!polled) void poll(store, attempts);
}

async function poll(store: Store, attempts: Set<Attempt>): Promise<void> {
  watchedIn.set(store, attempts);
  for (await sleep(POLL_MS); attempts.size > 0; await sleep(POLL_MS)) {
    const asked = [...attempts];
    const standings = readStandings(store, asked);
    await Promise.all(asked.map((attempt) => standings.then((all) => check(attempt, all)).catch(attempt.stop)));
  }
  watchedIn.delete(store);
}

function check(attempt: Attempt, standings: readonly TurnStatus[]): void {
  const standing = ownStanding(attempt, standings);
  const now = attempt.store.now();
  const ending = forcedEnding(standing, now);
  if (ending) throw new MustEnd(ending);
  if (attempt.signal.aborted || msBetween(standing.movedAt, now) <= SIGN_OF_LIFE_MS) return;
  attempt.defer((locked) => locked.update({ movedAt: locked.now }));
}
