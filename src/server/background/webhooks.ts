import type { WebhookDefinition } from "../../api/webhooks.js";
import { fanOut, signatureHeaders, webhookQueue } from "../../control/webhooks.js";
import { errorMessage, systemErrorCode } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import { addMs, msBetween } from "../../domain/time.js";
import { type Repeater, repeat } from "../../os/repeat.js";
import { dropWebhooksBefore } from "../../store/outbox.js";
import type { Store } from "../../store/store.js";
import { type Courier, deliver } from "./outbox.js";

const HOUR_MS = 3_600_000;
const GONE = 410;

class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly retryAfterMs: number,
  ) {
    super(`The receiver answered HTTP ${status}`);
  }
}

export function deliverWebhooks(
  store: Store,
  audience: { receivers: WebhookDefinition[]; pageUrl: string },
  log: Logger,
): Repeater[] {
  const senders = audience.receivers.map((receiver) =>
    // The rest of an address is often its secret.
    deliver(store, courierTo(receiver, store), log.child({ receiver: new URL(receiver.url).host })),
  );
  const notices: Courier = {
    kind: "notify",
    maxInFlight: 32,
    timeoutMs: 4000,
    retryMs: () => 1000,
    async send(record) {
      await fanOut(store, record, audience);
      for (const sender of senders) sender.wake();
    },
  };
  const cleaning = repeat(
    () => dropWebhooksBefore(store, addMs(store.now(), -2 * LIMITS.webhooks.retryForMs)),
    HOUR_MS,
    (error) => log.error({ error: errorMessage(error) }, "outbox.failed"),
  );
  return [...senders, deliver(store, notices, log), cleaning];
}

function courierTo(receiver: WebhookDefinition, store: Store): Courier {
  return {
    kind: webhookQueue(receiver),
    maxInFlight: LIMITS.webhooks.concurrentDeliveries,
    timeoutMs: LIMITS.webhooks.attemptMs,

    async send({ id, payload }, signal) {
      if (!("body" in payload)) return;
      const { body } = payload;
      const headers = {
        "content-type": "application/json",
        ...signatureHeaders({ id, body, now: store.now() }, receiver.secret),
      };
      // A redirect would carry the message to a host that the operator did not name.
      const response = await fetch(receiver.url, { method: "POST", headers, body, signal, redirect: "manual" }).catch(
        (error: unknown) => {
          throw new Error((error instanceof Error && systemErrorCode(error.cause)) || errorMessage(error));
        },
      );
      await response.body?.cancel();
      if (!response.ok) throw new Refusal(response.status, 1000 * (Number(response.headers.get("retry-after")) || 0));
    },

    retryMs({ attempts, createdAt }, error) {
      const refusal = error instanceof Refusal ? error : undefined;
      if (refusal?.status === GONE || msBetween(createdAt, store.now()) > LIMITS.webhooks.retryForMs) return undefined;
      return Math.min(HOUR_MS, Math.max(1000 * 2 ** (attempts - 1), refusal?.retryAfterMs ?? 0));
    },
  };
}
