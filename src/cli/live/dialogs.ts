import type { Approval, Client } from "../../client/index.js";
import { HoldfastError } from "../../domain/errors.js";
import { askAbout } from "../approvals/ask.js";
import { showOffer } from "../approvals/show.js";
import { persistently } from "../control-plane.js";
import type { Keyboard } from "../terminal/keyboard.js";
import { type Asking, choose } from "../terminal/prompts.js";
import type { Screen } from "../terminal/screen.js";
import { style } from "../terminal/style.js";
import { entry } from "./lines.js";

const CANCEL_FOR_MS = 5000;

interface Surroundings {
  client: Client;
  executionId: string;
  screen: Screen;
  keyboard: Keyboard;
  /** A dialog has closed, so another may be due. */
  wake(): void;
  detach(): void;
  fail(error: unknown): void;
}

/** The one question that is on the screen: about an offer, or about leaving. */
export class Dialogs {
  #open: { offerId: string | undefined; controller: AbortController } | undefined;
  /** Offers that need nothing more from this person, though they may still wait for another. */
  readonly #answered = new Set<string>();
  #cancelling = false;

  constructor(private readonly around: Surroundings) {}

  /** Takes down the prompt of an offer that someone else has closed. */
  withdrawUnless(offers: Approval[]): void {
    const offerId = this.#open?.offerId;
    if (offerId && !offers.some(({ id }) => id === offerId)) this.close();
  }

  askAboutNext(offers: Approval[]): void {
    const offer = offers.find(({ id }) => !this.#answered.has(id));
    if (offer && !this.#open && !this.#cancelling) this.#start(offer.id, (asking) => this.#decide(asking, offer));
  }

  /** The first Ctrl-C asks. A second one detaches, which loses nothing. */
  interrupt(): void {
    if (this.#open && !this.#open.offerId) this.around.detach();
    else this.#start(undefined, (asking) => this.#leave(asking));
  }

  close(): void {
    this.#open?.controller.abort();
    this.#open = undefined;
  }

  #start(offerId: string | undefined, dialog: (asking: Asking) => Promise<void>): void {
    this.close();
    const { screen, keyboard, wake, fail } = this.around;
    const open = { offerId, controller: new AbortController() };
    const { signal } = open.controller;
    this.#open = open;
    dialog({ screen, keyboard, signal })
      .catch((error: unknown) => signal.aborted || fail(error))
      .finally(() => {
        if (this.#open === open) this.#open = undefined;
        wake();
      });
  }

  async #decide(asking: Asking, offer: Approval): Promise<void> {
    const warning = await showOffer(asking, offer);
    for (;;) {
      try {
        const decision = { ...(await askAbout(asking, offer, warning)), binding: offer.binding };
        await persistently(() => this.around.client.approvals.decide(offer.id, decision), { signal: asking.signal });
        break;
      } catch (error) {
        if (!(error instanceof HoldfastError)) throw error;
        this.#complain(error);
        if (error.code === "offer_closed") break;
        // The edit that was refused is the last card on the screen, and the keys are about the original.
        await showOffer(asking, offer);
      }
    }
    this.#answered.add(offer.id);
  }

  async #leave(asking: Asking): Promise<void> {
    const { client, executionId, detach } = this.around;
    const answer = await choose(asking, "\nLeave the agent working, or cancel it?", [
      { key: "d", label: "detach and leave it working", value: "detach" },
      { key: "c", label: "cancel it", value: "cancel" },
      { key: "esc", label: "stay", value: "stay", also: ["escape"] },
    ]);
    if (answer === "detach") detach();
    if (answer !== "cancel") return;
    asking.screen.ask(["", style.yellow("Cancelling…")]);
    try {
      await persistently(() => client.executions.cancel(executionId), { signal: asking.signal, forMs: CANCEL_FOR_MS });
      this.#cancelling = true;
    } catch (error) {
      if (!(error instanceof HoldfastError)) throw error;
      asking.screen.ask(undefined);
      this.#complain(error);
    }
  }

  #complain({ message }: HoldfastError): void {
    const { screen } = this.around;
    screen.write(entry(style.red("✗"), message, screen.columns, style.red));
  }
}
