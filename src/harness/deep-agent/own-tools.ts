// `task` and `write_todos`: the tools that live in the engine. They touch nothing outside it.
import { type BaseMessage, ToolMessage } from "@langchain/core/messages";
import type { Command } from "@langchain/langgraph";
import { GENERAL_PURPOSE_SUBAGENT } from "deepagents";
import { type AgentMiddleware, todoListMiddleware } from "langchain";
import { z } from "zod";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import type { CallRequest } from "../../domain/call.js";
import { failureOf } from "../../domain/errors.js";
import { defineArguments as argumentsOf } from "../../tools/tool.js";
import type { Turn } from "../port.js";
import type { Speaker } from "./conversation.js";
import type { OwnTool } from "./gate.js";

export type SubagentDefinition = NonNullable<AgentDefinition["subagents"]>[string];

export function subagentsOf(agent: AgentDefinition): Map<string, SubagentDefinition> {
  const { name, description } = GENERAL_PURPOSE_SUBAGENT;
  return new Map([[name, { description }], ...Object.entries(agent.subagents ?? {})]);
}

const todoList = todoListMiddleware({
  toolDescription:
    "Replace your to-do list, which the user sees. Use it for work of several steps: list them, keep one in_progress, and mark each completed as soon as it is.",
});

/** Only the tool: the rest adds a graph node, whose router takes a reused call id for a call already answered. */
export const todoMiddleware: AgentMiddleware = { name: todoList.name, tools: todoList.tools };

const todosArguments = argumentsOf(
  z.object({
    todos: z.array(z.object({ content: z.string(), status: z.enum(["pending", "in_progress", "completed"]) })),
  }),
);

interface OwnToolScope {
  turn: Turn;
  speaker: Speaker;
  /** Runs the tool as deepagents has it. */
  invoke(callId: string): Promise<ToolMessage | Command>;
}

export function ownToolOf({ tool, args }: CallRequest, { turn, speaker, invoke }: OwnToolScope): OwnTool {
  const accept = (): void => {
    if (tool === "task") {
      const subagent_type = z.enum([...subagentsOf(turn.agent).keys()]);
      argumentsOf(z.object({ description: z.string().trim().min(1), subagent_type })).parse(args);
    } else {
      const { parentCallId } = speaker;
      const { todos } = todosArguments.parse(args);
      turn.emit({ type: "todos.updated", todos, ...(parentCallId && { parent_call_id: parentCallId }) });
    }
  };
  return async (callId) => {
    try {
      accept();
      return { text: textOf(await invoke(callId)), isError: false };
    } catch (error) {
      const { code, message } = failureOf(error);
      if (code === "invalid_arguments") return { text: message, isError: true };
      if (code !== "context_overflow") throw error;
      return { text: "The task did not fit the sub-agent's model. It may have done part of it.", isError: true };
    }
  };
}

function textOf(output: ToolMessage | Command): string {
  if (ToolMessage.isInstance(output)) return output.text;
  return (output.update as { messages: BaseMessage[] }).messages.map(({ text }) => text).join("\n");
}
