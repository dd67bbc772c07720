// What each protocol's file implements, and the lenient readers that they share.
import type { LanguageModelV3, LanguageModelV3CallOptions, SharedV3ProviderOptions } from "@ai-sdk/provider";
import { isJsonObject, type Json, type JsonObject } from "../../domain/json.js";
import type { Effort } from "../../domain/providers.js";
import type { Endpoint } from "../endpoint.js";
import type { Quirk } from "../errors.js";
import type { TokenCounts } from "../prices.js";
import type { ReplyPart } from "../reply-metadata.js";

export interface ClientOptions {
  endpoint: Endpoint;
  effort: Effort | undefined;
  /** Undefined leaves it to the model's own limit. */
  maxOutputTokens: number | undefined;
  quirks: ReadonlySet<Quirk>;
}

/** One protocol, as the AI SDK speaks it. */
export interface ProtocolClient {
  /** The SDK gets an address and `fetch`, and no real key: `post` adds that. It must not look in the environment. */
  createModel(fetch: typeof globalThis.fetch): LanguageModelV3;
  callOptions: Pick<LanguageModelV3CallOptions, "maxOutputTokens" | "providerOptions">;
  /** The call ids that it takes. Default: up to 64 letters, digits, underscores and dashes. */
  callIdPattern?: RegExp;
  /** Whether a tool's result can hold only text. Its files then follow in a message of the user. */
  hasTextOnlyResults?: boolean;
  /** Put on a message, this has the provider cache the prompt up to there. */
  cacheControl?: SharedV3ProviderOptions | undefined;
  /** Whether reasoning that has text is a note for the person, and not the model's private thinking. */
  writesNotes?: boolean;
  /** For one reply. Only a protocol of server-sent events has one. */
  createNormalizer?(reply: RawReply): EventNormalizer;
  /** A part of a reply as later requests send it back. Undefined leaves it out. */
  toReplayPart(part: ReplyPart): ReplyPart | undefined;
}

export interface RawCall {
  id: string;
  name: string;
  rawArgs: string;
}

/** A reply as it came, before anything in it is parsed. It is filled in as it streams. */
export interface RawReply {
  parts: ReplyPart[];
  calls: RawCall[];
  /** Undefined until the provider has said why it stopped. A `broken` reply is void, and is asked for again. */
  stop?: "end" | "cut_off" | "refused" | "broken" | undefined;
  stopCause?: string | undefined;
  tokens?: TokenCounts | undefined;
  /** Fields that the reply is to be sent back with. */
  options?: SharedV3ProviderOptions;
}

/** Rewrites the events of one reply into the form that the protocol's maker sends. */
export interface EventNormalizer {
  event(event: JsonObject): object[];
  /** `isWhole` says that the server marked the end, with `[DONE]` or by sending one JSON document. */
  end(isWhole: boolean): object[];
}

export const asObject = (value: Json | undefined): JsonObject => (isJsonObject(value) ? value : {});
export const asObjects = (value: Json | undefined): JsonObject[] => [value].flat().filter(isJsonObject);
export const asText = (value: Json | undefined): string => (typeof value === "string" ? value : "");
export const asCount = (value: Json | undefined): number => (typeof value === "number" ? value : 0);

/** Some servers send a call's arguments as an object, and not as the JSON text of one. */
export const asArguments = (value: Json | undefined): string =>
  typeof value === "string" ? value : value === undefined || value === null ? "" : JSON.stringify(value);
