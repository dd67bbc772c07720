import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { ToolCall } from "../../client/index.js";
import { findShellCommand } from "../../client/narration.js";
import { visibleLine } from "../../domain/visible.js";
import { WholeCall } from "../approvals/call.js";
import { VerdictLine } from "../approvals/verdict.js";
import { Icon } from "../controls/icon.js";
import { Exact, Prose } from "../text/shown.js";
import { Output } from "./output.js";
import { Todos } from "./todos.js";
import type { CallEntry } from "./transcript.js";

/** A task this short is whole in its heading. */
const SHORT_TASK_CHARS = 20;

const STATUSES: Record<ToolCall["status"], [words: string, tone: string]> = {
  PENDING: ["Pending", ""],
  WAITING_APPROVAL: ["Waiting", "warn"],
  RUNNING: ["Running", "live"],
  COMPLETED: ["Done", "good"],
  FAILED: ["Failed", "bad"],
  SKIPPED: ["Skipped", ""],
  REJECTED: ["Rejected", "bad"],
  DENIED: ["Denied by policy", "bad"],
  CANCELLED: ["Cancelled", ""],
  UNKNOWN: ["Outcome unknown", "bad"],
};

function Status({ call: { status, exit_code } }: { call: ToolCall }) {
  const hasExited = status === "COMPLETED" && exit_code !== undefined;
  const [words, tone] = hasExited ? [`Exit ${exit_code}`, exit_code === 0 ? "good" : "bad"] : STATUSES[status];
  return <span class={`pill ${tone}`}>{words}</span>;
}

function Verdicts({ entry: { verdicts, call } }: { entry: CallEntry }) {
  if (verdicts.length === 0) return null;
  return (
    <div class="verdicts">
      {verdicts.map((verdict) => (
        <VerdictLine verdict={verdict} />
      ))}
      {call.edited && <span class="muted">The call was edited.</span>}
    </div>
  );
}

/** `children` are the entries of a sub-agent. */
export function CallView({ entry, children }: { entry: CallEntry; children: ComponentChildren }) {
  const [wanted, setWanted] = useState<boolean>();
  const { call } = entry;
  // Its card stands right below the transcript. A sub-agent's call stays, to show who is asking.
  if (call.status === "WAITING_APPROVAL" && entry.verdicts.length === 0 && !entry.parent) return null;
  const command = findShellCommand(call);
  // The verdict says all there is to say of a call that a person turned down.
  const output = call.status !== "SKIPPED" && call.status !== "REJECTED" && <Output entry={entry} />;

  if (command !== undefined) {
    return (
      <div class="call boxed">
        <div class="call-head">
          <Icon name="terminal" />
          <Exact text={command} />
          <Status call={call} />
        </div>
        {output}
        <Verdicts entry={entry} />
      </div>
    );
  }

  const isDelegation = call.tool === "task";
  const isOpen = wanted ?? (isDelegation ? call.status !== "COMPLETED" : call.status === "DENIED");
  const task = typeof call.args.description === "string" ? call.args.description : call.message;
  return (
    <div class={`call ${isDelegation || isOpen ? "boxed" : ""}`}>
      <div class="call-head">
        <button type="button" class="disclosure" aria-expanded={isOpen} onClick={() => setWanted(!isOpen)}>
          <Icon name="right" />
          {isDelegation && <strong>Sub-agent</strong>}{" "}
          <span class="clip">{visibleLine(isDelegation ? task.replace(/\s+/g, " ").trim() : call.message)}</span>
        </button>
        {(isDelegation || call.status !== "COMPLETED") && <Status call={call} />}
      </div>
      {isOpen && (
        <div class="call-body">
          {isDelegation ? (
            <>
              {task.length > SHORT_TASK_CHARS && (
                <p class="prose muted">
                  <Prose text={task} />
                </p>
              )}
              {entry.todos.length > 0 && <Todos todos={entry.todos} />}
              {children}
            </>
          ) : (
            <WholeCall tool={call.tool} args={call.args} />
          )}
        </div>
      )}
      {isOpen && !(isDelegation && call.status === "COMPLETED" && entry.entries.length > 0) && output}
      <Verdicts entry={entry} />
    </div>
  );
}
