import { hasFilters, toExecutionFilter } from "../client/filters.js";
import { formatAge, formatCost } from "../client/format.js";
import type { ExecutionSummary } from "../client/index.js";
import { visibleLine } from "../domain/visible.js";
import { useAccount } from "./account.js";
import { Checkout } from "./components/checkout.js";
import { Button, PageButtons, Segments } from "./components/controls.js";
import { EmptyState, ErrorMessage, PhasePill } from "./components/status.js";
import { type RouteQuery, sessionHref } from "./router.js";
import { SearchForm } from "./search/search-form.js";
import { readListAddress, useList } from "./search/use-list.js";

const POLL_MS = 2000;

const STATES = {
  All: undefined,
  Running: "running",
  Waiting: "waiting",
  Paused: "paused",
  Done: "completed",
  Failed: "failed",
};

export function RunsPage({ query }: { query?: RouteQuery }) {
  const { client } = useAccount();
  const address = readListAddress("runs", query);
  const { filters, cursors } = address;
  const runs = useList(address, (page) => client.executions.list({ ...page, ...toExecutionFilter(filters) }), POLL_MS);
  const { items = [], next_cursor: older } = runs.value ?? {};
  const suggestions = {
    repository: items.map(({ repository }) => repository),
    branch: items.map(({ branch }) => branch),
    person: items.map(({ submitted_by }) => submitted_by),
  };
  const isNarrowed = hasFilters(filters) || cursors.length > 0;
  const isFirstOfSession = (run: ExecutionSummary) => items.find((each) => each.session_id === run.session_id) === run;

  return (
    <main class="page">
      <div class="page-head">
        <h1>Runs</h1>
        <Segments
          options={STATES}
          value={filters.state}
          look="states"
          onChange={(state) => address.setFilters({ ...filters, state })}
        />
      </div>
      <SearchForm label="Search runs" {...{ address, suggestions }} />
      <ErrorMessage error={runs.error} />
      {runs.value && items.length === 0 && isNarrowed && (
        <EmptyState icon="terminal" title="No run matches">
          <Button label="Show all runs" onClick={() => address.setFilters({})} />
        </EmptyState>
      )}
      {runs.value && items.length === 0 && !isNarrowed && (
        <EmptyState icon="terminal" title="No runs yet">
          <p class="muted">
            Start one with <code>holdfast run "your task"</code>.
          </p>
        </EmptyState>
      )}
      {items.length > 0 && (
        <ul class="panel runs">
          {items.map((run) => (
            <RunRow key={run.id} run={run} isLatest={!isNarrowed && isFirstOfSession(run)} />
          ))}
        </ul>
      )}
      <PageButtons labels={["Newer", "Older"]} cursors={cursors} next={older} onChange={address.setCursors} />
    </main>
  );
}

/** A row opens that very run. One known to be the latest of its session opens the whole session, which ends with it. */
function RunRow({ run, isLatest }: { run: ExecutionSummary; isLatest: boolean }) {
  return (
    <li>
      <a href={sessionHref(run.session_id, { execution: isLatest ? undefined : run.id })}>
        <strong class="clip">{visibleLine(run.title)}</strong>
        <span class="where muted">
          {visibleLine(run.submitted_by)} · <Checkout {...run} />
        </span>
        <PhasePill execution={run} />
        <span class="cost muted">{formatCost(run.usage)}</span>
        <time class="muted" dateTime={run.created_at}>
          {formatAge(run.created_at)}
        </time>
      </a>
    </li>
  );
}
