// What the terminal and the page both say of calls, decisions and events.
import type { ExecutionEvent } from "../api/events.js";
import type { ToolCall } from "../api/executions.js";
import { durationOf } from "../domain/text.js";
import { visibleLine } from "../domain/visible.js";

export type EventOf<Type> = Extract<ExecutionEvent, { type: Type }>;
export type Decided = EventOf<"approval.decided">;

export interface Verdict {
  words: string;
  tone: "good" | "bad" | "plain";
  comment?: string;
}

const MAX_NAMED_PATHS = 5;

/** The shell command of a call, if it is one. */
export const commandOf = ({ tool, args }: Pick<ToolCall, "tool" | "args">): string | undefined =>
  tool === "execute" && typeof args.command === "string" ? args.command : undefined;

export const subjectOf = (call: Pick<ToolCall, "tool" | "args" | "message">): string => commandOf(call) ?? call.message;

export function verdictOf(decided: Pick<Decided, "action" | "state" | "by" | "comment">, isEdit = false): Verdict {
  const { action, state, comment } = decided;
  const by = visibleLine(decided.by);
  if (action === "expire") return { words: "Expired, which counts as a rejection", tone: "bad" };
  if (action === "reject") return { words: `Rejected by ${by}`, tone: "bad", comment };
  if (action === "skip") return { words: `Skipped by ${by}`, tone: "plain", comment };
  const reach = action === "approve_all" ? ", with all later calls of this tool" : "";
  const more = state === "open" ? ", and another approver is needed" : reach;
  return { words: `${isEdit ? "Edited and approved" : "Approved"} by ${by}${more}`, tone: "good", comment };
}

const listOf = (paths: readonly string[]): string =>
  [...paths.slice(0, MAX_NAMED_PATHS).map(visibleLine), ...(paths.length > MAX_NAMED_PATHS ? ["…"] : [])].join(", ");

/** What Holdfast itself has to say about an event, if anything. */
export function noticeOf(event: ExecutionEvent): string | undefined {
  switch (event.type) {
    case "notice":
      return event.text;
    case "model.retrying":
      return `Asking the model again in ${durationOf(Math.max(1000, event.wait_ms))}: ${event.reason}`;
    case "turn.recovered":
      return "The turn was cut off, and a worker has picked it up. No command runs twice.";
    case "drift.accepted":
      return `The workspace had changed, which ${visibleLine(event.by)} accepted: ${listOf(event.changed_paths)}`;
    case "approval.offered": {
      const paths = event.approval.changed_paths ?? [];
      return paths.length > 0
        ? `The call did not run, and is asked again after a change to ${listOf(paths)}`
        : undefined;
    }
    default:
      return undefined;
  }
}
