import { existsSync } from "node:fs";
import { join } from "node:path";
import type { calcPrice, Usage } from "@pydantic/genai-prices";
import { z } from "zod";
import { readUserFile } from "../config/user-file.js";
import { HoldfastError } from "../domain/errors.js";
import { modelIdSchema } from "../domain/provider-definition.js";
import { BUILT_IN_PROVIDERS } from "../domain/providers.js";
import type { ModelUsage } from "../domain/schemas.js";
import { formatModelId, type ModelSpec } from "./spec.js";

export type TokenCounts = Omit<ModelUsage, "costUsd">;

const usdPerMillion = z.number().nonnegative();

const priceSchema = z.strictObject({
  input: usdPerMillion,
  output: usdPerMillion,
  cache_read: usdPerMillion.optional(),
  cache_write: usdPerMillion.optional(),
});

const priceFileSchema = z.strictObject({ models: z.record(modelIdSchema, priceSchema).default({}) });

export interface Prices {
  /** The user's own prices, by model id in lower case. They outrank the catalogue. */
  overrides: ReadonlyMap<string, z.infer<typeof priceSchema>>;
  searchCatalog: typeof calcPrice;
}

/** Loads the built-in catalogue, and `prices.yaml` in the home if there is one. */
export async function loadPrices(home: string): Promise<Prices> {
  const { calcPrice } = await import("@pydantic/genai-prices");
  const path = join(home, "prices.yaml");
  const models = existsSync(path) ? (await readUserFile(path, priceFileSchema)).models : {};
  const overrides = new Map(Object.entries(models).map(([id, price]) => [id.toLowerCase(), price]));
  return { overrides, searchCatalog: calcPrice };
}

/** In US dollars. Undefined when the model has no known price. */
export function computeCost(prices: Prices, spec: ModelSpec, tokens: TokenCounts): number | undefined {
  const { outputTokens, cacheReadTokens, cacheWriteTokens } = tokens;
  // Some servers leave the cached tokens out of the input.
  const inputTokens = Math.max(tokens.inputTokens, cacheReadTokens + cacheWriteTokens);
  const price = prices.overrides.get(formatModelId(spec).toLowerCase());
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
  return lookUp(prices, spec, usage)?.total_price;
}

/** A provider without a list of its own, such as a gateway, is taken to serve the well-known model of that name. */
function lookUp(prices: Prices, { provider, name }: ModelSpec, usage: Usage) {
  return prices.searchCatalog(usage, name, { providerId: BUILT_IN_PROVIDERS[provider]?.catalog });
}

/** The size of a model's context in tokens, where the catalogue has it. */
export const findContextWindow = (prices: Prices, spec: ModelSpec): number | undefined =>
  lookUp(prices, spec, {})?.model.context_window;

/** A cost limit cannot hold where cost cannot be counted. */
export function checkPriced(prices: Prices, spec: ModelSpec): void {
  if (prices.overrides.has(formatModelId(spec).toLowerCase()) || lookUp(prices, spec, {})) return;
  const entry = `models: { ${JSON.stringify(formatModelId(spec))}: { input: 1, output: 5 } }`;
  throw new HoldfastError(
    "invalid_agent",
    `limits.max_cost_usd is set, but ${formatModelId(spec)} has no known price; give its dollars per million tokens in prices.yaml in the home, as in \`${entry}\`, or remove the limit.`,
  );
}
