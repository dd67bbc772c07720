import { useState } from "preact/hooks";
import { formatAge, formatCost, formatWorkspace } from "../client/format.js";
import type { Phase } from "../client/index.js";
import { visibleLine } from "../domain/visible.js";
import { useAccount } from "./account.js";
import { useQuery } from "./api-hooks.js";
import { Icon } from "./components/icon.js";
import { ErrorMessage, PhasePill } from "./components/status.js";
import { sessionHref } from "./router.js";

const FILTERS: [label: string, phase?: Phase][] = [
  ["All"],
  ["Running", "IN_PROGRESS"],
  ["Waiting", "WAITING_FOR_APPROVAL"],
  ["Paused", "PAUSED"],
  ["Failed", "FAILED"],
];

export function RunsPage() {
  const { client } = useAccount();
  const [phase, setPhase] = useState<Phase>();
  const [cursors, setCursors] = useState<string[]>([]);
  const runs = useQuery(() => client.executions.list({ phase, cursor: cursors.at(-1) }), [phase, cursors], {
    everyMs: 2000,
  });
  const { items, next_cursor: older } = runs.value ?? {};

  return (
    <main class="page">
      <div class="page-head">
        <h1>Runs</h1>
        <div class="segments">
          {FILTERS.map(([label, value]) => (
            <button
              key={label}
              type="button"
              aria-pressed={value === phase}
              onClick={() => {
                setPhase(value);
                setCursors([]);
              }}
            >
              {label}
            </button>
          ))}
        </div>
      </div>
      {!items && <ErrorMessage error={runs.error} />}
      {items?.length === 0 && (
        <div class="empty">
          <span class="emblem">
            <Icon name="terminal" />
          </span>
          <h2>{phase ? "No run is in this state" : "No runs yet"}</h2>
          <p class="muted">
            Start one with <code>holdfast run "your task"</code>.
          </p>
        </div>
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
      <div class="buttons end">
        {cursors.length > 0 && (
          <button type="button" class="button" onClick={() => setCursors(cursors.slice(0, -1))}>
            Newer
          </button>
        )}
        {older && (
          <button
            type="button"
            class="button"
            onClick={() => cursors.includes(older) || setCursors([...cursors, older])}
          >
            Older
          </button>
        )}
      </div>
    </main>
  );
}
