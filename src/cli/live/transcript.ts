import type { ExecutionEvent, ToolCall } from "../../client/index.js";
import {
  type DecidedEvent,
  describeCall,
  describeDecision,
  describeEditedCall,
  describeEvent,
  findShellCommand,
  isDelegation,
  isHiddenCall,
  type TypedEvent,
} from "../../client/narration.js";
import { withoutExitRemark } from "../../domain/call-result.js";
import { ASK_USER } from "../../domain/question.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { clip } from "../terminal/layout.js";
import { style } from "../terminal/style.js";
import * as lines from "./lines.js";
import { markedLines, truncateRows } from "./lines.js";
import { CallOutput, createPlainMessageStream, type MessageStream } from "./streamed-text.js";

const MIN_COLUMNS = 10;
const DECISION_MARKS = { good: style.green("✓"), bad: style.red("✗"), plain: style.yellow("–") };

/** The call that a sub-agent works for; undefined for the main agent. */
type Parent = string | undefined;

/** Turns events into lines of text. It does no I/O. */
export class Transcript {
  readonly #calls = new Map<string, ToolCall>();
  readonly #running = new Map<string, CallOutput | undefined>();
  readonly #messages = new Map<Parent, { messageId: string; stream: MessageStream }>();
  readonly #decisions = new DecisionLog();
  readonly #subagents: string[] = [];
  /** The call or message that the last line belongs to. */
  #lastSource: string | undefined;
  #finalLines: string[] = [];

  constructor(
    private readonly executionId: string,
    private readonly output: { readonly columns: number; readonly redraws: boolean },
    private readonly createMessageStream = createPlainMessageStream,
  ) {}

  /** Returns the lines that are final now. */
  apply(event: ExecutionEvent): string[] {
    const decided = this.#decisions.apply(event, this.#columns(undefined));
    if (decided.length > 0) this.#lastSource = "decision";
    this.#finalLines.push(...decided);
    this.#render(event);
    return this.#finalLines.splice(0);
  }

  /** Ends whatever is in mid-line, because the view is closing. */
  end(): string[] {
    this.#endAllMessages();
    for (const id of this.#running.keys()) this.#endOutput(id);
    return this.#finalLines.splice(0);
  }

  /** The lines that may still change. */
  get unfinished(): string[] {
    const messages = [...this.#messages].flatMap(([parent, { messageId, stream }]) => {
      const gap = this.#lastSource === messageId || parent ? [] : [""];
      const rows = stream.unfinished;
      return rows.length > 0 ? [...gap, ...this.#indented(parent, messageLines(rows))] : [];
    });
    const outputs = [...this.#running].flatMap(([id, output]) =>
      this.#indented(this.#calls.get(id)?.parent_call_id, outputLines(output?.window ?? [])),
    );
    return [...outputs, ...messages];
  }

  get runningCalls(): ToolCall[] {
    return [...this.#running.keys()].flatMap((id) => this.#calls.get(id) ?? []);
  }

  #render(event: ExecutionEvent): void {
    const columns = this.#columns("parent_call_id" in event ? event.parent_call_id : undefined);
    if (event.type === "text.delta") this.#appendText(event);
    else if (event.type === "call.updated") this.#updateCall(event.call);
    else if (event.type === "call.output") this.#appendOutput(event.call_id, event.text);
    else if (event.type === "user.message") this.#write("user", undefined, lines.userLines(event.text, columns));
    else if (event.type === "todos.updated") {
      this.#endMessage(event.parent_call_id);
      this.#write(`todos ${event.id}`, event.parent_call_id, lines.todoLines(event, columns));
    } else {
      if (event.type === "approval.offered" || event.type === "execution.phase") this.#endAllMessages();
      const notice = describeEvent(event);
      if (notice === undefined) return;
      this.#endAllMessages();
      this.#write("notice", undefined, markedLines(style.yellow("!"), notice, columns, style.yellow));
    }
  }

  #appendText({ parent_call_id: parent, message_id: messageId, text }: TypedEvent<"text.delta">): void {
    if (this.#messages.get(parent)?.messageId !== messageId) this.#endMessage(parent);
    const message = this.#messages.get(parent) ?? { messageId, stream: this.createMessageStream() };
    this.#messages.set(parent, message);
    this.#write(messageId, parent, messageLines(message.stream.push(text, this.#columns(parent) - 2)));
  }

  #endMessage(parent: Parent): void {
    const message = this.#messages.get(parent);
    if (message) this.#write(message.messageId, parent, messageLines(message.stream.end()));
    this.#messages.delete(parent);
  }

  #endAllMessages(): void {
    for (const parent of this.#messages.keys()) this.#endMessage(parent);
  }

