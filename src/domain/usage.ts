import { z } from "zod";

/** What one model request consumed. `inputTokens` includes the cached ones. */
export interface ModelUsage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  /** Undefined when the model has no known price. */
  costUsd: number | undefined;
}

export const usageSchema = z.object({
  steps: z.int().describe("Model requests."),
  input_tokens: z.int(),
  output_tokens: z.int(),
  cache_read_tokens: z.int(),
  cache_write_tokens: z.int(),
  cost_usd: z.number().describe("The cost of the requests whose model has a price."),
  unpriced_steps: z.int().describe("Requests whose model has no price, and which `cost_usd` leaves out."),
});

export type Usage = z.infer<typeof usageSchema>;
