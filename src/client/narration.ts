// What the terminal and the page both say of calls, decisions and events.
import type { ExecutionEvent } from "../api/events.js";
import type { ToolCall } from "../api/executions.js";
import type { Plan } from "../api/plans.js";
import { ASK_USER } from "../domain/question.js";
import { formatDuration } from "../domain/text.js";
import { visibleLine } from "../domain/visible.js";

const MAX_NAMED_PATHS = 5;

export type TypedEvent<Type> = Extract<ExecutionEvent, { type: Type }>;

export type DecidedEvent = TypedEvent<"approval.decided">;

type Call = Pick<ToolCall, "tool" | "args">;

export interface DecisionSummary {
  words: string;
  tone: "good" | "bad" | "plain";
  comment?: string;
}

export type Todo = TypedEvent<"todos.updated">["todos"][number];

/** The shell command of a call, if it is one. */
export const findShellCommand = ({ tool, args }: Call): string | undefined =>
  tool === "execute" && typeof args.command === "string" ? args.command : undefined;

export const describeCall = (call: Pick<ToolCall, "tool" | "args" | "message">): string =>
  findShellCommand(call) ?? call.message;

/** A tool's message still describes the call as the model made it, so an edit is described by its arguments. */
export const describeEditedCall = (call: Call): string =>
  visibleLine(findShellCommand(call) ?? `${call.tool} ${JSON.stringify(call.args)}`);

/** A call's shell command, if it is one, and all its other arguments. */
export function splitArguments(call: Call) {
  const command = findShellCommand(call);
  return { command, others: Object.entries(call.args).filter(([name]) => command === undefined || name !== "command") };
}

export function referToCall(call: Call): string {
  if (findShellCommand(call) === undefined) return `this call to ${visibleLine(call.tool)}`;
  return call.args.background === true ? "this background command" : "this command";
}

export function formatApprovalQuestion(call: Call): string {
  if (call.tool === ASK_USER) return "The agent asks";
  if (call.tool === "allow_host") return "Let sandboxed commands connect to this host?";
  return `${findShellCommand(call) === undefined ? "Allow" : "Run"} ${referToCall(call)}?`;
}

export const isDelegation = ({ tool }: Call): boolean => tool === "task";

/** The todo list itself is shown, so the call that writes it is only worth a line when it fails. */
export const isHiddenCall = ({ tool, status }: ToolCall): boolean => tool === "write_todos" && status !== "FAILED";

export const formatTodoProgress = (todos: Todo[]): string =>
  `${todos.filter(({ status }) => status === "completed").length} of ${todos.length} done`;

export function describeDecision(
  decided: Pick<DecidedEvent, "action" | "state" | "by" | "comment">,
  isEdit = false,
): DecisionSummary {
  const { action, state, comment } = decided;
  const by = visibleLine(decided.by);
  if (action === "expire") return { words: "Expired, which counts as a rejection", tone: "bad" };
  if (action === "reject") return { words: `Rejected by ${by}`, tone: "bad", comment };
  if (action === "answer") return { words: `Answered by ${by}`, tone: "good", comment };
  if (action === "skip") return { words: `Skipped by ${by}`, tone: "plain", comment };
  const reach = action === "approve_all" ? ", with all later calls of this tool" : "";
  const more = state === "open" ? ", and another approver is needed" : reach;
  return { words: `${isEdit ? "Edited and approved" : "Approved"} by ${by}${more}`, tone: "good", comment };
}

export function describePlan({ state, decided_by = "", edited }: Plan): string {
  const by = visibleLine(decided_by);
  return {
    open: "The plan waits for a decision",
    approved: `The plan was ${edited ? "edited and approved" : "approved"} by ${by}`,
    sent_back: `The plan was sent back by ${by}`,
    replaced: "The plan was replaced by a later message",
  }[state];
}

const formatPaths = (paths: readonly string[]): string =>
  [...paths.slice(0, MAX_NAMED_PATHS).map(visibleLine), ...(paths.length > MAX_NAMED_PATHS ? ["…"] : [])].join(", ");

/** What Holdfast itself has to say about an event, if anything. */
export function describeEvent(event: ExecutionEvent): string | undefined {
  switch (event.type) {
    case "notice":
      return event.text;
    case "model.retrying":
      return `Asking the model again in ${formatDuration(Math.max(1000, event.wait_ms))}: ${event.reason}`;
    case "turn.recovered":
      return "The turn was cut off, and a worker has picked it up. No command runs twice.";
    case "drift.accepted":
      return `The workspace had changed, which ${visibleLine(event.by)} accepted: ${formatPaths(event.changed_paths)}`;
    case "approval.offered":
      if (!event.approval.changed_paths?.length) return undefined;
      return `The call did not run, and is asked again after a change to ${formatPaths(event.approval.changed_paths)}`;
    default:
      return undefined;
  }
}
