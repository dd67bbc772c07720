import type { ModelProfile } from "@langchain/core/language_models/profile";
import type { NativeItem } from "../marks.js";
import type { TokenCounts } from "../prices.js";
import type { Prompt, PromptCall, PromptMessage } from "../prompt.js";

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

export interface Hearer {
  /** Filled in as events arrive, so that a broken stream still shows what it cost. */
  reply: RawReply;
  /** Adds to the reply's text. */
  say(text: string): void;
}

export interface Protocol<Event = unknown> {
  headers?: Record<string, string>;
  /** What LangChain's list of models says of this one. */
  profileOf(model: string): ModelProfile;
  bodyOf(prompt: Prompt, model: { name: string; profile: ModelProfile }): string;
  read(events: AsyncIterable<Event>, hearer: Hearer): Promise<void>;
}

/** JSON for some items of a list, without the brackets. */
export const encoded = (items: readonly unknown[]): string => JSON.stringify(items).slice(1, -1);

/** Each step sends the whole conversation again, so a message is encoded only the first time. */
export function encodingOnce(itemsOf: (message: PromptMessage) => unknown[]): (message: PromptMessage) => string {
  const known = new WeakMap<PromptMessage, string>();
  return (message) => {
    if (!known.has(message)) known.set(message, encoded(itemsOf(message)));
    return known.get(message) ?? "";
  };
}

/** JSON for `fields` and one more, a list whose items are encoded already. */
export const withList = (fields: object, name: string, items: readonly string[]): string =>
  `${JSON.stringify(fields).slice(0, -1)},"${name}":[${items.join(",")}]}`;

/** Stands for the next call among native items. The call itself is stored once, repaired, in the message. */
export const CALL_SLOT: NativeItem = { type: "call" };

export function fillSlots<Item>(items: NativeItem[], calls: PromptCall[], itemOf: (call: PromptCall) => Item): Item[] {
  const rest = calls.map(itemOf);
  // What the provider sent as an item, it takes back as one.
  return [...items.flatMap((item) => (item.type === CALL_SLOT.type ? rest.splice(0, 1) : [item as Item])), ...rest];
}
