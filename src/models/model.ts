import { setMaxListeners } from "node:events";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import type { ProviderEnvironment } from "../domain/environment.js";
import type { ModelConfig } from "../domain/provider-definition.js";
import type { Effort } from "../domain/providers.js";
import { type Endpoint, type ModelProxy, resolveEndpoint } from "./endpoint.js";
import { findContextWindow, type Prices } from "./prices.js";
import { connect, type ModelHooks, type ModelLink, requestReply } from "./request.js";
import { DEFAULT_RETRY_POLICY, type RetryPolicy } from "./retry.js";
import { formatModelId, type ModelSpec } from "./spec.js";
import { createToolFitter, type PromptTool } from "./tool-schemas.js";

interface ModelOptions {
  spec: ModelSpec;
  providers: ProviderEnvironment;
  config?: ModelConfig | undefined;
  /** The agent's, which outranks the one in `config`. */
  effort?: Effort | undefined;
  prices: Prices;
  proxy?: ModelProxy | undefined;
  hooks: ModelHooks;
  signal: AbortSignal;
  retry?: Partial<RetryPolicy>;
}

export interface Model {
  /** The size of its context, where that is known. */
  windowTokens: number | undefined;
  /** Where its requests go now. */
  endpoint(): Endpoint;
  /** One at a time. */
  reply(messages: readonly BaseMessage[], tools?: readonly PromptTool[]): Promise<AIMessage>;
}

/** The one way to a model. Every request streams, is retried here, and is reported to the hooks with its cost. */
export async function openModel(options: ModelOptions): Promise<Model> {
  const { spec, config, prices, hooks, signal } = options;
  const id = formatModelId(spec).toLowerCase();
  const settings = Object.entries(config?.models ?? {}).find(([other]) => other.toLowerCase() === id)?.[1];
  // Sub-agents ask side by side, and each request listens.
  setMaxListeners(0, signal);
  const link: ModelLink = {
    space: {},
    prices,
    hooks,
    signal,
    retry: { ...DEFAULT_RETRY_POLICY, ...options.retry },
    tools: createToolFitter((name, reason) => hooks.onNotice?.(`The tool ${name} is left out: ${reason}.`)),
    connection: await connect({
      endpoint: resolveEndpoint(spec, options),
      effort: options.effort ?? settings?.effort,
      maxOutputTokens: settings?.max_output_tokens,
      quirks: new Set(),
    }),
  };
  return {
    windowTokens: settings?.context_window ?? findContextWindow(spec),
    endpoint: () => link.connection.endpoint,
    reply: (messages, tools = []) => requestReply(link, messages, tools),
  };
}
