/** What one model request consumed. `inputTokens` includes the cached ones. */
export interface ModelUsage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  /** Undefined when the model has no known price. */
  costUsd: number | undefined;
}
