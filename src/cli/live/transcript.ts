import type { ExecutionEvent, ToolCall } from "../../client/index.js";
import { commandOf, type EventOf, noticeOf, subjectOf } from "../../client/narration.js";
import { withoutExitRemark } from "../../domain/call-result.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { clip } from "../terminal/layout.js";
import { style } from "../terminal/style.js";
import { CallOutput } from "./call-output.js";
import { Decisions } from "./decisions.js";
import * as lines from "./lines.js";
import { RowStream } from "./row-stream.js";

const MIN_COLUMNS = 10;
const TODO_TOOL = "write_todos";
const DELEGATING_TOOL = "task";

/** The call that a sub-agent works for; undefined for the main agent. */
type Parent = string | undefined;

/** Turns events into the lines that tell them. It does no I/O. */
export class Transcript {
  readonly #calls = new Map<string, ToolCall>();
  readonly #running = new Map<string, CallOutput | undefined>();
  readonly #speech = new Map<Parent, { messageId: string; stream: RowStream }>();
  readonly #decisions = new Decisions();
  readonly #subagents: string[] = [];
  /** The call or message that the last line belongs to. */
  #speaker: string | undefined;
  #kept: string[] = [];

  constructor(
    private readonly executionId: string,
    private readonly output: { readonly columns: number; readonly redraws: boolean },
  ) {}

  /** Returns the lines that are final now. */
  apply(event: ExecutionEvent): string[] {
    const decided = this.#decisions.apply(event, this.#columns(undefined));
    if (decided.length > 0) this.#speaker = "decision";
    this.#kept.push(...decided);
    this.#tell(event);
    return this.#kept.splice(0);
  }

  /** Ends whatever is in mid-line, because the view is closing. */
  end(): string[] {
    this.#endAllSpeech();
    for (const id of this.#running.keys()) this.#endOutput(id);
    return this.#kept.splice(0);
  }

  /** The lines that may still change. */
  get unfinished(): string[] {
    const speech = [...this.#speech].flatMap(([parent, { messageId, stream }]) => {
      const gap = this.#speaker === messageId || parent ? [] : [""];
      return stream.unfinished ? [...gap, ...this.#indented(parent, speechLines([stream.unfinished]))] : [];
    });
    const outputs = [...this.#running].flatMap(([id, output]) =>
      this.#indented(this.#calls.get(id)?.parent_call_id, outputLines(output?.window ?? [])),
    );
    return [...outputs, ...speech];
  }

  get runningCalls(): ToolCall[] {
    return [...this.#running.keys()].flatMap((id) => this.#calls.get(id) ?? []);
  }

  #tell(event: ExecutionEvent): void {
    const columns = this.#columns("parent_call_id" in event ? event.parent_call_id : undefined);
    if (event.type === "text.delta") this.#speak(event);
    else if (event.type === "call.updated") this.#update(event.call);
    else if (event.type === "call.output") this.#stream(event.call_id, event.text);
    else if (event.type === "user.message") this.#keep("user", undefined, lines.userLines(event.text, columns));
    else if (event.type === "todos.updated") {
      this.#endSpeech(event.parent_call_id);
      this.#keep(`todos ${event.id}`, event.parent_call_id, lines.todoLines(event, columns));
    } else {
      if (event.type === "approval.offered" || event.type === "execution.phase") this.#endAllSpeech();
      const notice = noticeOf(event);
      if (notice === undefined) return;
      this.#endAllSpeech();
      this.#keep("notice", undefined, lines.entry(style.yellow("!"), notice, columns, style.yellow));
    }
  }

  #speak({ parent_call_id: parent, message_id: messageId, text }: EventOf<"text.delta">): void {
    if (this.#speech.get(parent)?.messageId !== messageId) this.#endSpeech(parent);
    const speech = this.#speech.get(parent) ?? { messageId, stream: new RowStream() };
    this.#speech.set(parent, speech);
    this.#keep(messageId, parent, speechLines(speech.stream.push(text, this.#columns(parent) - 2)));
  }

  #endSpeech(parent: Parent): void {
    const speech = this.#speech.get(parent);
    if (speech) this.#keep(speech.messageId, parent, speechLines(speech.stream.end()));
    this.#speech.delete(parent);
  }

