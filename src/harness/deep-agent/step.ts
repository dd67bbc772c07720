import type { ToolDefinition } from "@langchain/core/language_models/base";
import { type AIMessage, type BaseMessage, SystemMessage } from "@langchain/core/messages";
import { Command } from "@langchain/langgraph";
import { HoldfastError } from "../../domain/errors.js";
import { isJsonObject, tryParseJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { firstChars } from "../../domain/text.js";
import { readReplyMetadata, readStopReason } from "../../models/reply-metadata.js";
import { SUBMIT_RESULT } from "../../tools/tool.js";
import { replyWithinWindow } from "./context-window.js";
import {
  type AgentScope,
  continueMessage,
  countRetries,
  cutOffReplies,
  hasNote,
  isReply,
  nextReplyId,
  noteMessage,
  retryMessage,
  storedReply,
} from "./conversation.js";
import type { GraphContext } from "./graph-context.js";
import type { MeteredModel } from "./metered-model.js";

const MODEL_NODE = "model_request";

export interface GraphAgent extends AgentScope {
  model: MeteredModel;
  instructions: string;
}

/**
 * One step: reads the notes, asks the model, and stores it all in one write. Hooks before and after the model would
 * each be a graph node, and cost a checkpoint a step.
 */
export async function takeStep(
  context: GraphContext,
  agent: GraphAgent,
  { stored, tools }: { stored: BaseMessage[]; tools: ToolDefinition[] },
): Promise<Command> {
  const { turn, checkpoints } = context;
  const isMain = agent.parentCallId === undefined;
  const id = nextReplyId(stored, agent);
  // From here on, a lost file cannot pass for an execution that has not begun.
  if (isMain && id.endsWith("/0")) await checkpoints.record();
  const notes = isMain ? await unreadNotes(context, stored) : [];

  const system = new SystemMessage(agent.instructions);
  const { marks, reply } = await replyWithinWindow([...stored, ...notes], { turn, model: agent.model }, (view) =>
    agent.model.reply([system, ...view], tools, id),
  );
  if (readStopReason(reply) === "refused") throw refusal(reply);
  const messages = [...notes, ...marks, storedReply(reply, id)];
  const unusable = findUnusableReply(reply, stored, tools);
  if (unusable) {
    if (countRetries(stored) >= unusable.retries) throw new HoldfastError("model_rejected", unusable.failure);
    turn.emit({ type: "model.retrying", reason: unusable.reason, wait_ms: 0 });
    return new Command({ update: { messages: [...messages, retryMessage(id, unusable.prompt)] }, goto: MODEL_NODE });
  }
  if (reply.tool_calls?.length || readStopReason(reply) !== "cut_off") return new Command({ update: { messages } });

  if (cutOffReplies(stored).length >= LIMITS.builtInEngine.continuations) {
    throw new HoldfastError(
      "model_rejected",
      `The model reached its output limit ${LIMITS.builtInEngine.continuations + 1} times in a row; ask for a shorter answer, or for one written to files.`,
    );
  }
  return new Command({ update: { messages: [...messages, continueMessage(id)] }, goto: MODEL_NODE });
}

/** Replies that would end the work as if it were done. */
const UNUSABLE_REPLIES = {
  empty: {
    retries: LIMITS.builtInEngine.missedReplies,
    reason: "the reply was empty",
    prompt: "Your reply was empty. Go on with the task, or say what you did and what is left.",
    failure: `The model gave an empty reply, with no text and no call, ${LIMITS.builtInEngine.missedReplies + 1} times in a row; try again, or try another model.`,
  },
  onlyThinking: {
    retries: 1,
    reason: "the model reached its output limit before it said anything",
    prompt: "You reached the output limit before you said anything. Think less, and take one small step.",
    failure:
      "The model twice reached its output limit before it said anything; lower effort, or raise its max_output_tokens in config.yaml or its server's context window.",
  },
  callAsText: {
    retries: LIMITS.builtInEngine.missedReplies,
    reason: "the model wrote a tool call as text",
    prompt: "You wrote a tool call as text, so nothing ran. Make the call with the tool itself, or answer in words.",
    failure:
      "The model keeps writing its tool calls as text, and those never run; switch tool calling on in its server (for llama.cpp, --jinja), or choose a model that supports tools.",
  },
};

function findUnusableReply(reply: AIMessage, stored: BaseMessage[], tools: ToolDefinition[]) {
  if (reply.tool_calls?.length) return undefined;
  // A server that does not set a model's reasoning apart leaves it in the text.
  const text = reply.text.replace(/^\s*<think>.*?<\/think>/s, "").trim();
  if (text)
    return readStopReason(reply) === "end" && isCallAsText(text, tools) ? UNUSABLE_REPLIES.callAsText : undefined;
  if (readStopReason(reply) === "cut_off") return UNUSABLE_REPLIES.onlyThinking;
  const hasSubmitted = stored.findLast(isReply)?.tool_calls?.some(({ name }) => name === SUBMIT_RESULT);
  return hasSubmitted || cutOffReplies(stored).length > 0 ? undefined : UNUSABLE_REPLIES.empty;
}

/** A server that does not know its model's way of calling tools passes the call on as text. */
function isCallAsText(text: string, tools: ToolDefinition[]): boolean {
  if (/^(\[TOOL_CALLS]|<\|python_tag\|>)/.test(text) || /<\/(tool_call|function)>$/.test(text)) return true;
  const [call] = [tryParseJson(text.replace(/^```(json)?|```$/g, ""))].flat();
  const hasArguments = isJsonObject(call) && ("arguments" in call || "parameters" in call);
  return hasArguments && tools.some((tool) => tool.function.name === call.name);
}

function refusal(reply: AIMessage): HoldfastError {
  const said = reply.text.trim() && ` (${JSON.stringify(firstChars(reply.text.trim(), 300))})`;
  const { cause } = readReplyMetadata(reply);
  const given = cause ? `, and the provider gave the cause ${JSON.stringify(firstChars(cause, 500))}` : "";
  return new HoldfastError(
    "model_rejected",
    `The model declined to go on${said}${given}; reword the task or try another model.`,
  );
}

/**
 * The notes that a checkpointed conversation lacks. Those that it has are marked as delivered, unless the next turn
 * will replay the execution: then they stay open until it has `ended`, and each replay reads them at its first step.
 */
export async function unreadNotes(
  context: GraphContext,
  stored: readonly BaseMessage[],
  ended = false,
): Promise<BaseMessage[]> {
  const notes = await context.turn.notes();
  const read = notes.filter((note) => hasNote(stored, note));
  if (read.length > 0 && (context.checkpoints.lasting || (ended && read.length === notes.length))) {
    await context.checkpoints.flush();
    await context.turn.markDelivered(read.map(({ id }) => id));
  }
  return notes.filter((note) => !read.includes(note)).map(noteMessage);
}
