import type { Protocol } from "../../domain/providers.js";
import type { ClientOptions, ProtocolClient } from "./client.js";

const PROTOCOLS: Record<Protocol, () => Promise<{ createClient(options: ClientOptions): ProtocolClient }>> = {
  messages: () => import("./messages.js"),
  responses: () => import("./responses.js"),
  chat: () => import("./chat.js"),
  gemini: () => import("./gemini.js"),
  converse: () => import("./converse.js"),
};

/** A protocol's package is loaded when a model first needs it. */
export const loadProtocol = (protocol: Protocol) => PROTOCOLS[protocol]();

/** Loads what the first request in this protocol would otherwise wait for. */
export const preloadPackages = (protocol: Protocol): Promise<unknown> =>
  Promise.all([loadProtocol(protocol), import("undici"), import("@pydantic/genai-prices")]);
