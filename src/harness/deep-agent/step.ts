import type { ToolDefinition } from "@langchain/core/language_models/base";
import { type AIMessage, type BaseMessage, SystemMessage } from "@langchain/core/messages";
import { Command } from "@langchain/langgraph";
import { HoldfastError } from "../../domain/errors.js";
import { headOf } from "../../domain/text.js";
import { stopOf } from "../../models/marks.js";
import { replyWithinWindow } from "./context-window.js";
import {
  continueMessage,
  cutOffReplies,
  needsContinuing,
  nextReplyId,
  type Speaker,
  storedReply,
} from "./conversation.js";
import type { MeteredModel } from "./metered-model.js";
import { unreadNotes } from "./notes.js";
import type { Run } from "./run.js";

const MAX_CONTINUATIONS = 5;
const MODEL_NODE = "model_request";

export interface Agent extends Speaker {
  model: MeteredModel;
  instructions: string;
}

/**
 * One step: reads the notes, asks the model, and stores it all in one write. Hooks before and after the model would
 * each be a graph node, and cost a checkpoint a step.
 */
export async function takeStep(
  run: Run,
  agent: Agent,
  { stored, tools }: { stored: BaseMessage[]; tools: ToolDefinition[] },
): Promise<Command> {
  const { turn, checkpoints } = run;
  const isMain = agent.parentCallId === undefined;
  const id = nextReplyId(stored, agent);
  // From here on, a lost file cannot pass for an execution that has not begun.
  if (isMain && id.endsWith("/0")) await checkpoints.record();
  const notes = isMain ? await unreadNotes(run, stored) : [];

  const system = new SystemMessage(agent.instructions);
  const { marks, reply } = await replyWithinWindow([...stored, ...notes], { turn, model: agent.model }, (view) =>
    agent.model.reply([system, ...view], tools, id),
  );
  if (stopOf(reply) === "refused") throw refusal(reply);
  const messages = [...notes, ...marks, storedReply(reply, id)];
  if (!needsContinuing(reply)) return new Command({ update: { messages } });

  if (cutOffReplies(stored).length >= MAX_CONTINUATIONS) {
    throw new HoldfastError(
      "model_rejected",
      `The model reached its output limit ${MAX_CONTINUATIONS + 1} times in a row; ask for a shorter answer, or for one written to files.`,
    );
  }
  return new Command({ update: { messages: [...messages, continueMessage(id)] }, goto: MODEL_NODE });
}

function refusal(reply: AIMessage): HoldfastError {
  const said = reply.text.trim() && ` (${JSON.stringify(headOf(reply.text.trim(), 300))})`;
  return new HoldfastError(
    "model_rejected",
    `The model declined to go on${said}; reword the task or try another model.`,
  );
}
