import { LIMITS } from "../domain/limits.js";
import type { RetryableFault } from "./fault.js";

/** Limits on retrying one model request. */
export interface RetryPolicy {
  maxAttempts: number;
  maxUnreachableAttempts: number;
  firstWaitMs: number;
  longestWaitMs: number;
  /** All the waits of one request together, those that the server asks for included. */
  totalWaitMs: number;
  /** How long the server may send nothing. Reasoning models and local servers are silent for minutes. */
  stallMs: number;
}

export const DEFAULT_RETRY_POLICY: RetryPolicy = {
  maxAttempts: LIMITS.models.attempts,
  maxUnreachableAttempts: LIMITS.models.unreachableAttempts,
  firstWaitMs: 500,
  longestWaitMs: 30_000,
  totalWaitMs: LIMITS.models.totalWaitMs,
  stallMs: LIMITS.models.silenceMs,
};

/** The wait before the next attempt, or undefined when it is time to give up. `chance` lies in [0, 1). */
export function waitAfter(
  fault: RetryableFault,
  spent: { attempts: number; waitedMs: number },
  policy: RetryPolicy,
  chance: number,
): number | undefined {
  if (spent.attempts >= (fault.unreachable ? policy.maxUnreachableAttempts : policy.maxAttempts)) return undefined;
  const backoffMs = Math.min(policy.firstWaitMs * 2 ** (spent.attempts - 1), policy.longestWaitMs);
  // Sessions that failed together should not all come back together.
  const waitMs = fault.retryAfterMs ?? Math.round(backoffMs * (1 - chance / 4));
  return spent.waitedMs + waitMs <= policy.totalWaitMs ? waitMs : undefined;
}
