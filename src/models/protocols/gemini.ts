// Gemini's own protocol, at Google AI Studio and on Vertex.
import { randomUUID } from "node:crypto";
import { GoogleGenerativeAILanguageModel } from "@ai-sdk/google/internal";
import type { ClientOptions, ProtocolClient } from "./client.js";

export function createClient({
  endpoint: { spec, baseUrl, vertex },
  effort,
  maxOutputTokens,
}: ClientOptions): ProtocolClient {
  const thinkingLevel = effort === "xhigh" || effort === "max" ? "high" : effort;
  return {
    createModel: (fetch) =>
      new GoogleGenerativeAILanguageModel(spec.name, {
        provider: vertex ? "google.vertex.chat" : "google.generative-ai",
        baseURL: baseUrl,
        headers: {},
        fetch,
        generateId: randomUUID,
      }),
    callOptions: {
      maxOutputTokens,
      providerOptions: { google: thinkingLevel ? { thinkingConfig: { thinkingLevel } } : {} },
    },
    createNormalizer: () => ({
      event: (event) => (event.candidates || event.promptFeedback || event.usageMetadata ? [event] : []),
      end: () => [],
    }),
    toReplayPart: (part) => (part.type === "reasoning" && !part.options ? undefined : part),
  };
}
