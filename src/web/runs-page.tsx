import { useState } from "preact/hooks";
import { formatAge, formatCost, formatWorkspace } from "../client/format.js";
import type { Phase } from "../client/index.js";
import { visibleLine } from "../domain/visible.js";
import { useAccount } from "./account.js";
import { useQuery } from "./api-hooks.js";
import { PageButtons, Segments } from "./components/controls.js";
import { EmptyState, ErrorMessage, PhasePill } from "./components/status.js";
import { sessionHref } from "./router.js";

const FILTERS: Record<string, Phase | undefined> = {
  All: undefined,
  Running: "IN_PROGRESS",
  Waiting: "WAITING_FOR_APPROVAL",
  Paused: "PAUSED",
  Failed: "FAILED",
};

export function RunsPage() {
  const { client } = useAccount();
  const [phase, setPhase] = useState<Phase>();
  const [cursors, setCursors] = useState<string[]>([]);
  const runs = useQuery(() => client.executions.list({ phase, cursor: cursors.at(-1) }), [phase, cursors], {
    everyMs: 2000,
  });
  const { items, next_cursor: older } = runs.value ?? {};
  function filter(chosen: Phase | undefined): void {
    setPhase(chosen);
    setCursors([]);
  }

  return (
    <main class="page">
      <div class="page-head">
        <h1>Runs</h1>
        <Segments options={FILTERS} value={phase} onChange={filter} />
      </div>
      {!items && <ErrorMessage error={runs.error} />}
      {items?.length === 0 && (
        <EmptyState icon="terminal" title={phase ? "No run is in this state" : "No runs yet"}>
          <p class="muted">
            Start one with <code>holdfast run "your task"</code>.
          </p>
        </EmptyState>
      )}
      {items && items.length > 0 && (
        <ul class="panel runs">
          {items.map((run) => (
            <li key={run.id}>
              <a href={sessionHref(run.session_id)}>
                <strong class="clip">{visibleLine(run.title)}</strong>
                <span class="where muted clip">
                  {formatWorkspace(run)} · {visibleLine(run.submitted_by)}
                </span>
                <PhasePill execution={run} />
                <span class="cost muted">{formatCost(run.usage)}</span>
                <time class="muted" dateTime={run.created_at}>
                  {formatAge(run.created_at)}
                </time>
              </a>
            </li>
          ))}
        </ul>
      )}
      <PageButtons labels={["Newer", "Older"]} cursors={cursors} next={older} onChange={setCursors} />
    </main>
  );
}
