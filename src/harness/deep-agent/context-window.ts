import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import { countTokensApproximately } from "langchain";
import { FILES_MOUNT } from "../../config/home.js";
import { failureOf } from "../../domain/errors.js";
import { digestOf } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { shorten } from "../../domain/text.js";
import { TruncatedPrompt } from "../../models/fault.js";
import type { Turn } from "../port.js";
import { isSummary, standInMark, viewOf } from "./context-view.js";
import { isReply } from "./conversation.js";
import type { MeteredModel } from "./metered-model.js";
import { summarise } from "./summarise.js";

const MAX_USELESS_WINDOW_TOKENS = 8192;
const MIN_SHORTENED_CHARS = 2000;

interface Asker {
  turn: Turn;
  model: MeteredModel;
}

/** Gets a reply to a conversation of any size. The marks that it took are to be stored before the reply. */
export async function replyWithinWindow(
  stored: readonly BaseMessage[],
  asker: Asker,
  ask: (view: BaseMessage[]) => Promise<AIMessage>,
): Promise<{ marks: BaseMessage[]; reply: AIMessage }> {
  const marks = isNearlyFull(stored, asker.model) ? await summaryOf(stored, asker) : [];
  for (let remedies = 0; ; remedies++) {
    const marked = [...stored, ...marks];
    try {
      return { marks, reply: await ask(viewOf(marked)) };
    } catch (error) {
      const remedy = remedies < LIMITS.builtInEngine.overflowRemedies ? await remedyFor(error, marked, asker) : [];
      if (remedy.length === 0) throw error;
      marks.push(...remedy);
    }
  }
}

/** Goes by the provider's own count: an estimate is far off for code, and blind to images. */
function isNearlyFull(stored: readonly BaseMessage[], { windowTokens }: MeteredModel): boolean {
  const counted = stored.findLast(isReply)?.usage_metadata?.total_tokens;
  return (
    (counted || countTokensApproximately(viewOf(stored))) >= windowTokens * (LIMITS.builtInEngine.windowPercent / 100)
  );
}

async function summaryOf(stored: readonly BaseMessage[], asker: Asker): Promise<BaseMessage[]> {
  const summary = await summarise(stored, asker);
  if (!summary) return [];
  asker.turn.emit({ type: "notice", text: "The older part of the conversation was summarised to fit the model." });
  return [summary];
}

async function remedyFor(error: unknown, stored: readonly BaseMessage[], asker: Asker): Promise<BaseMessage[]> {
  if (error instanceof TruncatedPrompt) {
    // The instructions and tools alone would fill so small a window.
    if (error.readTokens <= MAX_USELESS_WINDOW_TOKENS) return [];
    asker.turn.emit({ type: "notice", text: error.message });
    asker.model.windowTokens = Math.min(asker.model.windowTokens, error.readTokens);
  }
  const { code } = failureOf(error);
  const given = viewOf(stored).filter((message) => !isReply(message) && !isSummary(message));
  if (code === "model_rejected") return withoutMedia(given, asker.turn);
  if (code !== "context_overflow") return [];
  const sizes = given.map(({ text }) => text.length);
  const largest = sizes.reduce((most, size) => Math.max(most, size), 0);
  const oneDominates = largest > MIN_SHORTENED_CHARS && largest * 2 > sizes.reduce((sum, size) => sum + size, 0);
  const summary = oneDominates ? [] : await summaryOf(stored, asker);
  if (summary.length > 0) return summary;
  // A character for each token of the window fills about a quarter of it.
  const maxChars = Math.max(MIN_SHORTENED_CHARS, Math.min(Math.floor(largest / 4), asker.model.windowTokens));
  const tooLong = given.filter(({ text }) => text.length > maxChars * 1.5);
  if (tooLong.length === 0) return withoutMedia(given, asker.turn);
  asker.turn.emit({ type: "notice", text: "A message is too long for the model, which will read it from a file." });
  const originals = stored.filter(({ id }) => tooLong.some((message) => message.id === id));
  return Promise.all(originals.map((message) => movedToFile(message, maxChars, asker.turn)));
}

async function movedToFile(message: BaseMessage, maxChars: number, { filesDir }: Turn): Promise<BaseMessage> {
  const path = `messages/${digestOf(message.id).slice(0, 12)}.txt`;
  await mkdir(join(filesDir, "messages"), { recursive: true });
  await writeFile(join(filesDir, path), message.text);
  const pointer = `[This is too long to show whole. Use read_file or grep on ${FILES_MOUNT}/${path} for the rest.]`;
  return standInMark(message, `${shorten(message.text, maxChars)}\n\n${pointer}`);
}

/** Otherwise one image that the model cannot take would fail every later request of the session. */
function withoutMedia(given: BaseMessage[], turn: Turn): BaseMessage[] {
  const withMedia = given.filter(
    ({ content }) => Array.isArray(content) && content.some(({ type }) => type !== "text"),
  );
  if (withMedia.length > 0) {
    turn.emit({ type: "notice", text: "The model refused the request; asking again without its images and PDFs." });
  }
  return withMedia.map((message) =>
    standInMark(message, `${message.text}\n\n[An image or PDF is left out here: the model did not accept it.]`),
  );
}
