import { setTimeout as sleep } from "node:timers/promises";
import type { Approval, Client } from "../../../client/index.js";
import { HoldfastError } from "../../../domain/errors.js";
import { shortId } from "../../../domain/text.js";
import { persistently } from "../../control-plane.js";
import { Keyboard } from "../../terminal/keyboard.js";
import type { Asking } from "../../terminal/prompts.js";
import { Screen } from "../../terminal/screen.js";

const POLL_MS = 1000;

export function closedError({ id, state }: Approval): HoldfastError {
  return new HoldfastError("offer_closed", `The offer ${shortId(id)} is already ${state}; see holdfast approvals.`);
}

async function untilClosed(client: Client, id: string, signal: AbortSignal): Promise<HoldfastError> {
  for (;;) {
    await sleep(POLL_MS, undefined, { signal });
    const offer = await persistently(() => client.approvals.get(id), { signal, forMs: Number.POSITIVE_INFINITY });
    if (offer.state !== "open") return closedError(offer);
  }
}

/** Runs a dialog about one offer. Ctrl-C gives undefined, and someone else's decision ends it with an error. */
export async function whileOpen<Answer>(
  client: Client,
  offer: Approval,
  dialog: (asking: Asking) => Promise<Answer>,
): Promise<Answer | undefined> {
  const screen = new Screen();
  const over = new AbortController();
  const keyboard = new Keyboard(screen);
  try {
    return await new Promise<Answer | undefined>((resolve, reject) => {
      keyboard.on("interrupt", () => resolve(undefined));
      untilClosed(client, offer.id, over.signal).then(reject, reject);
      dialog({ screen, keyboard, signal: over.signal }).then(resolve, reject);
    });
  } finally {
    over.abort();
    keyboard.close();
  }
}
