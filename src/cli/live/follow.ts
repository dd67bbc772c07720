import type { ReadStream } from "node:tty";
import type { Approval, Client, Execution, ExecutionEvent } from "../../client/index.js";
import { type EndedPhase, hasEnded } from "../../domain/execution.js";
import { waitAtMost } from "../../domain/time.js";
import { formatCard, withFullDirectory } from "../approvals/card.js";
import { retryWhileUnavailable } from "../control-plane.js";
import { EXIT } from "../exit.js";
import { withDialog } from "../terminal/dialog.js";
import { Keyboard } from "../terminal/keyboard.js";
import { formatJson, hasTerminal, note, printJson } from "../terminal/print.js";
import { Screen } from "../terminal/screen.js";
import { Dialogs } from "./dialogs.js";
import { detachedLines, endedLines, nextStepLines, resultLines, waitingLines } from "./summary.js";
import { LiveView, type ViewOptions } from "./view.js";

const EXIT_STATUS: Record<StopReason, number> = {
  COMPLETED: EXIT.completed,
  FAILED: EXIT.failed,
  TERMINATED: EXIT.failed,
  CANCELLED: EXIT.cancelled,
  waiting: EXIT.waiting,
  detached: EXIT.completed,
  // What shells expect of a program that SIGINT stopped.
  interrupted: EXIT.cancelled,
};

const WAIT_POLL_MS = 1000;

/** Events that cannot open or close an approval, or end the execution. */
const STREAMING_EVENTS: ExecutionEvent["type"][] = ["text.delta", "call.output", "usage.updated", "todos.updated"];

export interface FollowOptions {
  /** Print the execution once, where the live view would end. */
  json?: boolean;
  /** Print each event as a line of JSON. */
  events?: boolean;
  /** With no terminal, go on following while someone else decides. */
  wait?: boolean;
  /** Where keys come from, when standard input was used for something else. */
  terminal?: ReadStream & { fd: number };
}

/** A conversation, which follows one execution after another on its own screen and takes the keys between prompts. */
export interface FollowHost extends ViewOptions {
  screen: Screen;
  keyboard: Keyboard;
  /** No prompt opens while the person writes a message, since the next letter would answer it. */
  isWriting(): boolean;
  /** Starts the local stack again, if it was stopped while a prompt stood. */
  reconnect(): Promise<unknown>;
  /** The record was read again, or its usage has grown. */
  onUpdate(execution: Execution): void;
}

/** Why following stops. */
type StopReason = EndedPhase | "waiting" | "detached" | "interrupted";

/** Shows an execution from its start, asks about its approvals and its plan, and exits with the last status. */
export async function followAndExit(client: Client, executionId: string, options: FollowOptions): Promise<void> {
  let execution: Execution | undefined = await retryWhileUnavailable(() => client.executions.get(executionId));
  while (execution) {
    const { status, next } = await new Follower(client, execution, options).run();
    process.exitCode = status;
    execution = next;
  }
  // Outright, since a request to a control plane that hangs would keep someone who has detached waiting.
  process.stdout.write("", () => process.exit());
}

export class Follower {
  readonly #screen: Screen;
  readonly #controller = new AbortController();
  /** Absent when JSON is printed. */
  readonly #view: LiveView | undefined;
  readonly #keyboard: Keyboard | undefined;
  readonly #dialogs: Dialogs | undefined;
  readonly #shown = new Set<string>();
  /** The ids of the last event that was shown, and of the last one that led to the record. */
  #shownEventId = 0;
  #awaitedEventId = 0;
  #hasApprovals = false;
  /** The main agent's latest message, as it was shown. */
  #lastMessage = { id: "", text: "" };
  #wake = (): void => {};
  #finish = (_reason: StopReason): void => {};
  #fail = (_error: unknown): void => {};

