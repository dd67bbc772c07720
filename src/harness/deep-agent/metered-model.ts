import type { ToolDefinition } from "@langchain/core/language_models/base";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import { interrupt } from "@langchain/langgraph";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import { computeDigest } from "../../domain/ids.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { openModel } from "../../models/model.js";
import { checkPriced } from "../../models/prices.js";
import { type ModelSpec, resolveModel } from "../../models/spec.js";
import type { AgentScope } from "./conversation.js";
import type { GraphContext } from "./graph-context.js";

/** LangChain builds no graph without a chat model. `takeStep` answers in its place. */
class PlaceholderModel extends BaseChatModel {
  _llmType(): string {
    return "holdfast";
  }

  async _generate(): Promise<never> {
    throw new Error("A model request went past the turn.");
  }
}

/** A model whose every request the turn permits and counts. It serves one agent, one request at a time. */
export interface MeteredModel {
  chatModel: BaseChatModel;
  windowTokens: number;
  /** Asks for the reply with this id, and streams its text to the person. */
  reply(messages: BaseMessage[], tools: ToolDefinition[], replyId: string): Promise<AIMessage>;
  /** Asks for text that only the engine reads. */
  replyUnstreamed(messages: BaseMessage[]): Promise<AIMessage>;
}

/** Chooses a model of the agent's, and refuses one that could not be called or whose cost could not be limited. */
function chooseModel({ turn, config, modelConfig, prices }: GraphContext, requested: string | undefined): ModelSpec {
  const proxied = Boolean(config.proxyEndpoint);
  const spec = resolveModel({
    requested,
    providers: turn.providers,
    config: modelConfig,
    fallback: config.primaryModel,
    proxied,
  });
  if (turn.agent.limits?.max_cost_usd !== undefined) checkPriced(prices, spec);
  return spec;
}

export async function openMeteredModel(
  context: GraphContext,
  agentScope: AgentScope,
  wanted: Pick<AgentDefinition, "model" | "effort">,
): Promise<MeteredModel> {
  const { turn, config, work } = context;
  const proxy = config.proxyEndpoint ? { endpoint: config.proxyEndpoint, executionId: turn.executionId } : undefined;
  let streaming: { replyId: string; attempt: number } | undefined;
  const model = await openModel({
    spec: chooseModel(context, wanted.model),
    providers: turn.providers,
    config: context.modelConfig,
    effort: wanted.effort,
    proxy,
    prices: context.prices,
    signal: work.signal,
    hooks: {
      onText(text) {
        if (!streaming) return;
        // Text that starts again, after a retry or a crash, is a new message to whoever watches.
        const message_id = `msg_${computeDigest({ ...streaming, lease: turn.lease }).slice(0, 20)}`;
        const { parentCallId } = agentScope;
        turn.emit({ type: "text.delta", message_id, text, ...(parentCallId && { parent_call_id: parentCallId }) });
      },
      onRetry({ reason, waitMs }) {
        if (streaming) streaming.attempt++;
        turn.emit({ type: "model.retrying", reason, wait_ms: Math.round(waitMs) });
      },
      onNotice: (text) => turn.emit({ type: "notice", text }),
      onUsage: (usage) => turn.recordUsage(usage),
    },
  });

  async function beginStep(): Promise<void> {
    if ((await turn.beginStep()) === "suspended") interrupt("step");
  }

  return {
    chatModel: new PlaceholderModel({}),
    windowTokens: model.windowTokens ?? LIMITS.builtInEngine.defaultWindowTokens,
    async reply(messages, tools, replyId) {
      await beginStep();
      streaming = { replyId, attempt: 0 };
      return model.reply(
        messages,
        tools.map(({ function: tool }) => ({ ...tool, parameters: tool.parameters as JsonObject })),
      );
    },
    async replyUnstreamed(messages) {
      await beginStep();
      streaming = undefined;
      return model.reply(messages);
    },
  };
}
