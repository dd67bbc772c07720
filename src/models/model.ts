import { setMaxListeners } from "node:events";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import type { ProviderEnvironment } from "../domain/environment.js";
import { endpointOf, type ModelProxy, type ProtocolName } from "./endpoint.js";
import { DEFAULT_PATIENCE, type Patience } from "./patience.js";
import type { Prices } from "./prices.js";
import type { PromptTool } from "./prompt.js";
import type { Protocol } from "./protocols/protocol.js";
import { type ModelHooks, requestReply } from "./request.js";
import type { ModelSpec } from "./spec.js";

interface ModelOptions {
  spec: ModelSpec;
  providers: ProviderEnvironment;
  prices: Prices;
  proxy?: ModelProxy | undefined;
  hooks: ModelHooks;
  signal: AbortSignal;
  patience?: Partial<Patience>;
}

// Each provider's package takes half a second to load.
const PROTOCOLS: Record<ProtocolName, () => Promise<{ protocol: Protocol }>> = {
  anthropic: () => import("./protocols/anthropic.js"),
  "openai-chat": () => import("./protocols/openai-chat.js"),
  "openai-responses": () => import("./protocols/openai-responses.js"),
};

export interface Model {
  /** The size of its context, where that is known. */
  windowTokens: number | undefined;
  reply(messages: readonly BaseMessage[], tools?: readonly PromptTool[]): Promise<AIMessage>;
}

/** The one way to a model. Every request streams, is retried here, and is reported to the hooks with its cost. */
export async function openModel({ spec, providers, proxy, patience, ...parts }: ModelOptions): Promise<Model> {
  const endpoint = endpointOf(spec, providers, proxy);
  const { protocol } = await PROTOCOLS[endpoint.protocol]();
  const profile = protocol.profileOf(spec.name);
  // Sub-agents ask side by side, and each request listens.
  setMaxListeners(0, parts.signal);
  const link = { ...parts, endpoint, protocol, profile, patience: { ...DEFAULT_PATIENCE, ...patience } };
  return {
    windowTokens: profile.maxInputTokens,
    reply: (messages, tools = []) => requestReply(link, messages, tools),
  };
}
