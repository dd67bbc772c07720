import { digestOf } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import type { CallRecord } from "../../domain/records.js";

const LONGEST_CYCLE = 3;

/** How many times over the latest one, two or three entries stand at the end of the list. */
export function repeatsAtEnd(entries: readonly string[]): number {
  let most = 0;
  for (let period = 1; period <= Math.min(LONGEST_CYCLE, entries.length); period++) {
    let length = period;
    while (length < entries.length && entries.at(-length - 1) === entries.at(period - length - 1)) length++;
    most = Math.max(most, Math.floor(length / period));
  }
  return most;
}

/** Counts repeats of the same calls with the same results. Polling something that changes is no loop. */
export function createLoopWatch(): (call: CallRecord) => number {
  const recentByAgent = new Map<string | null, string[]>();
  return ({ parentCallId, tool, args, state, outcome, id }) => {
    const entry = digestOf([tool, args, state, outcome?.text.replaceAll(id, "")]);
    const recent = [...(recentByAgent.get(parentCallId) ?? []), entry].slice(
      -LONGEST_CYCLE * LIMITS.executions.repeatsBeforeStop,
    );
    recentByAgent.set(parentCallId, recent);
    return repeatsAtEnd(recent);
  };
}
