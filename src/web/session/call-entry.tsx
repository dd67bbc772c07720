import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { ToolCall } from "../../client/index.js";
import { findShellCommand, isDelegation } from "../../client/narration.js";
import { withoutExitRemark } from "../../domain/call-result.js";
import { LIMITS } from "../../domain/limits.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { CallArguments } from "../approvals/details.js";
import { Button } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { DecisionLine, ErrorMessage, TodoList } from "../components/status.js";
import { ExactText, Prose } from "../components/text.js";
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
      <CallDecisions entry={entry} />
    </div>
  );
}

function CallStatus({ call: { status, exit_code } }: { call: ToolCall }) {
  const hasExited = status === "COMPLETED" && exit_code !== undefined;
  const [words, tone] = hasExited ? [`Exit ${exit_code}`, exit_code === 0 ? "good" : "bad"] : STATUSES[status];
  return <span class={`pill ${tone}`}>{words}</span>;
}

function CallDecisions({ entry: { decisions, call } }: { entry: CallEntry }) {
  if (decisions.length === 0) return null;
  return (
    <div class="verdicts">
      {decisions.map((decision) => (
        <DecisionLine decision={decision} />
      ))}
      {call.edited && <span class="muted">The call was edited.</span>}
    </div>
  );
}

/** The end of what a call printed, and all of it on request. */
function CallOutput({ entry: { call, output, executionId } }: { entry: CallEntry }) {
  const [isWhole, setWhole] = useState(false);
  const isFinished = call.output !== undefined;
  // Long output is not streamed to its end, but the result has its tail, and says why a call failed.
  const prefersResult = isFinished && (call.output_bytes !== undefined || call.status !== "COMPLETED" || !output);
  const text = (prefersResult ? withoutExitRemark(call.output ?? "") : output).trimEnd();
  const tail = takeTail(text);
  const isCut = tail.length < text.length;
  if (!text) return null;
  return (
    <div class="output">
      {isCut && (
        <button type="button" class="more" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
          {isWhole ? "Show only the end" : "Show all output"}
        </button>
      )}
      {isWhole && prefersResult ? (
        <PagedOutput executionId={executionId} callId={call.id} />
      ) : (
        <OutputText text={isWhole ? text : tail} isTall={isWhole} />
      )}
    </div>
  );
}

function takeTail(text: string): string {
  const start = Math.max(0, text.length - LIMITS.inbox.outputChars);
  return text.slice(start).split("\n").slice(-LIMITS.inbox.outputLines).join("\n");
}

function OutputText({ text, isTall }: { text: string; isTall: boolean }) {
  return useMemo(
    () => (
      <pre class={isTall ? "tall" : ""} tabIndex={isTall ? 0 : undefined}>
        <Prose text={text} />
      </pre>
    ),
    [text, isTall],
  );
}

function PagedOutput({ executionId, callId }: { executionId: string; callId: string }) {
  const { client } = useAccount();
  const [offsets, setOffsets] = useState([0]);
  const offset = offsets.at(-1) ?? 0;
  const { value: page, error } = useQuery(
    () => client.executions.output(executionId, callId, { offset, limit: LIMITS.inbox.outputPageBytes }),
    [offset],
  );
  if (!page) return <ErrorMessage error={error} />;
  const next = page.offset === offset ? page.next_offset : null;
  const figure = (bytes: number): string => bytes.toLocaleString("en");
  const pageButton = (label: string, target: number[] | false) => (
    <Button label={label} look="small" aria-disabled={!target} onClick={() => target && setOffsets(target)} />
  );
  return (
    <>
      <OutputText key={page.offset} text={page.text} isTall />
      <ErrorMessage error={error} />
      {page.size > LIMITS.inbox.outputPageBytes && (
        <div class="buttons paging">
          <span class="muted">
            Bytes {figure(page.offset)} to {figure(page.next_offset ?? page.size)} of {figure(page.size)}
          </span>
          {pageButton("Previous page", offset > 0 && offsets.slice(0, -1))}
          {pageButton("Next page", next !== null && [...offsets, next])}
        </div>
      )}
    </>
  );
}
