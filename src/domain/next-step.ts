import type { Failure } from "./errors.js";
import { LIMITS } from "./limits.js";
import type { Ending, ExecutionRecord } from "./records.js";

const MAX_BACKOFF_MS = 60_000;

const TIME_LIMIT: Failure = {
  code: "time_limit",
  message: "The execution reached limits.max_wall_seconds; raise that limit and continue the session to go on.",
};

/** The end that an open execution has to come to without another turn, if any. */
export function forcedEnding(
  execution: Pick<ExecutionRecord, "requested" | "deadlineAt">,
  now: string,
): Ending | undefined {
  if (execution.requested === "cancel") return { phase: "CANCELLED" };
  if (execution.deadlineAt !== null && execution.deadlineAt <= now) return { phase: "TERMINATED", error: TIME_LIMIT };
  return undefined;
}

/** Asked only between turns, since a turn that is alive also counts as stalled until it makes progress. */
export function exhaustedEnding({ stalledTurns, error }: ExecutionRecord): Ending | undefined {
  if (stalledTurns < LIMITS.executions.stalledTurns) return undefined;
  const message = `${stalledTurns} turns in a row were cut off without progress; look at the worker's log, then continue the session.`;
  return { phase: "FAILED", error: error ?? { code: "recovery_exhausted", message } };
}

export function awaitsPerson({ phase }: ExecutionRecord): boolean {
  return phase === "WAITING_FOR_APPROVAL" || phase === "PAUSED";
}

/** The first recoveries follow at once, and later ones after 1 s, 2 s, 4 s and so on. */
export function backoffMs(stalledTurns: number): number {
  return stalledTurns < 3 ? 0 : Math.min(1000 * 2 ** (stalledTurns - 3), MAX_BACKOFF_MS);
}
