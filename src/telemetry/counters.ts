// Workers add what they count to totals in the store, so the totals outlast workers that die or scale to zero.

import { addToCounters } from "../store/metrics.js";
import type { Store } from "../store/store.js";
import type { Observer } from "./observer.js";

export const TURN_BUCKETS_SECONDS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600];

/** These names are stored. */
export type Series =
  | "recoveries"
  | "unknown_outcomes"
  | "cost_usd"
  | "model_requests"
  | "unpriced_requests"
  | `tokens:${"input" | "output" | "cache_read" | "cache_write"}`
  | "turns"
  | "turn_seconds"
  | `turns_within:${number}`;

interface Counters extends Observer {
  flush(): Promise<void>;
}

export function createCounters(store: Store): Counters {
  let unsaved = new Map<Series, number>();
  const add = (series: Series, amount = 1): void => void unsaved.set(series, (unsaved.get(series) ?? 0) + amount);

  return {
    around(operation, work) {
      if (operation.kind !== "turn") return work();
      const startedMs = performance.now();
      return work().finally(() => {
        const seconds = (performance.now() - startedMs) / 1000;
        add("turns");
        add("turn_seconds", seconds);
        for (const bound of TURN_BUCKETS_SECONDS) if (seconds <= bound) add(`turns_within:${bound}`);
      });
    },

    note(fact) {
      if (fact.kind === "recovery") add("recoveries");
      if (fact.kind === "unknown_outcome") add("unknown_outcomes");
      if (fact.kind !== "usage") return;
      const { costUsd, inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = fact.usage;
      add("model_requests");
      if (costUsd === undefined) add("unpriced_requests");
      else add("cost_usd", costUsd);
      add("tokens:input", inputTokens);
      add("tokens:output", outputTokens);
      add("tokens:cache_read", cacheReadTokens);
      add("tokens:cache_write", cacheWriteTokens);
    },

    async flush() {
      if (unsaved.size === 0) return;
      const saving = unsaved;
      unsaved = new Map();
      await addToCounters(store, saving).catch((error: unknown) => {
        for (const [series, amount] of saving) add(series, amount);
        throw error;
      });
    },
  };
}
