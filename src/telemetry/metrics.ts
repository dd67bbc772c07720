// Prometheus' text format. Everything comes from the store, so any control plane speaks for the whole fleet.

import type { Worker } from "../api/workers.js";
import { OPEN_PHASES } from "../domain/execution.js";
import { msBetween } from "../domain/time.js";
import { loadCounters, measureBacklog } from "../store/metrics.js";
import type { Reader, Store } from "../store/store.js";
import { type Series, TURN_BUCKETS_SECONDS } from "./counters.js";

export const METRICS_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8";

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
