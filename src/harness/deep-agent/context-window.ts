// Keeps a conversation within the model's window, by summarising it or moving long messages to files.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { AIMessage, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { RunnableLambda } from "@langchain/core/runnables";
import { isCommand } from "@langchain/langgraph";
import { CompositeBackend, createSummarizationMiddleware, FilesystemBackend } from "deepagents";
import { countTokensApproximately, type ModelRequest } from "langchain";
import { z } from "zod";
import { FILES_MOUNT } from "../../config/home.js";
import { toFailure } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { shorten } from "../../domain/text.js";
import { TruncatedPromptError } from "../../models/prompt-size.js";
import { readStopReason } from "../../models/reply-metadata.js";
import type { Turn } from "../port.js";
import { isReply, isSummary, standInMark, summaryMark, toModelView } from "./conversation.js";
import type { MeteredModel } from "./metered-model.js";

const MAX_USELESS_WINDOW_TOKENS = 8192;
const MIN_SHORTENED_CHARS = 2000;

interface WindowContext {
  turn: Turn;
  model: MeteredModel;
}

/** Gets a reply to a conversation of any size. The marks that it took are to be stored before the reply. */
export async function replyWithinWindow(
  stored: readonly BaseMessage[],
  context: WindowContext,
  request: (view: BaseMessage[]) => Promise<AIMessage>,
): Promise<{ marks: BaseMessage[]; reply: AIMessage }> {
  const marks = isNearlyFull(stored, context.model) ? await summarise(stored, context) : [];
  for (let remedies = 0; ; remedies++) {
    const marked = [...stored, ...marks];
    try {
      return { marks, reply: await request(toModelView(marked)) };
    } catch (error) {
      const remedy =
        remedies < LIMITS.builtInEngine.overflowRemedies ? await shrinkAfterError(error, marked, context) : [];
      if (remedy.length === 0) throw error;
      marks.push(...remedy);
    }
  }
}

/** Goes by the provider's own count: an estimate is far off for code, and blind to images. */
function isNearlyFull(stored: readonly BaseMessage[], { windowTokens }: MeteredModel): boolean {
  const counted = stored.findLast(isReply)?.usage_metadata?.total_tokens;
  return (
    (counted || countTokensApproximately(toModelView(stored))) >=
    windowTokens * (LIMITS.builtInEngine.windowPercent / 100)
  );
}

async function shrinkAfterError(
  error: unknown,
  stored: readonly BaseMessage[],
  context: WindowContext,
): Promise<BaseMessage[]> {
  if (error instanceof TruncatedPromptError) {
    // The instructions and tools alone would fill so small a window.
    if (error.readTokens <= MAX_USELESS_WINDOW_TOKENS) return [];
    context.turn.emit({ type: "notice", text: error.message });
    context.model.windowTokens = Math.min(context.model.windowTokens, error.readTokens);
  }
  const { code } = toFailure(error);
  const inputs = toModelView(stored).filter((message) => !isReply(message) && !isSummary(message));
  if (code === "model_rejected") return withoutMedia(inputs, context.turn);
  if (code !== "context_overflow") return [];
  const sizes = inputs.map(({ text }) => text.length);
  const largest = sizes.reduce((most, size) => Math.max(most, size), 0);
  const oneDominates = largest > MIN_SHORTENED_CHARS && largest * 2 > sizes.reduce((sum, size) => sum + size, 0);
  const summary = oneDominates ? [] : await summarise(stored, context);
  if (summary.length > 0) return summary;
  // A character for each token of the window fills about a quarter of it.
  const maxChars = Math.max(MIN_SHORTENED_CHARS, Math.min(Math.floor(largest / 4), context.model.windowTokens));
  const tooLong = inputs.filter(({ text }) => text.length > maxChars * 1.5);
  if (tooLong.length === 0) return withoutMedia(inputs, context.turn);
  context.turn.emit({ type: "notice", text: "A message is too long for the model, which will read it from a file." });
  const originals = stored.filter(({ id }) => tooLong.some((message) => message.id === id));
  return Promise.all(originals.map((message) => movedToFile(message, maxChars, context.turn)));
}

async function movedToFile(message: BaseMessage, maxChars: number, { filesDir }: Turn): Promise<BaseMessage> {
  const path = `messages/${computeDigest(message.id).slice(0, 12)}.txt`;
  await mkdir(join(filesDir, "messages"), { recursive: true });
  await writeFile(join(filesDir, path), message.text);
  const pointer = `[This is too long to show whole. Use read_file or grep on ${FILES_MOUNT}/${path} for the rest.]`;
  return standInMark(message, `${shorten(message.text, maxChars)}\n\n${pointer}`);
}

