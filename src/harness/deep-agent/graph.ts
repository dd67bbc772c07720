import { AsyncLocalStorage } from "node:async_hooks";
import type { ToolDefinition } from "@langchain/core/language_models/base";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { RunnableLambda } from "@langchain/core/runnables";
import { convertToOpenAITool } from "@langchain/core/utils/function_calling";
import { DeltaValue, StateSchema } from "@langchain/langgraph";
import { type CompiledSubAgent, createDeepAgent } from "deepagents";
import { type AgentMiddleware, createAgent } from "langchain";
import { z } from "zod";
import { checkPriced } from "../../models/prices.js";
import { parseModel } from "../../models/spec.js";
import { SUBMIT_RESULT, type ToolSpec } from "../../tools/tool.js";
import { type AgentScope, appendMessages, findFinalAnswer } from "./conversation.js";
import { findCall, listSubagents, passGate, type SubagentDefinition, todoMiddleware } from "./gate.js";
import type { GraphContext } from "./graph-context.js";
import { openMeteredModel } from "./metered-model.js";
import { type GraphAgent, takeStep } from "./step.js";

/** The turn counts steps, so the graph need not. */
export const GRAPH_OPTIONS = { durability: "sync", recursionLimit: 2 ** 31 } as const;

const messagesSchema = z.custom<BaseMessage[]>().default(() => []);

// Each snapshot stores the whole conversation again, and replaying the writes is as quick as decoding one.
// LangGraph still takes one every 2,500 steps, and when a message follows a cancel.
const stateSchema = new StateSchema({
  messages: new DeltaValue(messagesSchema, {
    inputSchema: z.custom<BaseMessage[]>(),
    reducer: appendMessages,
    snapshotFrequency: 2 ** 31,
  }),
});

/**
 * Built-in middleware is replaced by giving its name. The turn has the file tools and the shell, `takeStep` calls the
 * summariser, `openingMessages` answers dangling calls from the journal, and there is no parent agent to notify.
 */
const SWITCHED_OFF: AgentMiddleware[] = [
  "FilesystemMiddleware",
  "SummarizationMiddleware",
  "patchToolCallsMiddleware",
  "parentNotifierMiddleware",
].map((name) => ({ name }));

/** LangChain builds no graph without a chat model. `takeStep` answers in its place. */
class PlaceholderModel extends BaseChatModel {
  _llmType(): string {
    return "holdfast";
  }

  async _generate(): Promise<never> {
    throw new Error("A model request went past the turn.");
  }
}

const SUBAGENT_ROLE = `# Your role

Another agent has handed you one task. It sees only your last message, so put all that it needs there.`;

/** Carries the delegating call through deepagents' `task` tool to the sub-agent that it starts. */
const delegation = new AsyncLocalStorage<AgentScope>();

const toToolDefinition = ({ name, description, inputSchema }: ToolSpec): ToolDefinition => ({
  type: "function",
  function: { name, description, parameters: inputSchema },
});

/** Hands both nodes of an agent's graph to the turn. Nothing below it is reached, bar the engine's own tools. */
function turnMiddleware(context: GraphContext, agent: GraphAgent): AgentMiddleware {
  const { turn, work } = context;
  let ownTools: ToolDefinition[] | undefined;
  return {
    name: "TurnMiddleware",
    wrapModelCall: (request) =>
      work.track(() => {
        ownTools ??= request.tools.map((tool) => convertToOpenAITool(tool));
        const offered = turn.tools.filter(({ name }) => agent.parentCallId === undefined || name !== SUBMIT_RESULT);
        return takeStep(context, agent, {
          stored: request.messages,
          tools: [...offered.map(toToolDefinition), ...ownTools],
        });
      }),
    wrapToolCall: (request, handler) =>
      work.track(() => {
        const call = findCall(request.state.messages, request.toolCall.id);
        const invoke = async (callId: string) =>
          delegation.run({ scope: call.request.key, parentCallId: callId }, handler, request);
        return passGate(context, agent, call, request.tool && invoke);
      }),
  };
}

/** A sub-agent is built when it is given work, so a turn pays only for those that it uses. */
function subagent(context: GraphContext, name: string, definition: SubagentDefinition): CompiledSubAgent {
  const runnable = RunnableLambda.from(async ({ messages: [task] }: { messages: BaseMessage[] }, config) => {
    const agentScope = delegation.getStore();
    if (!agentScope) throw new Error(`The sub-agent ${name} was started without a delegating call.`);
    // The agent's effort is for its own model: another may not know it.
    const { model: main, effort } = context.turn.agent;
    const wanted = definition.model ? definition : { model: main, effort, ...definition };
    const model = await openMeteredModel(context, agentScope, wanted);
    const instructions = [context.turn.instructions, SUBAGENT_ROLE, definition.instructions]
      .filter(Boolean)
      .join("\n\n");
    const { graph } = createAgent({
      model: new PlaceholderModel({}),
      stateSchema,
      middleware: [todoMiddleware, turnMiddleware(context, { ...agentScope, model, instructions })],
    });
    const input = { messages: [new HumanMessage({ id: agentScope.scope, content: task?.text ?? "" })] };
    const { messages } = await graph.invoke(input, { ...config, ...GRAPH_OPTIONS });
    return { messages: [new AIMessage(findFinalAnswer(messages) || "The sub-agent ended without a report.")] };
  });
  return { name, description: definition.description, runnable };
}

/** The graph of the execution's main agent: a model node and a tools node, and so two checkpoints a step. */
export async function createMainGraph(context: GraphContext) {
  const { turn, models } = context;
  const agentScope = { scope: turn.executionId };
  const model = await openMeteredModel(context, agentScope, turn.agent);
  if (turn.agent.limits?.max_cost_usd !== undefined) {
    for (const { model } of listSubagents(turn.agent).values())
      if (model) checkPriced(models.prices, parseModel(model, models.config));
  }
  const agent = { ...agentScope, model, instructions: turn.instructions };
  return createDeepAgent({
    model: new PlaceholderModel({}),
    stateSchema,
    checkpointer: context.checkpoints.saver,
    subagents: [...listSubagents(turn.agent)].map(([name, definition]) => subagent(context, name, definition)),
    middleware: [...SWITCHED_OFF, todoMiddleware, turnMiddleware(context, agent)],
  }).graph;
}
