// Amazon Bedrock's Converse.
import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import { attemptFetch } from "../stream.js";
import type { Client, ClientSetup } from "./client.js";
import { claudeSettings } from "./messages.js";

export function createClient(setup: ClientSetup): Client {
  const { spec, baseUrl, aws } = setup.endpoint;
  const { limit, thinking } = claudeSettings(setup);
  // An empty key has the library sign with `aws`. With none it would look in the process's environment.
  const provider = createAmazonBedrock({ ...aws, apiKey: aws ? "" : "none", baseURL: baseUrl, fetch: attemptFetch });
  const betas = thinking?.display === "updates" && { anthropic_beta: ["thinking-display-updates-2026-08-18"] };
  const bedrock = {
    ...(thinking && { additionalModelRequestFields: { thinking, ...betas } }),
    ...(setup.effort && { reasoningConfig: { maxReasoningEffort: setup.effort } }),
  };
  return {
    model: provider.languageModel(spec.name),
    options: { maxOutputTokens: limit, providerOptions: { bedrock } },
    cacheMark: /claude-(?!3)/.test(spec.name) ? { bedrock: { cachePoint: { type: "default" } } } : undefined,
    writesNotes: thinking !== undefined,
    keep: (part) => (part.type === "reasoning" && !part.options ? undefined : part),
  };
}
