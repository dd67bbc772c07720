// Reads token counts from a provider's reply as it passes, in any of the three protocols.
import { createParser } from "eventsource-parser";
import { z } from "zod";
import { jsonIn } from "../../models/fault.js";
import type { TokenCounts } from "../../models/prices.js";

const MAX_PLAIN_REPLY_CHARS = 4 * 2 ** 20;

const count = z.number().nonnegative().nullish();
const details = z.object({ cached_tokens: count, cache_write_tokens: count }).nullish();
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

interface UsageReader {
  read(chunk: Uint8Array): void;
  /** Undefined if the reply reported none. */
  total(): TokenCounts | undefined;
}

export function createUsageReader(isStream: boolean): UsageReader {
  const decoder = new TextDecoder();
  let seen: TokenCounts | undefined;
  let reportedInput = 0;
  let plain = "";

  // Later reports are running totals, and may leave out what has not changed.
  function take(json: string): void {
    const event = json.includes('"usage"') ? eventSchema.safeParse(jsonIn(json)).data : undefined;
    const usage = event?.usage ?? event?.message?.usage ?? event?.response?.usage;
    if (!usage) return;
    const within = usage.input_tokens_details ?? usage.prompt_tokens_details;
    const cacheReadTokens = usage.cache_read_input_tokens || within?.cached_tokens || seen?.cacheReadTokens || 0;
    const cacheWriteTokens =
      usage.cache_creation_input_tokens || within?.cache_write_tokens || seen?.cacheWriteTokens || 0;
    const outputTokens = usage.output_tokens || usage.completion_tokens || seen?.outputTokens || 0;
    reportedInput = usage.input_tokens || usage.prompt_tokens || reportedInput;
    // Anthropic counts cached tokens beside the input, and OpenAI within it.
    const inputTokens = reportedInput + (within ? 0 : cacheReadTokens + cacheWriteTokens);
    seen = { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens };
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
      return seen;
    },
  };
}
