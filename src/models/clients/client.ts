import type { LanguageModelV3, LanguageModelV3CallOptions, SharedV3ProviderOptions } from "@ai-sdk/provider";
import { isJsonObject, type Json, type JsonObject } from "../../domain/json.js";
import type { Effort, Protocol } from "../../domain/providers.js";
import type { Endpoint } from "../endpoint.js";
import type { Quirk } from "../fault.js";
import type { ReplyPart } from "../marks.js";
import type { RawReply } from "../reply.js";
import type { EventRepair } from "../stream.js";

export interface ClientSetup {
  endpoint: Endpoint;
  effort: Effort | undefined;
  /** Undefined leaves it to the model's own limit. */
  maxOutputTokens: number | undefined;
  quirks: ReadonlySet<Quirk>;
}

/**
 * One protocol, as the library speaks it. Each is given its address and `fetch`, and no key: `post` adds that, and so
 * the library never looks for one in the process's environment.
 */
export interface Client {
  model: LanguageModelV3;
  options: Pick<LanguageModelV3CallOptions, "maxOutputTokens" | "providerOptions">;
  /** Put on a message, this has the provider cache the prompt up to there. */
  cacheMark?: SharedV3ProviderOptions | undefined;
  /** Whether reasoning that has text is a note for the person, and not the model's private thinking. */
  writesNotes?: boolean;
  repair?(reply: RawReply): EventRepair;
  /** A part of a reply as it is to be sent back, or undefined if it is not. */
  keep(part: ReplyPart): ReplyPart | undefined;
}

const CLIENTS: Record<Protocol, () => Promise<{ createClient(setup: ClientSetup): Client }>> = {
  messages: () => import("./messages.js"),
  responses: () => import("./responses.js"),
  chat: () => import("./chat.js"),
  gemini: () => import("./gemini.js"),
  converse: () => import("./converse.js"),
};

/** A protocol's package is loaded when a model first needs it. */
export const loadClient = (protocol: Protocol) => CLIENTS[protocol]();

export const asObject = (value: Json | undefined): JsonObject => (isJsonObject(value) ? value : {});
export const asObjects = (value: Json | undefined): JsonObject[] => [value].flat().filter(isJsonObject);
export const asText = (value: Json | undefined): string => (typeof value === "string" ? value : "");
export const asCount = (value: Json | undefined): number => (typeof value === "number" ? value : 0);

/** Some servers send a call's arguments as an object, and not as the JSON text of one. */
export const asArguments = (value: Json | undefined): string =>
  typeof value === "string" ? value : value === undefined || value === null ? "" : JSON.stringify(value);
