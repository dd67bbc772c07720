import type { Setback } from "./fault.js";

/** How long a request is worth waiting for. */
export interface Patience {
  maxAttempts: number;
  maxUnreachableAttempts: number;
  firstWaitMs: number;
  longestWaitMs: number;
  /** All the waits of one request together, those that the server asks for included. */
  totalWaitMs: number;
  /** How long the server may send nothing. Reasoning models and local servers are silent for minutes. */
  stallMs: number;
}

export const DEFAULT_PATIENCE: Patience = {
  maxAttempts: 10,
  maxUnreachableAttempts: 5,
  firstWaitMs: 500,
  longestWaitMs: 30_000,
  totalWaitMs: 15 * 60_000,
  stallMs: 5 * 60_000,
};

/** The wait before the next attempt, or undefined when it is time to give up. `chance` lies in [0, 1). */
export function waitAfter(
  setback: Setback,
  spent: { attempts: number; waitedMs: number },
  patience: Patience,
  chance: number,
): number | undefined {
  if (spent.attempts >= (setback.unreachable ? patience.maxUnreachableAttempts : patience.maxAttempts))
    return undefined;
  const backoffMs = Math.min(patience.firstWaitMs * 2 ** (spent.attempts - 1), patience.longestWaitMs);
  // Sessions that failed together should not all come back together.
  const waitMs = setback.retryAfterMs ?? Math.round(backoffMs * (1 - chance / 4));
  return spent.waitedMs + waitMs <= patience.totalWaitMs ? waitMs : undefined;
}