  #endAllSpeech(): void {
    for (const parent of this.#speech.keys()) this.#endSpeech(parent);
  }

  #update(call: ToolCall): void {
    const { id, status, parent_call_id: parent } = call;
    const repeated = this.#calls.get(id)?.status === status;
    this.#calls.set(id, call);
    this.#endSpeech(parent);
    // A held call is told by its offer, and a skipped or rejected one by the decision.
    if (repeated || ["PENDING", "WAITING_APPROVAL", "SKIPPED", "REJECTED"].includes(status)) {
      if (status !== "RUNNING" && !this.#running.get(id)) this.#running.delete(id);
      return;
    }
    if (call.tool === TODO_TOOL && status !== "FAILED") return;
    if (!this.#running.has(id)) this.#introduce(call);
    if (status === "RUNNING") return;
    this.#endSpeech(id);
    const unstreamed = status === "COMPLETED" && commandOf(call) !== undefined && !this.#running.get(id);
    if (unstreamed && call.output) this.#stream(id, withoutExitRemark(call.output));
    this.#endOutput(id);
    const columns = this.#columns(parent);
    this.#continue(id, [...lines.editLines(call, columns), ...lines.outcomeLines(call, columns)]);
    this.#running.delete(id);
  }

  #introduce(call: ToolCall): void {
    const columns = this.#columns(call.parent_call_id);
    const heading =
      call.tool === DELEGATING_TOOL
        ? lines.delegationLines(call, this.#labelOf(call.id), columns)
        : lines.callLines(call, columns);
    this.#keep(call.id, call.parent_call_id, heading);
    this.#running.set(call.id, undefined);
  }

  #stream(id: string, text: string): void {
    const output = this.#running.get(id) ?? new CallOutput(this.output.redraws);
    this.#running.set(id, output);
    this.#continue(id, outputLines(output.push(text, this.#columns(this.#calls.get(id)?.parent_call_id) - 4)));
  }

  #endOutput(id: string): void {
    const howToSeeAll = `holdfast output ${shortId(this.executionId)} ${shortId(id)}`;
    this.#continue(id, outputLines(this.#running.get(id)?.end(howToSeeAll) ?? []));
  }

  /** More lines of a call, under a reminder of which one if something else came between. */
  #continue(id: string, rows: string[]): void {
    const call = this.#calls.get(id);
    const parent = call?.parent_call_id;
    const interrupted = call && rows.length > 0 && this.#speaker !== id;
    const reminder = interrupted ? [style.dim(clip(`↳ ${visibleLine(subjectOf(call))}`, this.#columns(parent)))] : [];
    this.#keep(id, parent, [...reminder, ...rows]);
  }

  #keep(speaker: string, parent: Parent, rows: string[]): void {
    if (rows.length === 0) return;
    // One-line calls in a row read as a list; anything else gets air.
    const listed = [speaker, this.#speaker].every((id) => {
      const call = this.#calls.get(id ?? "");
      return call && commandOf(call) === undefined;
    });
    if (this.#speaker !== undefined && this.#speaker !== speaker && !parent && !listed) this.#kept.push("");
    this.#speaker = speaker;
    for (const row of this.#indented(parent, rows)) this.#kept.push(row);
  }

  #labelOf(delegatingId: string): string {
    if (!this.#subagents.includes(delegatingId)) this.#subagents.push(delegatingId);
    return `[${this.#subagents.indexOf(delegatingId) + 1}]`;
  }

  #indented(parent: Parent, rows: string[]): string[] {
    return parent ? rows.map((row) => `  ${style.dim(this.#labelOf(parent))} ${row}`) : rows;
  }

  #columns(parent: Parent): number {
    return Math.max(MIN_COLUMNS, this.output.columns - (parent ? this.#labelOf(parent).length + 3 : 0));
  }
}

const speechLines = (rows: string[]): string[] => rows.map((row) => `  ${lines.emphasised(row)}`.trimEnd());

const outputLines = (rows: string[]): string[] => rows.map((row) => `  ${style.dim("│")} ${row}`.trimEnd());
