// Amazon Bedrock's Converse.
import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import type { ClientOptions, ProtocolClient } from "./client.js";
import { claudeSettings } from "./messages.js";

export function createClient(options: ClientOptions): ProtocolClient {
  const { spec, baseUrl, aws } = options.endpoint;
  const { limit, thinking } = claudeSettings(options);
  const betas = thinking?.display === "updates" && { anthropic_beta: ["thinking-display-updates-2026-08-18"] };
  const bedrock = {
    ...(thinking && { additionalModelRequestFields: { thinking, ...betas } }),
    ...(options.effort && { reasoningConfig: { maxReasoningEffort: options.effort } }),
  };
  return {
    // An empty key has the SDK sign with `aws`. With none it would look in the process's environment.
    createModel: (fetch) =>
      createAmazonBedrock({ ...aws, apiKey: aws ? "" : "none", baseURL: baseUrl, fetch }).languageModel(spec.name),
    callOptions: { maxOutputTokens: limit, providerOptions: { bedrock } },
    cacheControl: /claude-(?!3)/.test(spec.name) ? { bedrock: { cachePoint: { type: "default" } } } : undefined,
    writesNotes: thinking !== undefined,
    toReplayPart: (part) => (part.type === "reasoning" && !part.options ? undefined : part),
  };
}
