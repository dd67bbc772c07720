import { useState } from "preact/hooks";
import { formatCost } from "../../client/format.js";
import type { ExecutionSummary } from "../../client/index.js";
import { formatTodoProgress } from "../../client/narration.js";
import { LIMITS } from "../../domain/limits.js";
import type { Usage } from "../../domain/schemas.js";
import { visibleLine } from "../../domain/visible.js";
import { mayActOn, useAccount } from "../account.js";
import { Detail } from "../approvals/details.js";
import { Button } from "../components/controls.js";
import { TodoList } from "../components/status.js";
import { PanelSlot } from "../extensions/panel-slot.js";
import { ApplyPanel } from "../review/apply.js";
import { Changes } from "../review/changes.js";
import type { Transcript } from "./transcript.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

interface Props {
  executions: ExecutionSummary[];
  current?: ExecutionSummary;
  transcript: Transcript;
  /** The one file whose changes to show. */
  file?: string;
}

export function SessionDetails({ executions, current, transcript, file }: Props) {
  const { me } = useAccount();
  const [runsShown, setRunsShown] = useState(LIMITS.inbox.diffExecutions);
  const usages = executions.map(({ id, usage }) => {
    const streamed = transcript.usage.get(id);
    return streamed && streamed.steps > usage.steps ? streamed : usage;
  });
  const sum = (key: Exclude<keyof Usage, "context">): number => usages.reduce((total, usage) => total + usage[key], 0);
  const todos = transcript.listTodos(executions);
  const figures = {
    Cost: formatCost({ cost_usd: sum("cost_usd"), unpriced_steps: sum("unpriced_steps"), steps: sum("steps") }),
    Steps: sum("steps"),
    "Tokens in": compact.format(sum("input_tokens")),
    "Tokens out": compact.format(sum("output_tokens")),
  };
  const last = executions.at(-1);
  const showEarlier = () => setRunsShown(runsShown + LIMITS.inbox.diffExecutions);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can only scroll what it can focus.
    <section class="details" aria-label="Details and changes" tabIndex={0}>
      <dl class="figures">
        {Object.entries(figures).map(([name, value]) => (
          <Detail key={name} name={name}>
            {value}
          </Detail>
        ))}
      </dl>
      {todos.length > 0 && (
        <div>
          <div class="section-head">
            <h2>Todos</h2>
            <span class="muted">{formatTodoProgress(todos)}</span>
          </div>
          <TodoList todos={todos} />
        </div>
      )}
      <PanelSlot name="sidebar" execution={current} />
      {last?.workspace.worktree && last.ended_at && mayActOn(me, executions, "admin") && (
        <ApplyPanel key={last.id} executionId={last.id} source={last.workspace.worktree.source} />
      )}
      {executions
        .slice(-runsShown)
        .reverse()
        .map((execution) => (
          <Changes
            key={`${execution.id} ${file}`}
            path={file}
            execution={execution}
            title={executions.length > 1 ? `Changes: ${visibleLine(execution.title)}` : "Changes"}
            mayDecide={mayActOn(me, [execution], "approver")}
          />
        ))}
      {executions.length > runsShown && <Button label="Show the changes of earlier runs" onClick={showEarlier} />}
    </section>
  );
}
