import type { ModelProfile } from "@langchain/core/language_models/profile";
import type { NativeItem } from "../marks.js";
import type { TokenCounts } from "../prices.js";
import type { Prompt, PromptCall } from "../prompt.js";

export interface RawCall {
  id: string;
  name: string;
  rawArgs: string;
}

/** A reply as it came, before anything in it is parsed. */
export interface RawReply {
  text: string;
  calls: RawCall[];
  /** Undefined until the provider has said why it stopped. A `broken` reply is void, and is asked for again. */
  stop?: "end" | "cut_off" | "refused" | "broken";
  tokens?: TokenCounts;
  native?: NativeItem[];
}

/** One try at a request. */
export interface Exchange {
  model: string;
  baseUrl: string;
  fetch: typeof fetch;
  signal: AbortSignal;
  prompt: Prompt;
  /** Filled in as events arrive, so that a broken stream still shows what it cost. */
  reply: RawReply;
  /** Adds to the reply's text. */
  say(text: string): void;
}

export interface Protocol {
  profileOf(model: string): ModelProfile;
  exchange(exchange: Exchange): Promise<void>;
}

/** The clients insist on a key. The real one is added by `guardedFetch`. */
export const CLIENT_SETTINGS = { apiKey: "unused", maxRetries: 0 } as const;

/** Stands for the next call among native items. The call itself is stored once, repaired, in the message. */
export const CALL_SLOT: NativeItem = { type: "call" };

export function fillSlots<Item>(items: NativeItem[], calls: PromptCall[], itemOf: (call: PromptCall) => Item): Item[] {
  const rest = calls.map(itemOf);
  // What the provider sent as an item, it takes back as one.
  return [...items.flatMap((item) => (item.type === CALL_SLOT.type ? rest.splice(0, 1) : [item as Item])), ...rest];
}
