import { errorMessage } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { loadLastEventIds } from "../../store/executions.js";
import type { Reader } from "../../store/store.js";

type Waking = "event" | "deleted" | "over";

export interface EventWatch {
  /** Resolves when the execution has an event after `afterId` or is deleted, or when the wait is over. */
  next(executionId: string, afterId: number, options: { waitMs: number; signal: AbortSignal }): Promise<Waking>;
}

interface Waiter {
  executionId: string;
  afterId: number;
  wake(why: Waking): void;
}

const POLL_MS = 15;
const LONGEST_REST_MS = 500;
// However many streams wait, polling takes about a thirtieth of the time at most.
const REST_PER_POLL = 29;

/** Workers write events from other processes. One poll serves every stream, and none runs while nobody waits. */
export function watchEvents(reader: Reader, log: Logger): EventWatch {
  const waiters = new Set<Waiter>();
  let scheduled = false;

  function schedule(restMs: number): void {
    if (scheduled || waiters.size === 0) return;
    scheduled = true;
    setTimeout(async () => {
      const startedAt = performance.now();
      const nextRestMs = await wakeThoseBehind().then(
        () => Math.max(POLL_MS, REST_PER_POLL * (performance.now() - startedAt)),
        (error: unknown) => {
          log.warn({ error: errorMessage(error) }, "events.poll_failed");
          return LONGEST_REST_MS;
        },
      );
      scheduled = false;
      schedule(Math.min(LONGEST_REST_MS, nextRestMs));
    }, restMs);
  }

  async function wakeThoseBehind(): Promise<void> {
    const asked = [...waiters];
    const lastIds = await loadLastEventIds(
      reader,
      asked.map(({ executionId }) => executionId),
    );
    for (const { executionId, afterId, wake } of asked) {
      const lastId = lastIds.get(executionId);
      if (lastId === undefined) wake("deleted");
      else if (lastId > afterId) wake("event");
    }
  }

  return {
    next: (executionId, afterId, { waitMs, signal }) =>
      new Promise((resolve) => {
        if (signal.aborted) return resolve("over");
        const wake = (why: Waking): void => {
          clearTimeout(timer);
          signal.removeEventListener("abort", giveUp);
          waiters.delete(waiter);
          resolve(why);
        };
        const giveUp = (): void => wake("over");
        const waiter = { executionId, afterId, wake };
        const timer = setTimeout(giveUp, waitMs);
        signal.addEventListener("abort", giveUp);
        waiters.add(waiter);
        schedule(POLL_MS);
      }),
  };
}