  #updateCall(call: ToolCall): void {
    const { id, status, parent_call_id: parent } = call;
    const repeated = this.#calls.get(id)?.status === status;
    this.#calls.set(id, call);
    this.#endMessage(parent);
    // A held call is shown by its approval, and a skipped, rejected or answered one by the decision.
    if (repeated || ["PENDING", "WAITING_APPROVAL", "SKIPPED", "REJECTED"].includes(status)) {
      if (status !== "RUNNING" && !this.#running.get(id)) this.#running.delete(id);
      return;
    }
    if (isHiddenCall(call) || (call.tool === ASK_USER && status === "COMPLETED")) return;
    if (!this.#running.has(id)) this.#writeHeading(call);
    if (status === "RUNNING") return;
    this.#endMessage(id);
    const unstreamed = status === "COMPLETED" && findShellCommand(call) !== undefined && !this.#running.get(id);
    if (unstreamed && call.output) this.#appendOutput(id, withoutExitRemark(call.output));
    this.#endOutput(id);
    const columns = this.#columns(parent);
    this.#writeForCall(id, [...lines.editLines(call, columns), ...lines.outcomeLines(call, columns)]);
    this.#running.delete(id);
  }

  #writeHeading(call: ToolCall): void {
    const columns = this.#columns(call.parent_call_id);
    const heading = isDelegation(call)
      ? lines.delegationLines(call, this.#subagentLabel(call.id), columns)
      : lines.callLines(call, columns);
    this.#write(call.id, call.parent_call_id, heading);
    this.#running.set(call.id, undefined);
  }

  #appendOutput(id: string, text: string): void {
    const output = this.#running.get(id) ?? new CallOutput(this.output.redraws);
    this.#running.set(id, output);
    this.#writeForCall(id, outputLines(output.push(text, this.#columns(this.#calls.get(id)?.parent_call_id) - 4)));
  }

  #endOutput(id: string): void {
    const howToSeeAll = `holdfast output ${shortId(this.executionId)} ${shortId(id)}`;
    this.#writeForCall(id, outputLines(this.#running.get(id)?.end(howToSeeAll) ?? []));
  }

  /** More lines of a call, under a reminder of which one if something else came between. */
  #writeForCall(id: string, rows: string[]): void {
    const call = this.#calls.get(id);
    const parent = call?.parent_call_id;
    const interrupted = call && rows.length > 0 && this.#lastSource !== id;
    const reminder = interrupted
      ? [style.dim(clip(`↳ ${visibleLine(describeCall(call))}`, this.#columns(parent)))]
      : [];
    this.#write(id, parent, [...reminder, ...rows]);
  }

  #write(source: string, parent: Parent, rows: string[]): void {
    if (rows.length === 0) return;
    // One-line calls in a row read as a list; anything else follows a blank line.
    const listed = [source, this.#lastSource].every((id) => {
      const call = this.#calls.get(id ?? "");
      return call && findShellCommand(call) === undefined;
    });
    if (this.#lastSource !== undefined && this.#lastSource !== source && !parent && !listed) this.#finalLines.push("");
    this.#lastSource = source;
    for (const row of this.#indented(parent, rows)) this.#finalLines.push(row);
  }

  #subagentLabel(delegatingId: string): string {
    if (!this.#subagents.includes(delegatingId)) this.#subagents.push(delegatingId);
    return `[${this.#subagents.indexOf(delegatingId) + 1}]`;
  }

  #indented(parent: Parent, rows: string[]): string[] {
    return parent ? rows.map((row) => `  ${style.dim(this.#subagentLabel(parent))} ${row}`) : rows;
  }

  #columns(parent: Parent): number {
    return Math.max(MIN_COLUMNS, this.output.columns - (parent ? this.#subagentLabel(parent).length + 3 : 0));
  }
}

const messageLines = (rows: string[]): string[] => rows.map((row) => `  ${row}`.trimEnd());

const outputLines = (rows: string[]): string[] => rows.map((row) => `  ${style.dim("│")} ${row}`.trimEnd());

/** Formats each decision, with the call that it was about. */
class DecisionLog {
  readonly #subjects = new Map<string, string>();
  /** A decision to approve is shown one event late: only the update of its call, which follows at once, shows an edit. */
  #delayed: DecidedEvent | undefined;

  apply(event: ExecutionEvent, columns: number): string[] {
    const edit = event.type === "call.updated" && event.call.edited ? describeEditedCall(event.call) : undefined;
    const rows = this.#delayed ? this.#format(this.#delayed, columns, edit) : [];
    this.#delayed = undefined;
    if (event.type === "approval.offered")
      this.#subjects.set(event.approval.id, visibleLine(describeCall(event.approval)));
    if (event.type !== "approval.decided") return rows;
    if (event.action !== "approve" || event.state === "open") return [...rows, ...this.#format(event, columns)];
    this.#delayed = event;
    return rows;
  }

  #format(event: DecidedEvent, columns: number, edit?: string): string[] {
    const original = this.#subjects.get(event.approval_id) ?? "";
    const isEdit = edit !== undefined && edit !== original;
    const { tone, words } = describeDecision(event, isEdit);
    const comment = event.comment ? truncateRows(markedLines(" ", `“${event.comment}”`, columns, style.dim)) : [];
    const asked = isEdit ? [`  ${style.dim(clip(`The agent asked for: ${original}`, columns - 2))}`] : [];
    return [`${DECISION_MARKS[tone]} ${clip(`${words}: ${edit ?? original}`, columns - 2)}`, ...asked, ...comment];
  }
}
