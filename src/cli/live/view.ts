import { formatCost, formatWait } from "../../client/format.js";
import type { Execution, ExecutionEvent, Phase } from "../../client/index.js";
import { findShellCommand } from "../../client/narration.js";
import type { Usage } from "../../domain/schemas.js";
import { formatCount, formatDuration, shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { clip } from "../terminal/layout.js";
import type { Screen } from "../terminal/screen.js";
import { style } from "../terminal/style.js";
import { markedLines } from "./lines.js";
import type { MessageStream } from "./streamed-text.js";
import { Transcript } from "./transcript.js";

const SPINNER = [..."⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"];
const FRAME_MS = 120;
const SLOW_START_MS = 10_000;

export interface ViewOptions {
  createMessageStream?(): MessageStream;
  /** Ends the status line, in place of the cost and the way to leave. */
  statusEnd?: string[];
}

/** The transcript, above a line that says what is happening now. */
export class LiveView {
  readonly #transcript: Transcript;
  readonly #ticker: NodeJS.Timeout | undefined;
  #lines: string[] = [];
  #scheduled: NodeJS.Immediate | undefined;
  #phase: Phase;
  #usage: Usage;
  #todo: string | undefined;
  #wait: string | undefined;
  #connected = true;

  constructor(
    private readonly screen: Screen,
    private readonly execution: Execution,
    private readonly options: ViewOptions = {},
  ) {
    this.#transcript = new Transcript(execution.id, screen, options.createMessageStream);
    this.#phase = execution.phase;
    this.#usage = execution.usage;
    this.#ticker = screen.redraws ? setInterval(() => this.flush(), FRAME_MS).unref() : undefined;
  }

  show(event: ExecutionEvent): void {
    for (const line of this.#transcript.apply(event)) this.#lines.push(line);
    if (event.type === "usage.updated") this.#usage = event.usage;
    if (event.type === "execution.phase") {
      if (event.phase === "PAUSED") this.#warn(`Paused. To go on: holdfast resume ${shortId(this.execution.id)}`);
      else if (this.#phase === "PAUSED" && event.id > this.execution.last_event_id) this.#warn("Resumed.");
      this.#phase = event.phase;
    }
    if (event.type === "todos.updated" && !event.parent_call_id) {
      this.#todo = event.todos.find(({ status }) => status === "in_progress")?.content;
    }
    // One write for all the events that arrived together.
    this.#scheduled ??= setImmediate(() => this.flush());
  }

  /** A wait for a directory, a model or a host has an event of its own, so only the others add a line. */
  setWait(execution: Execution): void {
    const wait = formatWait(execution);
    const reason = execution.waiting_for?.reason;
    const hasNoEvent = reason === "slot" || reason === "session";
    if (wait && hasNoEvent && !this.#wait && !this.screen.redraws) this.#warn(wait);
    this.#wait = wait;
  }

  setConnected(connected: boolean): void {
    if (connected === this.#connected) return;
    this.#connected = connected;
    if (!this.screen.redraws) this.#warn(connected ? "Connected again." : "Lost the control plane. Reconnecting.");
    this.flush();
  }

  /** Puts everything shown so far on the screen, so that what is written next comes after it. */
  flush(): void {
    clearImmediate(this.#scheduled);
    this.#scheduled = undefined;
    const progress = this.screen.redraws ? [...this.#transcript.unfinished, "", this.#statusLine()] : [];
    this.screen.write(this.#lines.splice(0), progress);
  }

  close(): void {
    clearInterval(this.#ticker);
    clearImmediate(this.#scheduled);
    this.screen.write([...this.#lines.splice(0), ...this.#transcript.end()], []);
  }

  #warn(text: string): void {
    this.#lines.push(...markedLines(style.yellow("!"), text, this.screen.columns, style.yellow));
  }

  #activity(elapsedMs: number): string {
    if (!this.#connected) return "Lost the control plane. Reconnecting";
    if (this.#phase === "PAUSED") return "Paused";
    if (this.#phase === "WAITING_FOR_APPROVAL") return "Waiting for approval";
    if (this.#wait) return this.#wait.replace(/\.$/, "");
    if (this.#phase === "PENDING") return elapsedMs < SLOW_START_MS ? "Starting" : "Waiting for a worker";
    const commands = this.#transcript.runningCalls.filter((call) => findShellCommand(call) !== undefined).length;
    if (commands > 0) return commands === 1 ? "Running the command" : `Running ${commands} commands`;
    return this.#todo ? visibleLine(this.#todo) : "Working";
  }

  #statusLine(): string {
    const elapsedMs = Date.now() - Date.parse(this.execution.created_at);
    const spent = this.#usage.steps > 0 ? [formatCount(this.#usage.steps, "step"), formatCost(this.#usage)] : [];
    const parts = [
      this.#activity(elapsedMs),
      formatDuration(elapsedMs),
      ...(this.options.statusEnd ?? [...spent, "Ctrl-C to leave"]),
    ];
    const frame = SPINNER[Math.floor(Date.now() / FRAME_MS) % SPINNER.length] ?? "";
    return `${style.cyan(frame)} ${style.dim(clip(parts.join(" · "), this.screen.columns - 2))}`;
  }
}