  constructor(
    private readonly client: Client,
    private execution: Execution,
    private readonly options: FollowOptions,
    private readonly host?: FollowHost,
  ) {
    this.#screen = host?.screen ?? new Screen();
    if (options.json || options.events) return;
    this.#view = new LiveView(this.#screen, execution, host);
    if (!(options.terminal || hasTerminal())) return;
    this.#keyboard = host?.keyboard ?? new Keyboard(this.#screen, options.terminal).on("interrupt", this.interrupt);
    this.#dialogs = new Dialogs({
      client,
      executionId: execution.id,
      screen: this.#screen,
      keyboard: this.#keyboard,
      beforeDeciding: host?.reconnect,
      wake: () => this.#wake(),
      detach: () => this.detach(),
      fail: (error) => this.#fail(error),
    });
  }

  /** `next` is the execution that a decision on the plan started. */
  async run(): Promise<{ status: number; next?: Execution }> {
    if (!this.#keyboard) process.on("SIGINT", this.interrupt);
    const reason = await this.follow().finally(() => {
      process.off("SIGINT", this.interrupt);
      this.#keyboard?.close();
    });
    return { status: EXIT_STATUS[reason], next: await this.#conclude(reason) };
  }

  follow(): Promise<StopReason> {
    return new Promise<StopReason>((resolve, reject) => {
      this.#finish = resolve;
      this.#fail = reject;
      this.#showEvents().catch(reject);
      this.#watchRecord().then(resolve, reject);
    }).finally(() => {
      this.#controller.abort();
      this.#dialogs?.close();
      this.#screen.ask(undefined);
      this.#view?.close();
    });
  }

  get hasDialog(): boolean {
    return this.#dialogs?.isOpen ?? false;
  }

  /** Takes the dialog down undecided. It opens again, with its card, once the host is no longer writing. */
  closeDialog(): void {
    this.#dialogs?.close();
  }

  refresh(): void {
    this.#wake();
  }

  detach(): void {
    this.#finish("detached");
  }

  readonly interrupt = (): void => {
    if (this.#dialogs) this.#dialogs.interrupt();
    else this.#finish("interrupted");
  };

  /** Also wakes `#watchRecord` when the record is worth reading again, or all that led to it has been shown. */
  async #showEvents(): Promise<void> {
    const { signal } = this.#controller;
    const onConnection = ({ state }: { state: string }) => this.#view?.setConnected(state === "open");
    for await (const event of this.client.executions.events(this.execution.id, { signal, onConnection })) {
      this.#view?.show(event);
      if (this.options.events) this.#screen.write([formatJson(event)]);
      this.#shownEventId = event.id;
      if (event.type === "text.delta" && !event.parent_call_id) {
        const before = this.#lastMessage.id === event.message_id ? this.#lastMessage.text : "";
        this.#lastMessage = { id: event.message_id, text: before + event.text };
      }
      if (event.type === "usage.updated" && event.id > this.execution.last_event_id) {
        this.host?.onUpdate({ ...this.execution, usage: event.usage });
      }
      if (event.type === "approval.offered") this.#hasApprovals = true;
      const matters = event.type === "call.updated" ? this.#hasApprovals : !STREAMING_EVENTS.includes(event.type);
      if (event.id === this.#awaitedEventId || (event.id > this.#awaitedEventId && matters)) this.#wake();
    }
    // Nothing more can come, even where old events are no longer kept.
    this.#shownEventId = Number.POSITIVE_INFINITY;
    this.#wake();
  }

  /** Events only say when to look. Approvals come from the record, so a replay never asks about a closed one. */
  async #watchRecord(): Promise<StopReason> {
    const { signal } = this.#controller;
    const read = () => this.client.executions.get(this.execution.id);
    for (;;) {
      const woken = new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      this.execution = await retryWhileUnavailable(read, { signal, forMs: Number.POSITIVE_INFINITY });
      signal.throwIfAborted();
      this.host?.onUpdate(this.execution);
      const { phase, workspace } = this.execution;
      const approvals = this.execution.pending_approvals.map((approval) => withFullDirectory(approval, workspace));
      this.#dialogs?.withdrawUnless(approvals);
      this.#awaitedEventId = this.execution.last_event_id;
      this.#hasApprovals = approvals.length > 0;
      if (this.#shownEventId >= this.#awaitedEventId) {
        if (hasEnded(phase)) return phase;
        this.#view?.setWait(this.execution);
        this.#view?.flush();
        if (this.#dialogs) this.#dialogs.askAboutNext(this.host?.isWriting() ? [] : approvals);
        else if (this.options.wait) for (const approval of approvals) this.#showOnce(approval);
        else if (approvals.length > 0) return "waiting";
      }
      // No event says that a queue has moved.
      await (this.#view && this.execution.waiting_for ? waitAtMost(WAIT_POLL_MS, woken) : woken);
    }
  }

  #showOnce(approval: Approval): void {
    if (this.#shown.has(approval.id) || !this.#view) return;
    this.#shown.add(approval.id);
    this.#screen.write(["", ...formatCard(approval, { columns: this.#screen.columns })]);
  }

  /** The result, unless the transcript has shown it, and how the execution ended. */
  printEnding(phase: EndedPhase): void {
    const screen = this.#screen;
    screen.write(resultLines(this.execution, this.#lastMessage.text, screen.columns));
    screen.write(endedLines(this.execution, phase, screen.columns));
  }

  async #conclude(reason: StopReason): Promise<Execution | undefined> {
    const { execution, options } = this;
    const screen = this.#screen;
    const left = reason === "detached" || reason === "interrupted";
    if (options.json && !options.events) printJson(execution);
    if (left && !this.#dialogs) note(detachedLines(execution).join("\n"));
    else if (!this.#view) return undefined;
    else if (left) screen.write(detachedLines(execution));
    else if (reason === "waiting") screen.write(waitingLines(execution, screen.columns));
    else {
      this.printEnding(reason);
      const next = await this.#reviewPlan();
      screen.write(next ? [""] : nextStepLines(execution, await this.#changedFileCount()));
      return next;
    }
    return undefined;
  }

  async #reviewPlan(): Promise<Execution | undefined> {
    const { client, execution, options } = this;
    if (!this.#dialogs || execution.plan?.state !== "open") return undefined;
    const { reviewPlan } = await import("./plan-review.js");
    return withDialog((context) => reviewPlan(context, client, execution), options.terminal);
  }

  /** Only for a hint, so a failure here must not change how the run is reported. */
  async #changedFileCount(): Promise<number> {
    const changes = await this.client.executions.changes(this.execution.id).catch(() => undefined);
    return new Set(changes?.items.map(({ path }) => path)).size;
  }
}
