// Prometheus' text format. Everything comes from the store, so any control plane speaks for the whole fleet.

import type { Worker } from "../api/workers.js";
import { OPEN_PHASES } from "../domain/execution.js";
import { msBetween } from "../domain/time.js";
import { addToCounters, loadCounters, measureBacklog } from "../store/metrics.js";
import type { Reader, Store } from "../store/store.js";
import type { Observer } from "./observer.js";

export const METRICS_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8";

const TURN_BUCKETS_SECONDS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600];

/** These names are stored. */
type Series =
  | "recoveries"
  | "unknown_outcomes"
  | "cost_usd"
  | "model_requests"
  | "unpriced_requests"
  | `tokens:${"input" | "output" | "cache_read" | "cache_write"}`
  | "turns"
  | "turn_seconds"
  | `turns_within:${number}`;

/** Each sample is what follows the family's name, and a value. No label holds text from outside. */
type Samples = number | [suffix: string, value: number][];

function family(type: "gauge" | "counter" | "histogram", name: string, help: string, samples: Samples): string {
  const lines = (typeof samples === "number" ? [["", samples]] : samples).map(
    ([suffix, value]) => `holdfast_${name}${suffix} ${value}\n`,
  );
  return `# HELP holdfast_${name} ${help}\n# TYPE holdfast_${name} ${type}\n${lines.join("")}`;
}

const byLabel = <Value extends string>(
  label: string,
  values: readonly Value[],
  read: (value: Value) => number,
): Samples => values.map((value) => [`{${label}="${value}"}`, read(value)]);

export async function formatMetrics(store: Store, fleet: readonly Worker[]): Promise<string> {
  const workers = byLabel("state", ["live", "draining"], (state) => fleet.filter((it) => it.state === state).length);
  return [
    ...(await gauges(store)),
    family("gauge", "workers", "Workers that are in touch with the store.", workers),
    ...(await totals(store)),
  ].join("");
}

async function gauges(store: Store): Promise<string[]> {
  const { approvals, unknown, open, runnable, signals } = await measureBacklog(store);

  const ageSeconds = ({ since }: { since: string | null }): number =>
    since ? Math.max(0, msBetween(since, store.now()) / 1000) : 0;
  const phases = byLabel("phase", OPEN_PHASES, (phase) => open.find((it) => it.phase === phase)?.count ?? 0);
  const gauge = family.bind(null, "gauge");
  return [
    gauge("approvals_waiting", "Approvals that wait for a person.", approvals.count),
    gauge("unknown_outcomes_waiting", "Waiting approvals of calls that may have run.", unknown.count),
    gauge("oldest_waiting_approval_seconds", "The age of the oldest waiting approval.", ageSeconds(approvals)),
    gauge("open_executions", "Executions that have not ended.", phases),
    gauge("runnable_executions", "Executions that have or need a worker.", runnable.count),
    gauge(
      "longest_standstill_seconds",
      "The longest that a runnable execution has gone without a sign of life.",
      ageSeconds(runnable),
    ),
    gauge(
      "oldest_unsent_signal_seconds",
      "The age of the oldest signal that Temporal has not taken.",
      ageSeconds(signals),
    ),
  ];
}

async function totals(reader: Reader): Promise<string[]> {
  const counters = await loadCounters(reader);
  const total = (series: Series): number => counters.get(series) ?? 0;
  const tokens = byLabel("type", ["input", "output", "cache_read", "cache_write"], (type) => total(`tokens:${type}`));
  const counter = family.bind(null, "counter");
  return [
    family("histogram", "turn_duration_seconds", "How long turns took. No turn waits for a person.", [
      ...TURN_BUCKETS_SECONDS.map((bound): [string, number] => [
        `_bucket{le="${bound}"}`,
        total(`turns_within:${bound}`),
      ]),
      ['_bucket{le="+Inf"}', total("turns")],
      ["_sum", total("turn_seconds")],
      ["_count", total("turns")],
    ]),
    counter("recoveries_total", "Turns that took over from one that was cut off.", total("recoveries")),
    counter("unknown_outcomes_total", "Calls that began and that nobody saw end.", total("unknown_outcomes")),
    counter("model_requests_total", "Model requests that reported their usage.", total("model_requests")),
    counter("unpriced_model_requests_total", "Model requests that the cost leaves out.", total("unpriced_requests")),
    counter("model_tokens_total", "Tokens. Input includes both kinds of cached ones.", tokens),
    counter("model_cost_usd_total", "The cost of model requests, in US dollars.", total("cost_usd")),
  ];
}

/** Workers add what they count to totals in the store, so the totals outlast workers that die or scale to zero. */
export function createCounters(store: Store): Observer & { flush(): Promise<void> } {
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
