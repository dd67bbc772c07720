import { useState } from "preact/hooks";
import { formatCost } from "../../client/format.js";
import type { ExecutionSummary } from "../../client/index.js";
import { formatTodoProgress } from "../../client/narration.js";
import { LIMITS } from "../../domain/limits.js";
import type { Usage } from "../../domain/schemas.js";
import { visibleLine } from "../../domain/visible.js";
import { mayActOn, useAccount } from "../account.js";
import { Button } from "../components/controls.js";
import { TodoList } from "../components/status.js";
import { PanelSlot } from "../extensions/panel-slot.js";
import { Changes } from "../review/changes.js";
import type { Transcript } from "./transcript.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

function sumUsage(executions: ExecutionSummary[], transcript: Transcript): Usage {
  const usages = executions.map(({ id, usage }) => {
    const streamed = transcript.usage.get(id);
    return streamed && streamed.steps > usage.steps ? streamed : usage;
  });
  const sum = (key: keyof Usage): number => usages.reduce((total, usage) => total + usage[key], 0);
  return {
    steps: sum("steps"),
    input_tokens: sum("input_tokens"),
    output_tokens: sum("output_tokens"),
    cache_read_tokens: sum("cache_read_tokens"),
    cache_write_tokens: sum("cache_write_tokens"),
    cost_usd: sum("cost_usd"),
    unpriced_steps: sum("unpriced_steps"),
  };
}

interface Props {
  executions: ExecutionSummary[];
  current?: ExecutionSummary;
  transcript: Transcript;
}

export function SessionDetails({ executions, current, transcript }: Props) {
  const { me } = useAccount();
  const [runsShown, setRunsShown] = useState(LIMITS.inbox.diffExecutions);
  const usage = sumUsage(executions, transcript);
  const { todos } = transcript;
  const figures = {
    Cost: formatCost(usage),
    Steps: usage.steps,
    "Tokens in": compact.format(usage.input_tokens),
    "Tokens out": compact.format(usage.output_tokens),
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can only scroll what it can focus.
    <section class="details" aria-label="Details and changes" tabIndex={0}>
      <dl class="figures">
        {Object.entries(figures).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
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
      {executions
        .slice(-runsShown)
        .reverse()
        .map((execution) => (
          <Changes
            key={execution.id}
            execution={execution}
            title={executions.length > 1 ? `Changes: ${visibleLine(execution.title)}` : "Changes"}
            mayDecide={mayActOn(me, [execution], "approver")}
          />
        ))}
      {executions.length > runsShown && (
        <Button
          label="Show the changes of earlier runs"
          onClick={() => setRunsShown(runsShown + LIMITS.inbox.diffExecutions)}
        />
      )}
    </section>
  );
}
