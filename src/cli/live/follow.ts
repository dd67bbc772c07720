import type { ReadStream } from "node:tty";
import type { Approval, Client, Execution } from "../../client/index.js";
import { HoldfastError } from "../../domain/errors.js";
import { type EndedPhase, hasEnded } from "../../domain/phase.js";
import { cardOf, located } from "../approvals/card.js";
import { persistently } from "../control-plane.js";
import { EXIT } from "../exit-status.js";
import { hasTerminal, Keyboard } from "../terminal/keyboard.js";
import { note, printJson } from "../terminal/print.js";
import { Screen } from "../terminal/screen.js";
import { Dialogs } from "./dialogs.js";
import { detachedLines, nextStepLines, resultLines, verdictLines, waitingLines } from "./ending.js";
import { Feed } from "./feed.js";
import { createJsonView, LiveView, type View } from "./view.js";

export interface FollowOptions {
  /** Print the execution once, where the live view would end. */
  json?: boolean;
  /** Print each event as a line of JSON. */
  events?: boolean;
  /** With no terminal, go on following while someone else decides. */
  wait?: boolean;
  /** For the demo, whose commands are scripted: show each held call, then approve it. Never an unknown outcome. */
  approveAutomatically?: boolean;
  /** False leaves out the hints on what to type next. */
  epilogue?: boolean;
  /** False where the stack ends with this process: Ctrl-C then stops following without a question. */
  detachable?: boolean;
  /** Stops following. */
  signal?: AbortSignal;
  /** Where keys come from, when standard input was used for something else. */
  terminal?: ReadStream & { fd: number };
}

/** Why following stops. */
type Parting = EndedPhase | "waiting" | "detached" | "interrupted";

const STATUS: Record<Parting, number> = {
  COMPLETED: EXIT.completed,
  FAILED: EXIT.failed,
  TERMINATED: EXIT.failed,
  CANCELLED: EXIT.cancelled,
  waiting: EXIT.waiting,
  detached: EXIT.completed,
  // What shells expect of a program that SIGINT stopped.
  interrupted: EXIT.cancelled,
};

/** Shows an execution from its start, asks about its offers, and resolves to the exit status. */
export async function follow(client: Client, executionId: string, options: FollowOptions = {}): Promise<number> {
  const execution = await persistently(() => client.executions.get(executionId), { signal: options.signal });
  return new Follower(client, execution, options).run();
}

class Follower {
  readonly #screen = new Screen();
  readonly #stop = new AbortController();
  readonly #view: View;
  readonly #feed: Feed;
  readonly #keyboard: Keyboard | undefined;
  readonly #dialogs: Dialogs | undefined;
  readonly #shown = new Set<string>();
  readonly #forPeople: boolean;
  #wake = (): void => {};
  #part = (_parting: Parting): void => {};
  #fail = (_error: unknown): void => {};

  constructor(
    private readonly client: Client,
    private execution: Execution,
    private readonly options: FollowOptions,
  ) {
    const screen = this.#screen;
    const wake = (): void => this.#wake();
    this.#forPeople = !options.json && !options.events;
    this.#view = this.#forPeople ? new LiveView(screen, execution) : createJsonView(screen, Boolean(options.events));
    this.#feed = new Feed(this.#view, wake);
    if (!this.#forPeople || !(options.terminal || hasTerminal())) return;
    const keyboard = new Keyboard(screen, options.terminal).on("interrupt", this.#interrupt);
    const [detach, fail] = [() => this.#part("detached"), (error: unknown) => this.#fail(error)];
    this.#keyboard = keyboard;
    this.#dialogs = new Dialogs({ client, executionId: execution.id, screen, keyboard, wake, detach, fail });
  }

  async run(): Promise<number> {
    const { signal } = this.#stop;
    process.on("SIGINT", this.#interrupt);
    const parting = await new Promise<Parting>((resolve, reject) => {
      this.#part = resolve;
      this.#fail = reject;
      this.options.signal?.addEventListener("abort", () => resolve("interrupted"), { signal });
      this.#feed.run(this.client, this.execution.id, signal).catch(reject);
      this.#track().then(resolve, reject);
    }).finally(() => {
      this.#stop.abort();
      process.off("SIGINT", this.#interrupt);
      this.#dialogs?.close();
      this.#screen.ask(undefined);
      this.#view.close();
      this.#keyboard?.close();
    });
    await this.#report(parting);
    return STATUS[parting];
  }

  readonly #interrupt = (): void => {
    if (this.#dialogs && this.options.detachable !== false) this.#dialogs.interrupt();
    else this.#part("interrupted");
  };

  /** Events only say when to look. Offers come from the record, so a replay never asks about a closed one. */
  async #track(): Promise<Parting> {
    const { signal } = this.#stop;
    const read = () => this.client.executions.get(this.execution.id);
    for (;;) {
      const woken = new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      this.execution = await persistently(read, { signal, forMs: Number.POSITIVE_INFINITY });
      signal.throwIfAborted();
      const { phase, workspace } = this.execution;
      const offers = this.execution.pending_approvals.map((offer) => located(offer, workspace));
      this.#dialogs?.withdrawUnless(offers);
      if (this.#feed.hasShown(this.execution)) {
        if (hasEnded(phase)) return phase;
        this.#view.flush();
        const left = this.options.approveAutomatically ? await this.#approveAutomatically(offers) : offers;
        if (this.#dialogs) this.#dialogs.askAboutNext(left);
        else if (this.options.wait) for (const offer of left) this.#showOnce(offer);
        else if (left.length > 0) return "waiting";
      }
      await woken;
    }
  }

  #showOnce(offer: Approval): void {
    if (this.#shown.has(offer.id) || !this.#forPeople) return;
    this.#shown.add(offer.id);
    this.#screen.write(["", ...cardOf(offer, { columns: this.#screen.columns })]);
  }

  /** Returns the offers that are left for a person. */
  async #approveAutomatically(offers: Approval[]): Promise<Approval[]> {
    const needsPerson = (offer: Approval): boolean => offer.reason === "outcome_unknown" || this.#shown.has(offer.id);
    const left = offers.filter(needsPerson);
    for (const offer of offers.filter((each) => !needsPerson(each))) {
      this.#showOnce(offer);
      const decision = { action: "approve", binding: offer.binding } as const;
      await persistently(() => this.client.approvals.decide(offer.id, decision)).catch((error: unknown) => {
        if (!(error instanceof HoldfastError && error.code === "offer_closed")) throw error;
      });
    }
    return left;
  }

  async #report(parting: Parting): Promise<void> {
    const { execution, options } = this;
    const screen = this.#screen;
    const left = parting === "detached" || parting === "interrupted";
    if (options.json && !options.events) printJson(execution);
    if (left && options.epilogue === false) return;
    if (left && !this.#dialogs) note(detachedLines(execution).join("\n"));
    else if (!this.#forPeople) return;
    else if (left) screen.write(detachedLines(execution));
    else if (parting === "waiting") screen.write(waitingLines(execution, screen.columns));
    else {
      screen.write(resultLines(execution, this.#feed.lastMessage.text, screen.columns));
      screen.write(verdictLines(execution, parting, screen.columns));
      if (options.epilogue !== false) screen.write(nextStepLines(execution, await this.#changedFileCount()));
    }
  }

  /** Only for a hint, so a failure here must not change how the run is reported. */
  async #changedFileCount(): Promise<number> {
    const changes = await this.client.executions.changes(this.execution.id).catch(() => undefined);
    return new Set(changes?.items.map(({ path }) => path)).size;
  }
}
