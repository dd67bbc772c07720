import type { Approval } from "../../client/index.js";
import { type Asking, dropTypedKeys } from "../terminal/prompts.js";
import { type CardOptions, cardOf } from "./card.js";

/** Shows an offer. Returns a warning for the prompt if the top of the card has scrolled away. */
export async function showOffer(asking: Asking, offer: Approval, options?: Partial<CardOptions>): Promise<string> {
  const { screen } = asking;
  await dropTypedKeys(asking);
  const card = cardOf(offer, { columns: screen.columns, ...options });
  screen.write(["", ...card]);
  return card.length + 4 > screen.rows ? `This takes ${card.length} rows. Scroll up and read all of it.` : "";
}
