// Gemini's own protocol, at Google AI Studio and on Vertex.
import { randomUUID } from "node:crypto";
import { GoogleGenerativeAILanguageModel } from "@ai-sdk/google/internal";
import { attemptFetch } from "../stream.js";
import type { Client, ClientSetup } from "./client.js";

export function createClient({ endpoint: { spec, baseUrl, vertex }, effort, maxOutputTokens }: ClientSetup): Client {
  const thinkingLevel = effort === "xhigh" || effort === "max" ? "high" : effort;
  return {
    model: new GoogleGenerativeAILanguageModel(spec.name, {
      provider: vertex ? "google.vertex.chat" : "google.generative-ai",
      baseURL: baseUrl,
      headers: {},
      fetch: attemptFetch,
      generateId: randomUUID,
    }),
    options: {
      maxOutputTokens,
      providerOptions: { google: thinkingLevel ? { thinkingConfig: { thinkingLevel } } : {} },
    },
    repair: () => ({
      event: (event) => (event.candidates || event.promptFeedback || event.usageMetadata ? [event] : []),
      end: () => [],
    }),
    keep: (part) => (part.type === "reasoning" && !part.options ? undefined : part),
  };
}