/** Otherwise one image that the model cannot take would fail every later request of the session. */
function withoutMedia(inputs: BaseMessage[], turn: Turn): BaseMessage[] {
  const withMedia = inputs.filter(
    ({ content }) => Array.isArray(content) && content.some(({ type }) => type !== "text"),
  );
  if (withMedia.length > 0) {
    turn.emit({ type: "notice", text: "The model refused the request; asking again without its images and PDFs." });
  }
  return withMedia.map((message) =>
    standInMark(message, `${message.text}\n\n[An image or PDF is left out here: the model did not accept it.]`),
  );
}

const KEPT_SHARE = 0.1;
const MIN_TRANSCRIPT_CHARS = 4000;

const SUMMARY_PROMPT = `Above is a coding agent's conversation, which no longer fits its memory. Write the notes that it will go on from:
- what the user asked for, in their own words where the wording matters, and every constraint;
- what has been done and learned, with exact paths, names and commands;
- which calls were rejected, denied or left with an unknown outcome, and why;
- the to-do list, and what comes next.
Reply with the notes alone.`;

const summarisedSchema = z.object({
  _summarizationEvent: z.object({ cutoffIndex: z.number(), summaryMessage: z.object({ content: z.string() }) }),
});

const countTokens = (messages: BaseMessage[]): number =>
  messages.reduce((sum, message) => sum + countTokensApproximately([message]), 0);

/**
 * A summary of the older part of the conversation, whose full text goes to the session's files. The last reply and
 * all after it are always kept. There is none where nothing else is left.
 */
async function summarise(stored: readonly BaseMessage[], { turn, model }: WindowContext): Promise<BaseMessage[]> {
  const view = toModelView(stored);
  const lastReplyAt = view.findLastIndex(isReply);
  if (lastReplyAt < 0 || view.slice(0, lastReplyAt).every(isSummary)) return [];
  const share = Math.min(model.windowTokens, countTokens(view)) * KEPT_SHARE;
  const files = new FilesystemBackend({ rootDir: turn.filesDir, virtualMode: true });
  const summariser = createSummarizationMiddleware({
    backend: new CompositeBackend(files, { [`${FILES_MOUNT}/`]: files }),
    historyPathPrefix: `${FILES_MOUNT}/history`,
    trigger: { type: "messages", value: 1 },
    keep: { type: "tokens", value: Math.max(share, countTokens(view.slice(lastReplyAt))) },
    summaryPrompt: "{conversation}",
  });
  // The middleware is asked only for its summary. In the graph it would store that again with every checkpoint.
  const request = {
    messages: view,
    state: { _summarizationSessionId: computeDigest(view.at(-1)?.id).slice(0, 12) },
    model: RunnableLambda.from(([transcript]: BaseMessage[]) => askForSummary(model, transcript?.text ?? "")),
  };
  const outcome = await summariser.wrapModelCall?.(
    request as unknown as ModelRequest<never, never>,
    () => new AIMessage(""),
  );
  if (!isCommand(outcome)) return [];
  const { cutoffIndex, summaryMessage } = summarisedSchema.parse(outcome.update)._summarizationEvent;
  const firstKept = stored.findLastIndex(({ id }) => id === view[cutoffIndex]?.id);
  const count = firstKept < 0 ? stored.length : firstKept;
  // A model's summary can lose the task, so that is repeated as it was given. A sub-agent's is its first message.
  const requestAt = stored.findLastIndex(({ id }) => id === turn.executionId);
  const taskAt = Math.max(0, requestAt);
  const taskChars = Math.max(LIMITS.builtInEngine.summaryTaskChars, Math.floor(share * 2));
  const task = shorten(stored[taskAt]?.text ?? "", taskChars);
  const reminder = taskAt < count ? `\n\nThe request that you are working on:\n<request>\n${task}\n</request>` : "";
  turn.emit({ type: "notice", text: "The older part of the conversation was summarised to fit the model." });
  return [summaryMark(count, `${summaryMessage.content}${reminder}`)];
}

async function askForSummary(model: MeteredModel, transcript: string): Promise<AIMessage> {
  // A model's true window can be far smaller than the one that we know of.
  for (let chars = Math.min(transcript.length, model.windowTokens * 3); ; chars = Math.floor(chars / 2)) {
    try {
      const prompt = `<conversation>\n${shorten(transcript, chars)}\n</conversation>\n\n${SUMMARY_PROMPT}`;
      const summary = await model.replyUnstreamed([new HumanMessage(prompt)]);
      if (summary.text.trim() && readStopReason(summary) !== "refused") return summary;
      const excerpt = shorten(transcript, Math.floor(chars / 8));
      return new AIMessage(`No summary could be made. The conversation began and ended like this:\n${excerpt}`);
    } catch (error) {
      if (toFailure(error).code !== "context_overflow" || chars < MIN_TRANSCRIPT_CHARS) throw error;
    }
  }
}
