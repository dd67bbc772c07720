// The SDK's own retries are not used: they report no wait, and end once a stream has begun.
import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import { type Failure, HoldfastError, toFailure } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Endpoint } from "./endpoint.js";
import { RetryableModelError } from "./errors.js";
import { formatModelId } from "./spec.js";

export const DEFAULT_RETRY_POLICY = {
  maxAttempts: LIMITS.models.attempts,
  maxUnreachableAttempts: LIMITS.models.unreachableAttempts,
  firstWaitMs: 500,
  longestWaitMs: 30_000,
  /** All the waits of one request together, those that the server asks for included. */
  totalWaitMs: LIMITS.models.totalWaitMs,
  /** How long the server may send nothing. Reasoning models and local servers are silent for minutes. */
  stallMs: LIMITS.models.silenceMs,
};

/** Limits on retrying one model request. */
export type RetryPolicy = typeof DEFAULT_RETRY_POLICY;

export interface RetryOptions {
  policy: RetryPolicy;
  endpoint: Endpoint;
  signal: AbortSignal;
  onRetry?: ((retry: { reason: string; waitMs: number }) => void) | undefined;
  /** Comes before a long wait. It throws, and makes the request again later with `earlierAttempts`. */
  onLongWait?: ((retry: { afterMs: number; attempts: number; error: Failure }) => void) | undefined;
  earlierAttempts?: number | undefined;
}

/** Repeats `request` while it throws a `RetryableModelError` and the policy allows. */
export function withRetries<Result>(
  request: () => Promise<Result>,
  { policy, endpoint, signal, onRetry, onLongWait, earlierAttempts = 0 }: RetryOptions,
): Promise<Result> {
  let waitedMs = 0;
  // p-retry is not given the signal: it would drop a reply that was paid for if the abort came just after it.
  return pRetry(request, {
    retries: policy.maxAttempts - 1,
    // The wait is made below, because p-retry neither reports its own nor takes one from `Retry-After`.
    minTimeout: 0,
    async onFailedAttempt({ error, attemptNumber }) {
      const attempts = earlierAttempts + attemptNumber;
      signal.throwIfAborted();
      if (!(error instanceof RetryableModelError)) throw error;
      // Hours are waited only where that holds no process.
      const totalWaitMs = onLongWait && error.retryAfterMs ? LIMITS.models.askedWaitMs : policy.totalWaitMs;
      const waitMs = computeRetryDelay(error, { attempts, waitedMs }, { ...policy, totalWaitMs }, Math.random());
      if (waitMs === undefined) throw modelUnavailable(endpoint, error, attempts);
      onRetry?.({ reason: error.reason, waitMs });
      if (waitMs >= LIMITS.models.longWaitMs)
        onLongWait?.({ afterMs: waitMs, attempts, error: toFailure(modelUnavailable(endpoint, error, attempts)) });
      await sleep(waitMs, undefined, { signal }).catch(() => signal.throwIfAborted());
      waitedMs += waitMs;
    },
  });
}

/** The wait before the next attempt, or undefined when it is time to give up. `jitter` lies in [0, 1). */
export function computeRetryDelay(
  error: RetryableModelError,
  spent: { attempts: number; waitedMs: number },
  policy: RetryPolicy,
  jitter: number,
): number | undefined {
  if (spent.attempts >= (error.unreachable ? policy.maxUnreachableAttempts : policy.maxAttempts)) return undefined;
  const backoffMs = Math.min(policy.firstWaitMs * 2 ** (spent.attempts - 1), policy.longestWaitMs);
  // Sessions that failed together should not all come back together.
  const waitMs = error.retryAfterMs ?? Math.round(backoffMs * (1 - jitter / 4));
  return spent.waitedMs + waitMs <= policy.totalWaitMs ? waitMs : undefined;
}

function modelUnavailable(
  { spec, urlSetting }: Endpoint,
  { reason, retryAfterMs, unreachable, untrusted }: RetryableModelError,
  attempts: number,
): HoldfastError {
  const later = retryAfterMs ? `try again in ${Math.ceil(retryAfterMs / 1000)} s` : "try again later";
  const remedy = untrusted
    ? "to trust its certificate, restart Holdfast with the signer's in NODE_EXTRA_CA_CERTS (locally, `holdfast down` first)"
    : `check ${urlSetting ? `${urlSetting} and that the server is running` : "the network"}`;
  const tries = attempts === 1 ? "" : ` after ${attempts} attempts`;
  const message = `The model ${formatModelId(spec)} gave no reply${tries}: ${reason}; ${unreachable ? remedy : later}.`;
  return new HoldfastError("model_unavailable", message);
}
