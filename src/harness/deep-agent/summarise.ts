import { AIMessage, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { RunnableLambda } from "@langchain/core/runnables";
import { isCommand } from "@langchain/langgraph";
import { CompositeBackend, createSummarizationMiddleware, FilesystemBackend } from "deepagents";
import { countTokensApproximately, type ModelRequest } from "langchain";
import { z } from "zod";
import { FILES_MOUNT } from "../../config/home.js";
import { failureOf } from "../../domain/errors.js";
import { digestOf } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { shorten } from "../../domain/text.js";
import { readStopReason as stopOf } from "../../models/marks.js";
import type { Turn } from "../port.js";
import { isSummary, summaryMark, viewOf } from "./context-view.js";
import { isReply } from "./conversation.js";
import type { MeteredModel } from "./metered-model.js";

const KEPT_SHARE = 0.1;
const MIN_TRANSCRIPT_CHARS = 4000;

const BRIEF = `Above is a coding agent's conversation, which no longer fits its memory. Write the notes that it will go on from:
- what the user asked for, in their own words where the wording matters, and every constraint;
- what has been done and learned, with exact paths, names and commands;
- which calls were rejected, denied or left with an unknown outcome, and why;
- the to-do list, and what comes next.
Reply with the notes alone.`;

const summarisedSchema = z.object({
  _summarizationEvent: z.object({ cutoffIndex: z.number(), summaryMessage: z.object({ content: z.string() }) }),
});

const tokensOf = (messages: BaseMessage[]): number =>
  messages.reduce((sum, message) => sum + countTokensApproximately([message]), 0);

/**
 * A summary of the older part of the conversation, whose full text goes to the session's files. The last reply and
 * all after it are always kept. Undefined where nothing else is left.
 */
export async function summarise(
  stored: readonly BaseMessage[],
  { turn, model }: { turn: Turn; model: MeteredModel },
): Promise<BaseMessage | undefined> {
  const view = viewOf(stored);
  const lastReplyAt = view.findLastIndex(isReply);
  if (lastReplyAt < 0 || view.slice(0, lastReplyAt).every(isSummary)) return undefined;
  const share = Math.min(model.windowTokens, tokensOf(view)) * KEPT_SHARE;
  const files = new FilesystemBackend({ rootDir: turn.filesDir, virtualMode: true });
  const summariser = createSummarizationMiddleware({
    backend: new CompositeBackend(files, { [`${FILES_MOUNT}/`]: files }),
    historyPathPrefix: `${FILES_MOUNT}/history`,
    trigger: { type: "messages", value: 1 },
    keep: { type: "tokens", value: Math.max(share, tokensOf(view.slice(lastReplyAt))) },
    summaryPrompt: "{conversation}",
  });
  // The middleware is asked only for its summary. In the graph it would store that again with every checkpoint.
  const request = {
    messages: view,
    state: { _summarizationSessionId: digestOf(view.at(-1)?.id).slice(0, 12) },
    model: RunnableLambda.from(([transcript]: BaseMessage[]) => askForSummary(model, transcript?.text ?? "")),
  };
  const outcome = await summariser.wrapModelCall?.(
    request as unknown as ModelRequest<never, never>,
    () => new AIMessage(""),
  );
  if (!isCommand(outcome)) return undefined;
  const { cutoffIndex, summaryMessage } = summarisedSchema.parse(outcome.update)._summarizationEvent;
  const firstKept = stored.findLastIndex(({ id }) => id === view[cutoffIndex]?.id);
  const count = firstKept < 0 ? stored.length : firstKept;
  // A model's summary can lose the task, so that is repeated as it was given. A sub-agent's is its first message.
  const taskAt = Math.max(
    0,
    stored.findLastIndex(({ id }) => id === turn.executionId),
  );
  const task = shorten(
    stored[taskAt]?.text ?? "",
    Math.max(LIMITS.builtInEngine.summaryTaskChars, Math.floor(share * 2)),
  );
  const reminder = taskAt < count ? `\n\nThe request that you are working on:\n<request>\n${task}\n</request>` : "";
  return summaryMark(count, `${summaryMessage.content}${reminder}`);
}

async function askForSummary(model: MeteredModel, transcript: string): Promise<AIMessage> {
  // A model's true window can be far smaller than the one that we know of.
  for (let chars = Math.min(transcript.length, model.windowTokens * 3); ; chars = Math.floor(chars / 2)) {
    try {
      const prompt = `<conversation>\n${shorten(transcript, chars)}\n</conversation>\n\n${BRIEF}`;
      const summary = await model.aside([new HumanMessage(prompt)]);
      if (summary.text.trim() && stopOf(summary) !== "refused") return summary;
      const excerpt = shorten(transcript, Math.floor(chars / 8));
      return new AIMessage(`No summary could be made. The conversation began and ended like this:\n${excerpt}`);
    } catch (error) {
      if (failureOf(error).code !== "context_overflow" || chars < MIN_TRANSCRIPT_CHARS) throw error;
    }
  }
}
