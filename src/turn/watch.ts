import { setTimeout as sleep } from "node:timers/promises";
import { forcedEnding } from "../domain/next-step.js";
import type { ExecutionRecord } from "../domain/records.js";
import { msBetween } from "../domain/time.js";
import { leaseLost } from "../store/lease.js";
import { type Attempt, MustEnd } from "./attempt.js";

const POLL_MS = 150;
const SIGN_OF_LIFE_MS = 5000;

type Standing = Pick<ExecutionRecord, "requested" | "deadlineAt" | "movedAt">;

/** What others may have changed under the attempt. Rejects if it has lost its lease. */
export async function standingOf({ store, lease }: Attempt): Promise<Standing> {
  const standing = await store.db
    .selectFrom("executions")
    .innerJoin("sessions", "sessions.id", "executions.sessionId")
    .select(["lease", "requested", "deadlineAt", "movedAt"])
    .where("executions.id", "=", lease.executionId)
    .executeTakeFirst();
  if (standing?.lease !== lease.number) throw leaseLost(lease);
  return standing;
}

/**
 * Stops the attempt at a cancel, a deadline or a higher lease. It asks the store and not Temporal, so it works the
 * same under a user's own workflow. Resolves once the attempt has been stopped, by whoever.
 */
export async function watch(attempt: Attempt): Promise<void> {
  const { store, signal, stop, write } = attempt;
  try {
    for (;;) {
      await sleep(POLL_MS, undefined, { signal });
      const state = await standingOf(attempt);
      const now = store.now();
      const ending = forcedEnding(state, now);
      if (ending) throw new MustEnd(ending);
      if (msBetween(state.movedAt, now) > SIGN_OF_LIFE_MS) {
        await write((locked) => locked.update({ movedAt: locked.now }), { synced: false });
      }
    }
  } catch (error) {
    stop(error);
  }
}
