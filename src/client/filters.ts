// The filters of a list as a person gives them, in the terminal or the page, and as the API takes them.
import type { Search } from "../api/filters.js";
import { HoldfastError } from "../domain/errors.js";
import type { Phase } from "../domain/execution.js";

/** Each phase is in one state. */
export const RUN_STATES = {
  running: ["PENDING", "IN_PROGRESS"],
  waiting: ["WAITING_FOR_APPROVAL"],
  paused: ["PAUSED"],
  completed: ["COMPLETED"],
  failed: ["FAILED", "TERMINATED", "CANCELLED"],
} satisfies Record<string, Phase[]>;

export const WAITING_STATES = {
  approval: "policy",
  question: "question",
  changed: "workspace_changed",
  unknown: "outcome_unknown",
} as const;

export const FILTER_NAMES = ["q", "repository", "branch", "person", "state", "since", "until"] as const;

/** `since` and `until` are days of the person's own calendar, and both count. */
export type Filters = Partial<Record<(typeof FILTER_NAMES)[number], string>>;

export const hasFilters = (filters: Filters): boolean => FILTER_NAMES.some((name) => filters[name]);

export const toExecutionFilter = (filters: Filters) => ({
  ...toSearch(filters),
  phase: findState(RUN_STATES, filters.state),
});

export const toApprovalFilter = (filters: Filters) => ({
  ...toSearch(filters),
  reason: findState(WAITING_STATES, filters.state),
});

function toSearch({ q, repository, branch, person, since, until }: Filters): Search {
  return {
    q,
    repository,
    branch,
    person,
    since: since ? toMidnight(since, 0) : undefined,
    before: until ? toMidnight(until, 1) : undefined,
  };
}

function findState<Value>(states: Record<string, Value>, name: string | undefined): Value | undefined {
  if (!name) return undefined;
  if (Object.hasOwn(states, name.toLowerCase())) return states[name.toLowerCase()];
  throw new HoldfastError("invalid_request", `"${name}" is not a state; use one of ${Object.keys(states).join(", ")}.`);
}

function toMidnight(day: string, daysLater: number): string {
  // Without a zone, this is local time. A day that its month lacks would roll over.
  const midnight = new Date(`${day}T00:00`);
  if (!/^[0-8]\d{3}-\d\d-\d\d$/.test(day) || midnight.getDate() !== Number(day.slice(8)))
    throw new HoldfastError("invalid_request", `"${day}" is not a date; write one like 2030-01-31.`);
  midnight.setDate(midnight.getDate() + daysLater);
  return midnight.toISOString();
}
