// Measures a prompt without a tokenizer: to estimate usage, and to notice a server that read only part of it.
import type { LanguageModelV3FunctionTool, LanguageModelV3Message } from "@ai-sdk/provider";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { HoldfastError } from "../domain/errors.js";
import type { Endpoint } from "./endpoint.js";
import type { TokenCounts } from "./prices.js";
import type { Prompt } from "./prompt.js";
import type { RawReply } from "./protocols/client.js";
import { joinReplyText } from "./reply.js";
import { readReplyMetadata } from "./reply-metadata.js";
import { formatModelId } from "./spec.js";

const CHARS_PER_TOKEN = 4;

/** No server's window is smaller, so a count below this is a placeholder. */
const MIN_WINDOW_TOKENS = 1000;

const MAX_SMALL_WINDOW_TOKENS = 32_768;

interface PromptSize {
  chars: number;
  /** Tokenizers split at word boundaries, so there are at least this many tokens. */
  words: number;
}

/** The server read only this much of the prompt, and answered as if it had read it all. */
export class TruncatedPromptError extends HoldfastError {
  constructor(
    { spec, baseUrl }: Endpoint,
    readonly readTokens: number,
  ) {
    super(
      "context_overflow",
      `${new URL(baseUrl).host} cut the prompt to ${readTokens} tokens, so ${formatModelId(spec)} saw only part of it; give the server a larger context window (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=65536).`,
    );
  }
}

/** Where a server reports no usage, an estimate keeps a cost limit working. */
export function estimateTokens(prompt: Prompt, tools: LanguageModelV3FunctionTool[], reply: RawReply): TokenCounts {
  const inputChars = measurePrompt(prompt, []).chars + JSON.stringify(tools).length;
  const outputChars = JSON.stringify([joinReplyText(reply), reply.calls, reply.options]).length;
  return {
    inputTokens: Math.ceil(inputChars / CHARS_PER_TOKEN),
    outputTokens: Math.ceil(outputChars / CHARS_PER_TOKEN),
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
  };
}

/**
 * Throws if the server's count shows that it cut the prompt. Returns the prompt's words, which are stored with the
 * reply so that the next check finds them in its `history`.
 */
export function checkPromptWasRead(
  endpoint: Endpoint,
  { prompt, tools, history }: { prompt: Prompt; tools: LanguageModelV3FunctionTool[]; history: readonly BaseMessage[] },
  tokens: TokenCounts,
): number | undefined {
  // The makers of these models refuse a prompt that is too long.
  if (/claude-|gemini-/.test(endpoint.spec.name)) return undefined;
  const size = measurePrompt(prompt, tools);
  // OpenRouter changes servers, and each counts in its own way.
  const lastReply =
    endpoint.spec.provider === "openrouter" ? undefined : history.findLast((it) => AIMessage.isInstance(it));
  if (wasTruncated({ prompt, size, lastReply }, tokens)) throw new TruncatedPromptError(endpoint, tokens.inputTokens);
  return size.words;
}

/** Ollama cuts a prompt to its window without a word. Only its count of the prompt's tokens shows it. */
function wasTruncated(
  { prompt, size, lastReply }: { prompt: Prompt; size: PromptSize; lastReply: AIMessage | undefined },
  { inputTokens: read, cacheReadTokens }: TokenCounts,
): boolean {
  if (read < MIN_WINDOW_TOKENS) return false;
  // Some servers leave the cached tokens out of the input.
  if (read + cacheReadTokens < size.words * 0.9) return true;
  // Windows are powers of two.
  const window = 2 ** Math.ceil(Math.log2(read));
  // Text with few word boundaries, such as base64, shows where it fills a window exactly.
  if (window >= 2048 && read >= window - 1 && read < (size.chars / CHARS_PER_TOKEN) * 0.75) return true;

  // A prompt that has only just outgrown the window loses its oldest messages, and so grows by less than was added.
  const step = prompt.slice(prompt.findLastIndex(({ role }) => role === "assistant"));
  const added = measurePrompt(step, []);
  const earlierWords = lastReply && readReplyMetadata(lastReply).promptWords;
  const earlierTokens = lastReply?.usage_metadata?.input_tokens;
  if (!earlierWords || earlierTokens === undefined) return false;
  // A template may drop earlier reasoning at a message of the user's.
  if (earlierWords !== size.words - added.words || step.some(({ role }) => role === "user")) return false;
  const mayHaveOutgrown = window <= MAX_SMALL_WINDOW_TOKENS && earlierTokens + added.chars / 2 > window;
  const isCounted = read !== earlierTokens && read > cacheReadTokens;
  return mayHaveOutgrown && isCounted && read < earlierTokens + added.words * 0.9;
}

const sizes = new WeakMap<object, PromptSize>();

function measurePrompt(prompt: Prompt, tools: readonly LanguageModelV3FunctionTool[]): PromptSize {
  const total = { chars: 0, words: 0 };
  for (const item of [...tools, ...prompt]) {
    let size = sizes.get(item);
    if (!size) {
      const text = "role" in item ? listTexts(item).join(" ") : `${item.name} ${item.description}`;
      size = { chars: text.length, words: text.match(/[\p{L}\p{N}\p{M}]+/gu)?.length ?? 0 };
      sizes.set(item, size);
    }
    total.chars += size.chars;
    total.words += size.words;
  }
  return total;
}

/** Without files, and without reasoning, which a server's template may drop. */
function listTexts({ content }: LanguageModelV3Message): string[] {
  if (typeof content === "string") return [content];
  return content.flatMap((part) => {
    if (part.type === "text") return [part.text];
    if (part.type === "tool-call") return [JSON.stringify(part.input)];
    if (part.type !== "tool-result" || !("value" in part.output)) return [];
    const { output } = part;
    return output.type === "content"
      ? output.value.map((it) => (it.type === "text" ? it.text : ""))
      : [`${output.value}`];
  });
}
