import {
  BaseChatModel,
  type BaseChatModelCallOptions,
  type BindToolsInput,
} from "@langchain/core/language_models/chat_models";
import type { ModelProfile } from "@langchain/core/language_models/profile";
import type { BaseMessage, MessageContent } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import { convertToOpenAITool } from "@langchain/core/utils/function_calling";
import type { ProviderEnvironment } from "../domain/environment.js";
import type { JsonObject } from "../domain/json.js";
import { endpointOf, type ModelProxy, type ProtocolName } from "./endpoint.js";
import { DEFAULT_PATIENCE, type Patience } from "./patience.js";
import type { Prices } from "./prices.js";
import type { PromptTool } from "./prompt.js";
import type { Protocol } from "./protocols/protocol.js";
import { CHARS_PER_TOKEN } from "./reply.js";
import { type ModelHooks, type ModelLink, requestReply } from "./request.js";
import type { ModelSpec } from "./spec.js";

interface ChatModelOptions {
  spec: ModelSpec;
  providers: ProviderEnvironment;
  prices: Prices;
  proxy?: ModelProxy | undefined;
  hooks: ModelHooks;
  /** Also stops requests that are made without a signal of their own. */
  signal?: AbortSignal | undefined;
  patience?: Partial<Patience>;
}

// Each provider's package takes half a second to load.
const PROTOCOLS: Record<ProtocolName, () => Promise<{ protocol: Protocol }>> = {
  anthropic: () => import("./protocols/anthropic.js"),
  "openai-chat": () => import("./protocols/openai-chat.js"),
  "openai-responses": () => import("./protocols/openai-responses.js"),
};

/** The one way to a model. Every request streams, is retried here, and is reported to the hooks with its cost. */
export async function buildChatModel(options: ChatModelOptions): Promise<BaseChatModel> {
  const { spec, providers, proxy, prices, hooks, signal } = options;
  const endpoint = endpointOf(spec, providers, proxy);
  const { protocol } = await PROTOCOLS[endpoint.protocol]();
  const patience = { ...DEFAULT_PATIENCE, ...options.patience };
  return new HoldfastChatModel({ endpoint, protocol, prices, hooks, patience }, signal);
}

interface CallOptions extends BaseChatModelCallOptions {
  tools?: PromptTool[];
}

class HoldfastChatModel extends BaseChatModel<CallOptions> {
  // Private, so that nothing that prints or serialises the model can reach the key.
  readonly #link: ModelLink;
  readonly #signal: AbortSignal | undefined;

  constructor(link: ModelLink, signal: AbortSignal | undefined) {
    super({});
    this.#link = link;
    this.#signal = signal;
  }

  _llmType(): string {
    return "holdfast";
  }

  override get profile(): ModelProfile {
    return this.#link.protocol.profileOf(this.#link.endpoint.spec.name);
  }

  override bindTools(tools: BindToolsInput[], options?: Partial<CallOptions>) {
    const bound = tools.map((tool) => {
      const { name, description, parameters = {} } = convertToOpenAITool(tool).function;
      return { name, description, parameters: parameters as JsonObject };
    });
    return this.withConfig({ ...options, tools: bound });
  }

  /** The inherited count downloads a tokenizer from a third party. */
  override async getNumTokens(content: MessageContent): Promise<number> {
    return Math.ceil(JSON.stringify(content).length / CHARS_PER_TOKEN);
  }

  async _generate(messages: BaseMessage[], { tools = [], signal }: this["ParsedCallOptions"]): Promise<ChatResult> {
    const message = await requestReply(this.#link, {
      messages,
      tools,
      signals: [this.#signal, signal].filter((signal) => signal !== undefined),
    });
    return { generations: [{ text: message.text, message }] };
  }
}
