// What ends a streamed response, and what wakes one that waits for events.

import { setTimeout as sleep } from "node:timers/promises";
import type { Caller } from "../../control/control.js";
import { errorMessage } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { repeat } from "../../os/repeat.js";
import { loadLastEventIds } from "../../store/executions.js";
import type { Reader, Store } from "../../store/store.js";
import { findInvalidTokens } from "../../store/tokens.js";

export type OpenStreams = ReturnType<typeof trackStreams>;
export type EventWatch = ReturnType<typeof watchEvents>;

type WakeReason = "event" | "deleted" | "over";
type Waiter = { executionId: string; afterId: number; wake(reason: WakeReason): void };

// Finds tokens that expired or that another control plane revoked. One revoked here is noticed at once.
const TOKEN_POLL_MS = 500;
const EVENT_POLL_MS = 15;
const LONGEST_PAUSE_MS = 500;
// However many streams wait, polling takes about a thirtieth of the time at most.
const PAUSE_PER_POLL = 29;

/** A request is authenticated once, but a stream can last for days. */
export function trackStreams(store: Store, log: Logger) {
  const tokenIds = new Map<AbortController, string | undefined>();
  let stopped = false;

  async function endInvalid(): Promise<void> {
    const ids = [...new Set(tokenIds.values())].filter((id) => id !== undefined);
    if (ids.length === 0) return;
    const invalid = await findInvalidTokens(store, ids, store.now());
    for (const [stream, id] of tokenIds) if (id && invalid.has(id)) stream.abort();
  }

  const loop = repeat(endInvalid, TOKEN_POLL_MS, (error) =>
    log.warn({ error: errorMessage(error) }, "tokens.poll_failed"),
  );
  return {
    /** The signal of `produce` fires when the reader has gone, the caller's token is revoked or the control plane stops. */
    async *track(
      { tokenId }: Caller,
      readerGone: AbortSignal,
      produce: (signal: AbortSignal) => AsyncIterable<string | Buffer>,
    ) {
      const stream = new AbortController();
      if (stopped || readerGone.aborted) stream.abort();
      readerGone.addEventListener("abort", () => stream.abort());
      tokenIds.set(stream, tokenId);
      try {
        yield* produce(stream.signal);
      } finally {
        tokenIds.delete(stream);
      }
    },
    wake: loop.wake,
    stop() {
      stopped = true;
      for (const stream of tokenIds.keys()) stream.abort();
      return loop.stop();
    },
  };
}

/** Workers write events from other processes. One poll serves every stream, and none runs while nobody waits. */
export function watchEvents(reader: Reader, log: Logger) {
  const waiters = new Set<Waiter>();
  let polling = false;

  async function pollWhileWaitedFor(): Promise<void> {
    polling = true;
    for (let pauseMs = EVENT_POLL_MS; waiters.size > 0; ) {
      await sleep(Math.min(LONGEST_PAUSE_MS, pauseMs));
      const startedAt = performance.now();
      try {
        await wakeThoseBehind([...waiters]);
        pauseMs = Math.max(EVENT_POLL_MS, PAUSE_PER_POLL * (performance.now() - startedAt));
      } catch (error) {
        log.warn({ error: errorMessage(error) }, "events.poll_failed");
        pauseMs = LONGEST_PAUSE_MS;
      }
    }
    polling = false;
  }

  async function wakeThoseBehind(asked: Waiter[]): Promise<void> {
    const executionIds = asked.map(({ executionId }) => executionId);
    const lastIds = await loadLastEventIds(reader, executionIds);
    for (const { executionId, afterId, wake } of asked) {
      const lastId = lastIds.get(executionId);
      if (lastId === undefined) wake("deleted");
      else if (lastId > afterId) wake("event");
    }
  }

  return {
    /** Resolves when the execution has an event after `afterId` or is deleted, or when the wait is over. */
    next: (executionId: string, afterId: number, { waitMs, signal }: { waitMs: number; signal: AbortSignal }) =>
      new Promise<WakeReason>((resolve) => {
        if (signal.aborted) return resolve("over");
        const wake = (reason: WakeReason): void => {
          clearTimeout(timer);
          signal.removeEventListener("abort", giveUp);
          waiters.delete(waiter);
          resolve(reason);
        };
        const giveUp = (): void => wake("over");
        const waiter = { executionId, afterId, wake };
        const timer = setTimeout(giveUp, waitMs);
        signal.addEventListener("abort", giveUp);
        waiters.add(waiter);
        if (!polling) void pollWhileWaitedFor();
      }),
  };
}
