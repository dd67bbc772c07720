// What webhooks and chat services have in common: who hears of what, and how a failed request is retried.
import type { Notice, WebhookDefinition } from "../../api/webhooks.js";
import { errorMessage, systemErrorCode } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { msBetween } from "../../domain/time.js";
import type { NotifyMessage } from "../../store/records.js";
import type { Store, Transaction } from "../../store/store.js";
import type { Sender } from "./outbox.js";

const GONE = 410;

export interface Receiver {
  definition: Pick<WebhookDefinition, "org_id" | "events">;
  /** For the log. Never a whole address, the rest of which is often its secret. */
  name: string;
  sender: Sender;
  /** Stores what `sender` is to deliver. */
  enqueue(tx: Transaction, notice: Notice, message: NotifyMessage): Promise<void>;
}

export class RefusedError extends Error {
  constructor(
    readonly status: number,
    readonly retryAfterMs: number,
  ) {
    super(`The receiver answered HTTP ${status}`);
  }
}

/** Resolves once the receiver has answered with 2xx. Its reply is not read. */
export async function request(url: string | URL, init: RequestInit): Promise<void> {
  // A redirect would carry the message to a host that the operator did not name.
  const response = await fetch(url, { ...init, redirect: "manual" }).catch((error: unknown) => {
    throw new Error((error instanceof Error && systemErrorCode(error.cause)) || errorMessage(error));
  });
  await response.body?.cancel();
  if (!response.ok) throw new RefusedError(response.status, 1000 * (Number(response.headers.get("retry-after")) || 0));
}

/** Waits that double from a second up to `longestMs`, or are as long as the receiver asks. */
export function backOff(store: Store, longestMs: number): Sender["retryMs"] {
  return ({ attempts, createdAt }, error) => {
    const refusal = error instanceof RefusedError ? error : undefined;
    if (refusal?.status === GONE || msBetween(createdAt, store.now()) > LIMITS.webhooks.retryForMs) return undefined;
    return Math.min(longestMs, Math.max(1000 * 2 ** (attempts - 1), refusal?.retryAfterMs ?? 0));
  };
}
