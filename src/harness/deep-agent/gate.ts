// Every call of every agent goes to the turn from here, those of the engine's own `task` and `write_todos` too.
import { AsyncResource } from "node:async_hooks";
import { type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { type Command, interrupt, isGraphInterrupt } from "@langchain/langgraph";
import { GENERAL_PURPOSE_SUBAGENT } from "deepagents";
import { type AgentMiddleware, todoListMiddleware } from "langchain";
import { z } from "zod";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import type { CallRequest, EngineTool } from "../../domain/call.js";
import { toFailure } from "../../domain/errors.js";
import { defineArguments } from "../../tools/tool.js";
import type { Turn } from "../port.js";
import { type AgentScope, isReply, listToolCalls, type ReplyCall, resultMessage } from "./conversation.js";
import type { GraphContext } from "./graph-context.js";

/** Runs one of the engine's own tools as deepagents has it. It throws an interrupt where a sub-agent is held. */
type InvokeOwnTool = (callId: string) => Promise<ToolMessage | Command>;

const TASK_TOO_LARGE = "The task did not fit the sub-agent's model. It may have done part of it.";

/** The call with this provider's id in the reply that is being answered. */
export function findCall(stored: readonly BaseMessage[], providerId: string | undefined): ReplyCall {
  const reply = stored.findLast(isReply);
  const call = reply && listToolCalls(reply).find((each) => each.providerId === providerId);
  if (!call) throw new Error(`The last reply has no call ${providerId}.`);
  return call;
}

/** Puts a call to the turn. This is the only way in which any agent's call gets a result. */
export async function passGate(
  { turn, checkpoints }: GraphContext,
  { parentCallId }: AgentScope,
  call: ReplyCall,
  invoke?: InvokeOwnTool,
): Promise<ToolMessage> {
  // The reply must outlive any crash before its call starts, or the call could come back under another key.
  await checkpoints.flush();

  const request = { ...call.request, ...(parentCallId && { parentCallId }) };
  let failure: { error: unknown } | undefined;
  // Bound, because LangGraph finds the graph that a sub-agent belongs to in the async context.
  const engineTool: EngineTool | undefined =
    invoke &&
    AsyncResource.bind(async (callId: string) => {
      try {
        acceptOwnCall(turn, request);
        return { text: outputText(await invoke(callId)), isError: false };
      } catch (error) {
        const { code, message } = toFailure(error);
        if (code === "invalid_arguments") return { text: message, isError: true };
        if (code === "context_overflow") return { text: TASK_TOO_LARGE, isError: true };
        // A sub-agent that failed is not done: its call stays open, so that a later turn can go on with it.
        if (!isGraphInterrupt(error)) failure = { error };
        return "suspended" as const;
      }
    });
  const answer = await turn.call(request, engineTool);
  if (failure) throw failure.error;
  // The journal holds the decision, so this interrupt is never given a value: the node just runs again.
  return answer.kind === "result" ? resultMessage(call, answer.result) : interrupt<string, never>(call.request.key);
}

export type SubagentDefinition = NonNullable<AgentDefinition["subagents"]>[string];

export function listSubagents(agent: AgentDefinition): Map<string, SubagentDefinition> {
  const { name, description } = GENERAL_PURPOSE_SUBAGENT;
  return new Map([[name, { description }], ...Object.entries(agent.subagents ?? {})]);
}

const todoList = todoListMiddleware({
  toolDescription:
    "Replace your to-do list, which the user sees. Use it for work of several steps: list them, keep one in_progress, and mark each completed as soon as it is.",
});

/** Only the tool: the rest adds a graph node, whose router takes a reused call id for a call already answered. */
export const todoMiddleware: AgentMiddleware = { name: todoList.name, tools: todoList.tools };

const todosArguments = defineArguments(
  z.object({
    todos: z.array(z.object({ content: z.string(), status: z.enum(["pending", "in_progress", "completed"]) })),
  }),
);

/** Checks the arguments of `task` or `write_todos`, and shows the user a new list. */
function acceptOwnCall(turn: Turn, { tool, args, parentCallId }: CallRequest): void {
  if (tool === "task") {
    const subagent_type = z.enum([...listSubagents(turn.agent).keys()]);
    defineArguments(z.object({ description: z.string().trim().min(1), subagent_type })).parse(args);
  } else {
    const { todos } = todosArguments.parse(args);
    turn.emit({ type: "todos.updated", todos, ...(parentCallId && { parent_call_id: parentCallId }) });
  }
}

function outputText(output: ToolMessage | Command): string {
  if (ToolMessage.isInstance(output)) return output.text;
  return (output.update as { messages: BaseMessage[] }).messages.map(({ text }) => text).join("\n");
}
