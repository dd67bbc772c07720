// Measures a prompt without a tokenizer: to guess at usage, and to notice a server that read only part of it.
import type { LanguageModelV3FunctionTool, LanguageModelV3Message } from "@ai-sdk/provider";
import type { TokenCounts } from "./prices.js";
import type { Prompt } from "./prompt.js";

export const CHARS_PER_TOKEN = 4;

/** No server's window is smaller, so a count below this is a placeholder. */
const MIN_WINDOW_TOKENS = 1000;

const MAX_SMALL_WINDOW_TOKENS = 32_768;

export interface PromptSize {
  chars: number;
  /** Tokenizers split at word boundaries, so there are at least this many tokens. */
  words: number;
}

const sizes = new WeakMap<object, PromptSize>();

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

export function measurePrompt(prompt: Prompt, tools: readonly LanguageModelV3FunctionTool[]): PromptSize {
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

/** The request before this one: its size by `measurePrompt`, and by the server's count. */
export interface EarlierRequest {
  words: number;
  tokens: number;
}

/** Ollama cuts a prompt to its window without a word. Only its count of the prompt's tokens shows it. */
export function wasTruncated(
  { prompt, size, earlier }: { prompt: Prompt; size: PromptSize; earlier: EarlierRequest | undefined },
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
  // A template may drop earlier reasoning at a message of the user's.
  if (earlier?.words !== size.words - added.words || step.some(({ role }) => role === "user")) return false;
  const mayHaveOutgrown = window <= MAX_SMALL_WINDOW_TOKENS && earlier.tokens + added.chars / 2 > window;
  const isCounted = read !== earlier.tokens && read > cacheReadTokens;
  return mayHaveOutgrown && isCounted && read < earlier.tokens + added.words * 0.9;
}
