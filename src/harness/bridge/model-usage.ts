// Reads token counts from a provider's reply as it passes, in any of the three protocols.
import { createParser } from "eventsource-parser";
import { z } from "zod";
import type { TokenCounts } from "../../models/prices.js";

const MAX_PLAIN_REPLY_CHARS = 4 * 2 ** 20;

const count = z.number().nonnegative().nullish();
const details = z.object({ cached_tokens: count }).nullish();
const usageSchema = z.object({
  input_tokens: count,
  prompt_tokens: count,
  output_tokens: count,
  completion_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  input_tokens_details: details,
  prompt_tokens_details: details,
});
const holder = z.object({ usage: usageSchema.nullish() });
const eventSchema = holder.extend({ message: holder.nullish(), response: holder.nullish() });

export interface UsageReader {
  read(chunk: Uint8Array): void;
  /** Undefined if the reply reported none. */
  total(): TokenCounts | undefined;
}

export function createUsageReader(isStream: boolean): UsageReader {
  const decoder = new TextDecoder();
  let seen: { input: number; output: number; read: number; written: number; included: number } | undefined;
  let plain = "";

  // Later reports are running totals, and may leave out what has not changed.
  function take(json: string): void {
    const event = json.includes('"usage"') ? eventSchema.safeParse(parsed(json)).data : undefined;
    const usage = event?.usage ?? event?.message?.usage ?? event?.response?.usage;
    if (!usage) return;
    seen = {
      input: usage.input_tokens || usage.prompt_tokens || seen?.input || 0,
      output: usage.output_tokens || usage.completion_tokens || seen?.output || 0,
      read: usage.cache_read_input_tokens || seen?.read || 0,
      written: usage.cache_creation_input_tokens || seen?.written || 0,
      included: (usage.input_tokens_details ?? usage.prompt_tokens_details)?.cached_tokens || seen?.included || 0,
    };
  }
  const events = createParser({ onEvent: ({ data }) => take(data) });

  return {
    read(chunk) {
      const text = decoder.decode(chunk, { stream: true });
      if (isStream) events.feed(text);
      else if (plain.length < MAX_PLAIN_REPLY_CHARS) plain += text;
    },
    total() {
      take(plain);
      if (!seen) return undefined;
      // Anthropic counts cached tokens beside the input, and OpenAI within it.
      const { input, output, read, written, included } = seen;
      return {
        inputTokens: input + read + written,
        outputTokens: output,
        cacheReadTokens: read + included,
        cacheWriteTokens: written,
      };
    },
  };
}

export function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
