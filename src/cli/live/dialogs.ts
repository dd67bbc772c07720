import type { Approval, Client } from "../../client/index.js";
import { HoldfastError } from "../../domain/errors.js";
import { askForDecision, showCard } from "../approvals/prompt.js";
import { retryWhileUnavailable } from "../control-plane.js";
import type { Keyboard } from "../terminal/keyboard.js";
import { choose, type PromptContext } from "../terminal/prompts.js";
import type { Screen } from "../terminal/screen.js";
import { style } from "../terminal/style.js";
import { markedLines } from "./lines.js";

const CANCEL_FOR_MS = 5000;

interface DialogHost {
  client: Client;
  executionId: string;
  screen: Screen;
  keyboard: Keyboard;
  beforeDeciding?(): Promise<unknown>;
  /** A dialog has closed, so another may be due. */
  wake(): void;
  detach(): void;
  fail(error: unknown): void;
}

/** The one question that is on the screen: about an approval, or about leaving. */
export class Dialogs {
  #open: { approvalId: string | undefined; controller: AbortController } | undefined;
  /** Approvals that need nothing more from this person, though they may still wait for another. */
  readonly #answered = new Set<string>();
  #cancelling = false;

  constructor(private readonly host: DialogHost) {}

  get isOpen(): boolean {
    return this.#open !== undefined;
  }

  /** Takes down the prompt of an approval that someone else has closed. */
  withdrawUnless(approvals: Approval[]): void {
    const approvalId = this.#open?.approvalId;
    if (approvalId && !approvals.some(({ id }) => id === approvalId)) this.close();
  }

  askAboutNext(approvals: Approval[]): void {
    const approval = approvals.find(({ id }) => !this.#answered.has(id));
    if (approval && !this.#open && !this.#cancelling)
      this.#start(approval.id, (context) => this.#decide(context, approval));
  }

  /** The first Ctrl-C asks. A second one detaches, which loses nothing. */
  interrupt(): void {
    if (this.#open && !this.#open.approvalId) this.host.detach();
    else this.#start(undefined, (context) => this.#leave(context));
  }

  close(): void {
    this.#open?.controller.abort();
    this.#open = undefined;
  }

  #start(approvalId: string | undefined, dialog: (context: PromptContext) => Promise<void>): void {
    this.close();
    const { screen, keyboard, wake, fail } = this.host;
    const open = { approvalId, controller: new AbortController() };
    const { signal } = open.controller;
    this.#open = open;
    dialog({ screen, keyboard, signal })
      .catch((error: unknown) => signal.aborted || fail(error))
      .finally(() => {
        if (this.#open === open) this.#open = undefined;
        wake();
      });
  }

  async #decide(context: PromptContext, approval: Approval): Promise<void> {
    const { signal } = context;
    const warning = await showCard(context, approval);
    for (;;) {
      try {
        const decision = { ...(await askForDecision(context, approval, warning)), binding: approval.binding };
        await this.host.beforeDeciding?.();
        await retryWhileUnavailable(() => this.host.client.approvals.decide(approval.id, decision), { signal });
        break;
      } catch (error) {
        if (!(error instanceof HoldfastError)) throw error;
        this.#showError(error);
        if (error.code === "offer_closed") break;
        // The edit that was refused is the last card on the screen, and the keys are about the original.
        await showCard(context, approval);
      }
    }
    this.#answered.add(approval.id);
  }

  async #leave(context: PromptContext): Promise<void> {
    const { client, executionId, detach } = this.host;
    const { screen, signal } = context;
    const answer = await choose(context, "\nLeave the agent working, or cancel it?", [
      { key: "d", label: "detach and leave it working", value: "detach" },
      { key: "c", label: "cancel it", value: "cancel" },
      { key: "esc", label: "stay", value: "stay", also: ["escape"] },
    ]);
    if (answer === "detach") detach();
    if (answer !== "cancel") return;
    screen.ask(["", style.yellow("Cancelling…")]);
    try {
      await retryWhileUnavailable(() => client.executions.cancel(executionId), { signal, forMs: CANCEL_FOR_MS });
      this.#cancelling = true;
    } catch (error) {
      if (!(error instanceof HoldfastError)) throw error;
      screen.ask(undefined);
      this.#showError(error);
    }
  }

  #showError({ message }: HoldfastError): void {
    const { screen } = this.host;
    screen.write(markedLines(style.red("✗"), message, screen.columns, style.red));
  }
}
