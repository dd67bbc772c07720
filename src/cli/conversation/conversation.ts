import type { Execution, ExecutionSummary } from "../../client/index.js";
import { resolveHome } from "../../config/home.js";
import { HoldfastError, toFailure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { formatCount } from "../../domain/text.js";
import { waitAtMost } from "../../domain/time.js";
import { retryWhileUnavailable } from "../control-plane.js";
import { prepareRequest, type TaskOptions } from "../execution-request.js";
import { Follower } from "../live/follow.js";
import { markedLines } from "../live/lines.js";
import { askAboutPlan, reviewPlan } from "../live/plan-review.js";
import { type Input, isText, Keyboard } from "../terminal/keyboard.js";
import { clip } from "../terminal/layout.js";
import { Screen } from "../terminal/screen.js";
import { style } from "../terminal/style.js";
import { COMMANDS, type CommandHost, listSkillCommands, parseCommand } from "./commands.js";
import { Composer } from "./composer.js";
import { History } from "./history.js";
import { MarkdownStream } from "./markdown.js";
import { Session } from "./session.js";
import { leavingLines, openingLine, statusRows } from "./status.js";

const IDLE_POLL_MS = 2000;

type Ending = Parameters<CommandHost["end"]>[0];

const prepare = (options: TaskOptions) => prepareRequest(options, { terminal: process.stdin, mayAsk: true });

/** Holds conversations until the person leaves. `/new` starts one with `fresh`, and the model and preset last chosen. */
export async function converse(first: TaskOptions, fresh: TaskOptions, message?: string): Promise<void> {
  let conversation = new Conversation(await prepare(first));
  let options = fresh;
  for (let ending = await conversation.run(message); ending === "new"; ending = await conversation.run()) {
    options = { ...options, ...conversation.keptChoices };
    conversation = new Conversation(await prepare(options));
  }
  // Outright, since a request to a control plane that hangs would keep someone who has left waiting.
  process.stdout.write("", () => process.exit());
}

/** Shows a session's executions one after another, above the box in which the person writes. */
class Conversation {
  readonly #screen = new Screen();
  readonly #keyboard = new Keyboard(this.#screen);
  readonly #history = new History(resolveHome(process.env), process.cwd());
  readonly #composer = new Composer({
    history: this.#history.read(),
    onSubmit: (text) => this.#submit(text),
    redraw: () => this.#redraw(),
  });
  readonly #session: Session;
  #follower: Follower | undefined;
  #planReview: AbortController | undefined;
  /** A plan is asked about once, and again after `/plan`. */
  #planIsDue = false;
  /** Messages and commands take effect in the order in which they were typed. */
  #queue = Promise.resolve();
  /** How many of them have yet to. A card waits for what they print, so that it stands last on the screen. */
  #unfinished = 0;
  /** The person has put a prompt aside, to write. */
  #promptAside = false;
  /** A dialog has taken a key, so those typed between its prompts are not a message. */
  #answering = false;
  #isOver = false;
  #wake = (): void => {};
  #end = (_how: Ending): void => {};

  constructor(prepared: Awaited<ReturnType<typeof prepareRequest>>) {
    this.#session = new Session(prepared, (text) => this.#say(text));
  }

  get keptChoices(): Session["kept"] {
    return this.#session.kept;
  }

  async run(firstMessage?: string): Promise<Ending> {
    this.#keyboard.on("input", this.#onInput).on("interrupt", this.#onInterrupt).on("unused", this.#onUnused);
    process.stdout.on("resize", this.#redraw);
    const ending = await new Promise<Ending>((resolve, reject) => {
      this.#end = resolve;
      this.#enqueue(() => this.#open().catch(reject));
      this.#queue.then(() => this.#showExecutions()).catch(reject);
      if (firstMessage) this.#composer.send(firstMessage);
    }).finally(() => this.#close());
    this.#screen.write(leavingLines(this.#session));
    return ending;
  }

  async #open(): Promise<void> {
    const session = this.#session;
    await retryWhileUnavailable(() => session.load());
    this.#screen.bottomRows = () => (this.#isOver ? [] : this.#bottomRows());
    this.#screen.write([openingLine(session)]);
    const directory = session.directory ?? process.cwd();
    this.#composer.setCompletions(COMMANDS, directory);
    // They are only suggestions, and a remote workspace has none to read.
    listSkillCommands(directory, session.agent?.skills).then(
      (skills) => this.#composer.setCompletions([...COMMANDS, ...skills], directory),
      () => {},
    );
  }

  async #close(): Promise<void> {
    this.#isOver = true;
    this.#follower?.detach();
    this.#planReview?.abort();
    process.stdout.off("resize", this.#redraw);
    this.#keyboard.close();
    // A message that was typed just before leaving is still sent.
    await this.#queue;
  }

  async #showExecutions(): Promise<void> {
    const session = this.#session;
    let shown = Math.max(0, session.executions.length - LIMITS.cli.replayedExecutions);
    if (shown > 0) this.#say(`${formatCount(shown, "earlier message")} left out; holdfast list has them.`);
    while (!this.#isOver) {
      const next = session.executions[shown];
      if (next) {
        shown++;
        await this.#follow(next);
        continue;
      }
      if (this.#planIsDue) {
        await this.#reviewPlan();
        continue;
      }
      await waitAtMost(IDLE_POLL_MS, new Promise<void>((resolve) => (this.#wake = resolve)));
      // While the stack is down there is nothing new, and the next message starts it.
      if (!session.executions[shown]) await session.load().catch(() => {});
    }
  }

  async #follow({ id }: ExecutionSummary): Promise<void> {
    const session = this.#session;
    const execution = await retryWhileUnavailable(() => session.client.executions.get(id), { forMs: Infinity });
    if (this.#isOver) return;
    this.#screen.write([""]);
    const follower = new Follower(
      session.client,
      execution,
      {},
      {
        screen: this.#screen,
        keyboard: this.#keyboard,
        createMessageStream: () => new MarkdownStream(),
        statusEnd: ["Esc interrupts a command"],
        isWriting: () => this.#isWriting || this.#unfinished > 0,
        reconnect: () => session.reconnect(),
        onUpdate: (updated) => this.#update(updated),
      },
    );
    this.#follower = follower;
    const reason = await follower.follow();
    this.#follower = undefined;
    if (reason === "detached" || reason === "interrupted" || reason === "waiting") return this.#end("exit");
    follower.printEnding(reason);
    this.#planIsDue = true;
  }

  async #reviewPlan(): Promise<void> {
    const session = this.#session;
    this.#planIsDue = false;
    if (!session.current || this.#isWriting) return;
    this.#planReview = new AbortController();
    const context = { screen: this.#screen, keyboard: this.#keyboard, signal: this.#planReview.signal };
    this.#delayPrompt();
    try {
      const next = await reviewPlan(context, session.client, session.current, async (...asked) => {
        const choice = await askAboutPlan(...asked);
        const { model, preset } = session.choices;
        return choice && { ...choice, model, preset };
      });
      if (next) session.continueFromPlan(next);
    } catch (error) {
      if (!context.signal.aborted) this.#showError(error);
    } finally {
      this.#planReview = undefined;
      this.#redraw();
    }
  }

  #update(execution: Execution): void {
    this.#session.update(execution);
    if (execution.pending_approvals.length > 0 && !this.#hasDialog) this.#delayPrompt();
  }

  /** The person may be about to write, so a prompt holds back its keys as if they had just typed. */
  #delayPrompt(): void {
    this.#keyboard.lastInputAt = performance.now();
  }

  get #hasDialog(): boolean {
    return Boolean(this.#follower?.hasDialog || this.#planReview);
  }

  get #isWriting(): boolean {
    return this.#promptAside || !this.#composer.isEmpty;
  }

  readonly #onInput = (input: Input): void => {
    const key = input.kind === "key" ? input.name : undefined;
    this.#answering = this.#screen.isAsking || (this.#answering && this.#hasDialog);
    this.#changeDraft(() => {
      if (this.#answering) this.#promptAside = key === "ctrl-t";
      else if (key === "ctrl-d" && this.#composer.isEmpty) this.#end("exit");
      else if (key !== "escape" || this.#composer.isCompleting) this.#composer.take(input);
      else if (this.#promptAside) this.#promptAside = false;
      else this.#enqueue(() => this.#interruptCommand());
    });
  };

  /** What a prompt has no use for starts a message, so that no later letter of it answers the prompt. */
  readonly #onUnused = (input: Input): void => {
    if (input.kind === "key" && input.name === "ctrl-d") this.#end("exit");
    else if (isText(input)) this.#changeDraft(() => this.#composer.take(input));
  };

  readonly #onInterrupt = (): void => {
    if (!this.#composer.isEmpty) this.#changeDraft(() => this.#composer.clear());
    else if (this.#follower && this.#session.openExecution) this.#follower.interrupt();
    else this.#end("exit");
  };

  /** Keys go either to a message or to a prompt, so a prompt gives way while there is a message in the box. */
  #changeDraft(change: () => void): void {
    const wasWriting = this.#isWriting;
    change();
    if (this.#isWriting && !wasWriting) {
      this.#follower?.closeDialog();
      this.#planReview?.abort();
    }
    if (wasWriting && !this.#isWriting) this.#follower?.refresh();
    this.#redraw();
  }

  #submit(text: string): void {
    this.#promptAside = false;
    this.#unfinished++;
    const host: CommandHost = {
      session: this.#session,
      columns: this.#screen.columns,
      write: (lines) => this.#screen.write(lines),
      say: (words) => this.#say(words),
      reviewPlan: () => {
        this.#planIsDue = true;
        this.#wake();
      },
      end: (how) => this.#end(how),
    };
    this.#enqueue(async () => {
      const typed = parseCommand(text);
      if (typed) return typed.command.run(host, typed.argument);
      await this.#session.send(text).catch((error: unknown) => {
        const { code, message } = toFailure(error);
        throw new HoldfastError(code, `${message}\nThe message was not sent. Up brings it back.`);
      });
      this.#wake();
    });
    this.#enqueue(async () => {
      if (this.#session.id) this.#history.add(this.#session.id, text);
      this.#unfinished--;
      this.#follower?.refresh();
    });
  }

  async #interruptCommand(): Promise<void> {
    const open = this.#session.openExecution;
    if (!open) return;
    try {
      await (await this.#session.reconnect()).executions.interrupt(open.id);
    } catch (error) {
      if (!["conflict", "execution_ended"].includes(toFailure(error).code)) throw error;
      this.#say("No command is running. A message steers the agent, and /cancel stops it.");
    }
  }

  #enqueue(action: () => Promise<void>): void {
    this.#queue = this.#queue
      .then(action)
      .catch((error: unknown) => this.#showError(error))
      .then(this.#redraw);
  }

  #bottomRows(): string[] {
    const { columns, isAsking } = this.#screen;
    if (isAsking) return ["", ...statusRows(this.#session, columns, "Ctrl-T to write a message")];
    const isAwaited = this.#isWriting && Boolean(this.#session.current?.pending_approvals.length);
    const reminder = `  The agent waits for you. ${this.#composer.isEmpty ? "Press Esc" : "Send or clear this message"} to answer.`;
    return [
      "",
      ...(isAwaited ? [style.yellow(clip(reminder, columns))] : []),
      ...this.#composer.render(columns),
      ...statusRows(this.#session, columns, this.#session.hasOpenPlan ? "/plan to decide" : "/help"),
    ];
  }

  readonly #redraw = (): void => this.#screen.write([]);

  #say(text: string): void {
    this.#screen.write(["", ...markedLines(" ", text, this.#screen.columns, style.dim)]);
  }

  #showError(error: unknown): void {
    this.#screen.write(["", ...markedLines(style.red("✗"), toFailure(error).message, this.#screen.columns, style.red)]);
  }
}
