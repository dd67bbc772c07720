import { errorMessage } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { type Repeater, repeat } from "../../os/repeat.js";
import { postponeMessage, removeMessage, takeDueMessages } from "../../store/outbox.js";
import type { OutboxRecord } from "../../store/records.js";
import type { Store, Transaction } from "../../store/store.js";

/** How the messages of one kind leave the outbox. Each kind has its own loop, so none can delay another. */
export interface Sender {
  kind: OutboxRecord["kind"];
  maxInFlight: number;
  timeoutMs: number;
  /** True while the receiver has asked to be left alone. */
  isPaused?(): boolean;
  send(record: OutboxRecord, signal: AbortSignal): Promise<void>;
  /** How long to wait after a failure; undefined gives the message up. */
  retryMs(record: OutboxRecord, error: unknown): number | undefined;
}

// Finds what other processes wrote. This process's own writes wake the loop at once.
const POLL_MS = 200;
const RESERVATION_MARGIN_MS = 1000;

/** Delivers at least once. A reservation lapses, so what a dead control plane held is taken by the next. */
export function deliver(store: Store, sender: Sender, log: Logger): Repeater {
  const { kind, maxInFlight, timeoutMs } = sender;
  const inFlight = new Map<AbortController, Promise<void>>();
  const reportStoreFailure = (error: unknown): void => log.error({ kind, error: errorMessage(error) }, "outbox.failed");

  async function send(record: OutboxRecord, sending: AbortController): Promise<void> {
    const timer = setTimeout(() => sending.abort(new Error(`No answer in ${timeoutMs} ms`)), timeoutMs);
    let retryMs: number | undefined;
    try {
      await sender.send(record, sending.signal);
    } catch (error) {
      retryMs = sender.retryMs(record, error);
      const fields = {
        ...toLogFields(record),
        attempts: record.attempts,
        error: errorMessage(error),
        retry_ms: retryMs,
      };
      if (retryMs === undefined) log.error(fields, "outbox.given_up");
      // Attempts 1, 2, 4, 8 and so on: a long outage must not fill the log.
      else if (Number.isInteger(Math.log2(record.attempts))) log.warn(fields, "outbox.retrying");
    } finally {
      clearTimeout(timer);
    }
    const settle = (tx: Transaction) =>
      retryMs === undefined ? removeMessage(tx, record.id) : postponeMessage(tx, record.id, retryMs);
    await store.write<unknown>(settle, { synced: false, scope: record.id });
  }

  async function startDue(): Promise<void> {
    const limit = maxInFlight - inFlight.size;
    if (limit === 0 || sender.isPaused?.()) return;
    for (const record of await takeDueMessages(store, { kind, limit, holdMs: timeoutMs + RESERVATION_MARGIN_MS })) {
      const sending = new AbortController();
      const sent = send(record, sending)
        .catch(reportStoreFailure)
        .finally(() => {
          inFlight.delete(sending);
          loop.wake();
        });
      inFlight.set(sending, sent);
    }
  }

  const loop = repeat(startDue, POLL_MS, reportStoreFailure);
  return {
    wake: loop.wake,
    async stop() {
      await loop.stop();
      for (const sending of inFlight.keys()) sending.abort(new Error("The control plane is stopping"));
      await Promise.all(inFlight.values());
    },
  };
}

function toLogFields({ id, kind, payload }: OutboxRecord): object {
  const sessionId = "sessionId" in payload ? payload.sessionId : undefined;
  const executionId = "executionId" in payload ? payload.executionId : undefined;
  return { message_id: id, kind, session_id: sessionId, execution_id: executionId };
}
