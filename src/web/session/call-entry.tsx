import type { ComponentChildren } from "preact";
import { useContext, useState } from "preact/hooks";
import type { ToolCall } from "../../client/index.js";
import { describeEditedCall, findShellCommand, isDelegation } from "../../client/narration.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useMutation } from "../api-hooks.js";
import { CallArguments } from "../approvals/details.js";
import { Button } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { DecisionLine, ErrorMessage, TodoList } from "../components/status.js";
import { ExactText, InlineName, Prose } from "../components/text.js";
import { CallOutput } from "./call-output.js";
import { RightsContext } from "./rights.js";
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

const BACKGROUND_STATUSES: Record<NonNullable<ToolCall["background"]>, [words: string, tone: string]> = {
  running: ["In the background", "live"],
  exited: STATUSES.COMPLETED,
  stopped: ["Stopped", ""],
  unknown: STATUSES.UNKNOWN,
};

export function CallView({ entry, subagentEntries }: { entry: CallEntry; subagentEntries: ComponentChildren }) {
  const [wanted, setWanted] = useState<boolean>();
  const { call } = entry;
  // Its card stands right below the transcript. A sub-agent's call stays, to show who is asking.
  if (call.status === "WAITING_APPROVAL" && entry.decisions.length === 0 && !entry.parent) return null;
  const command = findShellCommand(call);
  // The decision says all there is to say of a call that a person turned down.
  const output = call.status !== "SKIPPED" && call.status !== "REJECTED" && <CallOutput entry={entry} />;

  if (command !== undefined) {
    return (
      <div class="call boxed">
        <div class="call-head">
          <Icon name="terminal" />
          <ExactText text={command} />
          <CallStatus call={call} />
        </div>
        {output}
        <InterruptButton entry={entry} />
        <CallDecisions entry={entry} />
      </div>
    );
  }

  const isSubagent = isDelegation(call);
  const isOpen = wanted ?? (isSubagent ? call.status !== "COMPLETED" : call.status === "DENIED");
  const task = typeof call.args.description === "string" ? call.args.description : call.message;
  return (
    <div class={`call ${isSubagent || isOpen ? "boxed" : ""}`}>
      <div class="call-head">
        <button type="button" class="disclosure" aria-expanded={isOpen} onClick={() => setWanted(!isOpen)}>
          <Icon name="right" />
          {isSubagent && <strong>Sub-agent</strong>}{" "}
          <span class="clip">{visibleLine(isSubagent ? task.replace(/\s+/g, " ").trim() : call.message)}</span>
        </button>
        {(isSubagent || call.status !== "COMPLETED") && <CallStatus call={call} />}
      </div>
      {isOpen && isSubagent && (
        <div class="call-body">
          {task.length > SHORT_TASK_CHARS && (
            <p class="prose muted">
              <Prose text={task} />
            </p>
          )}
          {entry.todos.length > 0 && <TodoList todos={entry.todos} />}
          {subagentEntries}
        </div>
      )}
      {isOpen && !isSubagent && (
        <div class="call-body">
          <CallArguments tool={call.tool} args={call.args} />
        </div>
      )}
      {isOpen && !(isSubagent && call.status === "COMPLETED" && entry.entries.length > 0) && output}
      {call.tool === "wait" && <InterruptButton entry={entry} />}
      <CallDecisions entry={entry} />
    </div>
  );
}

function CallStatus({ call: { status, background, exit_code } }: { call: ToolCall }) {
  const hasExited = status === "COMPLETED" && exit_code !== undefined && background !== "stopped";
  const state = background ? BACKGROUND_STATUSES[background] : STATUSES[status];
  const [words, tone] = hasExited ? [`Exit ${exit_code}`, exit_code === 0 ? "good" : "bad"] : state;
  return <span class={`pill ${tone}`}>{words}</span>;
}

function CallDecisions({ entry: { decisions, call } }: { entry: CallEntry }) {
  if (decisions.length === 0) return null;
  // An approval is not good news while its call has yet to start.
  const isDue = call.status === "PENDING" || call.status === "WAITING_APPROVAL";
  return (
    <div class="verdicts">
      {decisions.map((decision) => (
        <DecisionLine decision={isDue ? { ...decision, tone: "plain" } : decision} />
      ))}
      {call.edited && !call.original_args && <span class="muted">The call was edited.</span>}
      {call.original_args && (
        <span class="muted prose">
          The agent asked for <InlineName text={describeEditedCall({ tool: call.tool, args: call.original_args })} />
        </span>
      )}
    </div>
  );
}

/** Stops a command, or ends a wait, and lets the run go on. */
function InterruptButton({ entry: { call, executionId } }: { entry: CallEntry }) {
  const { client } = useAccount();
  const { interruptibleId } = useContext(RightsContext);
  const { mutate, isBusy, error } = useMutation();
  const isRunning = call.status === "RUNNING" || call.background === "running";
  if (!isRunning || executionId !== interruptibleId) return null;
  return (
    <div class="call-actions">
      <Button
        label={call.tool === "wait" ? "Stop waiting" : "Interrupt"}
        look="small"
        icon="stop"
        aria-disabled={isBusy}
        onClick={() => mutate(() => client.executions.interrupt(executionId, { call_id: call.id }))}
      />
      <ErrorMessage error={error} />
    </div>
  );
}
