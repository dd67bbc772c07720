import type { ExecutionEvent, ToolCall } from "../../client/index.js";
import { commandOf, type Decided, subjectOf, verdictOf } from "../../client/narration.js";
import { visibleLine } from "../../domain/visible.js";
import { clip } from "../terminal/layout.js";
import { style } from "../terminal/style.js";
import { brief, entry } from "./lines.js";

const MARKS = { good: style.green("✓"), bad: style.red("✗"), plain: style.yellow("–") };

/** A tool's message still describes the call as it was offered, so an edit is told by its arguments. */
export const editOf = (call: Pick<ToolCall, "tool" | "args">): string =>
  visibleLine(commandOf(call) ?? `${call.tool} ${JSON.stringify(call.args)}`);

/** Tells each decision, with the call that it was about. */
export class Decisions {
  readonly #subjects = new Map<string, string>();
  /** An approval is told one event late: only the update of its call, which follows at once, shows an edit. */
  #held: Decided | undefined;

  apply(event: ExecutionEvent, columns: number): string[] {
    const edit = event.type === "call.updated" && event.call.edited ? editOf(event.call) : undefined;
    const told = this.#held ? this.#linesOf(this.#held, columns, edit) : [];
    this.#held = undefined;
    if (event.type === "approval.offered")
      this.#subjects.set(event.approval.id, visibleLine(subjectOf(event.approval)));
    if (event.type !== "approval.decided") return told;
    if (event.action !== "approve" || event.state === "open") return [...told, ...this.#linesOf(event, columns)];
    this.#held = event;
    return told;
  }

  #linesOf(event: Decided, columns: number, edit?: string): string[] {
    const offered = this.#subjects.get(event.approval_id) ?? "";
    const { tone, words } = verdictOf(event, edit !== undefined && edit !== offered);
    const comment = event.comment ? brief(entry(" ", `“${event.comment}”`, columns, style.dim)) : [];
    return [`${MARKS[tone]} ${clip(`${words}: ${edit ?? offered}`, columns - 2)}`, ...comment];
  }
}
