import { existsSync } from "node:fs";
import { join } from "node:path";
import { calcPrice } from "@pydantic/genai-prices";
import { z } from "zod";
import { readUserFile } from "../config/user-file.js";
import type { ModelUsage } from "../domain/usage.js";
import { type ModelSpec, modelIdOf } from "./spec.js";

export type TokenCounts = Omit<ModelUsage, "costUsd">;

const usdPerMillion = z.number().nonnegative();

const priceSchema = z.strictObject({
  input: usdPerMillion,
  output: usdPerMillion,
  cache_read: usdPerMillion.optional(),
  cache_write: usdPerMillion.optional(),
});

const modelId = z.string().regex(/^(anthropic|openai):\S/i, "Name a model as anthropic:<name> or openai:<name>");
const priceFileSchema = z.strictObject({ models: z.record(modelId, priceSchema).default({}) });

/** The user's own prices, by model id in lower case. They outrank the built-in list. */
export type Prices = ReadonlyMap<string, z.infer<typeof priceSchema>>;

export async function loadPrices(home: string): Promise<Prices> {
  const path = join(home, "prices.yaml");
  if (!existsSync(path)) return new Map();
  const { models } = await readUserFile(path, priceFileSchema);
  return new Map(Object.entries(models).map(([id, price]) => [id.toLowerCase(), price]));
}

/** In US dollars. Undefined when the model has no known price. */
export function costOf(prices: Prices, spec: ModelSpec, tokens: TokenCounts): number | undefined {
  const { outputTokens, cacheReadTokens, cacheWriteTokens } = tokens;
  // Some servers leave the cached tokens out of the input.
  const inputTokens = Math.max(tokens.inputTokens, cacheReadTokens + cacheWriteTokens);
  const price = prices.get(modelIdOf(spec).toLowerCase());
  if (price) {
    const { input, output, cache_read = input, cache_write = input } = price;
    const uncachedTokens = inputTokens - cacheReadTokens - cacheWriteTokens;
    return (
      (uncachedTokens * input + cacheReadTokens * cache_read + cacheWriteTokens * cache_write + outputTokens * output) /
      1e6
    );
  }
  const usage = {
    input_tokens: inputTokens,
    output_tokens: outputTokens,
    cache_read_tokens: cacheReadTokens,
    cache_write_tokens: cacheWriteTokens,
  };
  return calcPrice(usage, spec.name, { providerId: spec.provider })?.total_price;
}
