// Measures a prompt without a tokenizer: to guess at usage, and to notice a server that read only part of it.
import type { LanguageModelV3FunctionTool, LanguageModelV3Message } from "@ai-sdk/provider";
import type { TokenCounts } from "./prices.js";
import type { Prompt } from "./prompt.js";

export const CHARS_PER_TOKEN = 4;

/** No server's window is smaller, so a count below this is a placeholder. */
const MIN_WINDOW_TOKENS = 1000;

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

/** Ollama cuts a prompt to its window without a word. Only its count of the prompt's tokens shows it. */
export function wasTruncated({ chars, words }: PromptSize, { inputTokens, cacheReadTokens }: TokenCounts): boolean {
  // Some servers leave the cached tokens out of the input.
  const read = cacheReadTokens > inputTokens ? inputTokens + cacheReadTokens : inputTokens;
  if (read < MIN_WINDOW_TOKENS) return false;
  // Text with few word boundaries, such as base64, is caught where the count is that of a usual window.
  const fillsWindow = read >= 2047 && [read, read + 1].some((tokens) => Number.isInteger(Math.log2(tokens)));
  return read + cacheReadTokens < words * 0.9 || (fillsWindow && read < (chars / CHARS_PER_TOKEN) * 0.75);
}
