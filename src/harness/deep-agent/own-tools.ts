// `task` and `write_todos`: the tools that live in the engine. They touch nothing outside it.
import { type BaseMessage, ToolMessage } from "@langchain/core/messages";
import type { Command } from "@langchain/langgraph";
import { GENERAL_PURPOSE_SUBAGENT } from "deepagents";
import { type AgentMiddleware, todoListMiddleware } from "langchain";
import { z } from "zod";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import type { CallRequest } from "../../domain/call.js";
import { failureOf } from "../../domain/errors.js";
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

const todosSchema = z.object({
  todos: z.array(z.object({ content: z.string(), status: z.enum(["pending", "in_progress", "completed"]) })),
});

interface OwnToolScope {
  turn: Turn;
  speaker: Speaker;
  /** Runs the tool as deepagents has it. */
  invoke(callId: string): Promise<ToolMessage | Command>;
}

export function ownToolOf({ tool, args }: CallRequest, { turn, speaker, invoke }: OwnToolScope): OwnTool {
  const invalid = (error: z.ZodError) => {
    const faults = error.issues.map(({ path, message }) => [...path, message].join(": "));
    return { text: `The arguments are not valid: ${faults.join("; ")}.`, isError: true };
  };

  const writeTodos: OwnTool = async (callId) => {
    const parsed = todosSchema.safeParse(args);
    if (!parsed.success) return invalid(parsed.error);
    const { parentCallId } = speaker;
    turn.emit({ type: "todos.updated", ...parsed.data, ...(parentCallId && { parent_call_id: parentCallId }) });
    return { text: textOf(await invoke(callId)), isError: false };
  };

  const delegate: OwnTool = async (callId) => {
    const subagent_type = z.enum([...subagentsOf(turn.agent).keys()]);
    const parsed = z.object({ description: z.string().trim().min(1), subagent_type }).safeParse(args);
    if (!parsed.success) return invalid(parsed.error);
    try {
      return { text: textOf(await invoke(callId)), isError: false };
    } catch (error) {
      if (failureOf(error).code !== "context_overflow") throw error;
      return { text: "The task did not fit the sub-agent's model. It may have done part of it.", isError: true };
    }
  };

  return tool === "task" ? delegate : writeTodos;
}

function textOf(output: ToolMessage | Command): string {
  if (ToolMessage.isInstance(output)) return output.text;
  return (output.update as { messages: BaseMessage[] }).messages.map(({ text }) => text).join("\n");
}
