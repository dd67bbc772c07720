// Anthropic's Messages, also on Vertex and on the servers that imitate it.
import { AnthropicMessagesLanguageModel, getModelCapabilities } from "@ai-sdk/anthropic/internal";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import {
  asArguments,
  asCount,
  asObject,
  asObjects,
  asText,
  type ClientOptions,
  type EventNormalizer,
  type ProtocolClient,
  type RawReply,
} from "./client.js";

/** These put their notes between calls in thinking blocks, which are empty unless the request asks for the text. */
const WRITES_NOTES = /claude-((fable|mythos)-[5-9]|(opus|sonnet)-(5[-.][5-9]\b|[6-9]))/;

export function claudeSettings({ endpoint, maxOutputTokens, quirks }: ClientOptions) {
  const { name } = endpoint.spec;
  const ownLimit = name.includes("claude-") ? getModelCapabilities(name).maxOutputTokens : undefined;
  // `updates` is a beta, which a gateway may not pass on. `summarized` has the notes too, among the reasoning.
  const display = quirks.has("no_thinking_updates") ? "summarized" : "updates";
  const writesNotes = WRITES_NOTES.test(name) && !quirks.has("no_thinking_display");
  return { limit: maxOutputTokens ?? ownLimit, thinking: writesNotes ? { type: "adaptive", display } : undefined };
}

export function createClient(options: ClientOptions): ProtocolClient {
  const { spec, baseUrl, vertex } = options.endpoint;
  const guessedLimit = options.quirks.has("small_output_limit")
    ? LIMITS.models.fallbackOutputTokens
    : LIMITS.models.outputTokens;
  const { limit = guessedLimit, thinking } = claudeSettings(options);
  return {
    createModel: (fetch) =>
      new AnthropicMessagesLanguageModel(spec.name, {
        provider: "anthropic",
        baseURL: baseUrl,
        headers: vertex ? {} : { "anthropic-version": "2023-06-01" },
        fetch,
        // These would add beta headers, which gateways refuse.
        supportsNativeStructuredOutput: false,
        supportsStrictTools: false,
        ...(vertex && {
          buildRequestUrl: () =>
            `${baseUrl}/models/${encodeURIComponent(spec.name).replace("%40", "@")}:streamRawPredict`,
          transformRequestBody: ({ model: _inUrl, ...body }) => ({ ...body, anthropic_version: "vertex-2023-10-16" }),
        }),
      }),
    callOptions: {
      maxOutputTokens: limit,
      providerOptions: { anthropic: { thinking, effort: options.effort, toolStreaming: false } },
    },
    cacheControl: { anthropic: { cacheControl: { type: "ephemeral" } } },
    writesNotes: thinking !== undefined,
    createNormalizer,
    toReplayPart(part) {
      if (part.type !== "reasoning") return { ...part, options: undefined };
      // Thinking that was cut off has no signature, and would be refused.
      return part.options?.anthropic?.signature || part.options?.anthropic?.redactedData ? part : undefined;
    },
  };
}

const KNOWN_BLOCK = /^(text|thinking|redacted_thinking|tool_use)$/;
const KNOWN_DELTA = /^(text|thinking|signature|input_json)_delta$/;

/** The SDK drops a block's opening text and a call with no stop event, and fails on a new type or a missing count. */
function createNormalizer(reply: RawReply): EventNormalizer {
  /** The open blocks, each with the input that a call had at its start. That counts only if no pieces follow. */
  const open = new Map<number, string>();
  const usage = { input_tokens: 0, output_tokens: 0, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };
  let hasStopped = false;
  const delta = (index: number, fields: object) => ({ type: "content_block_delta", index, delta: fields });

  /** Each report is a running total, and may leave out what has not changed. */
  function count(report: JsonObject) {
    for (const name of Object.keys(usage) as (keyof typeof usage)[]) usage[name] = asCount(report[name]) || usage[name];
    const { cache_read_input_tokens: cacheReadTokens, cache_creation_input_tokens: cacheWriteTokens } = usage;
    const inputTokens = usage.input_tokens + cacheReadTokens + cacheWriteTokens;
    // The SDK tells only at the end, but a reply that breaks is billed too.
    if (inputTokens > 0)
      reply.tokens = { inputTokens, outputTokens: usage.output_tokens, cacheReadTokens, cacheWriteTokens };
    return { ...usage };
  }

  function start(index: number, { type, id, name, input, text, thinking, signature, data }: JsonObject): object[] {
    if (!KNOWN_BLOCK.test(asText(type))) return [];
    open.set(index, asArguments(input));
    const content_block = { type, id: asText(id), name: asText(name), text: "", thinking: "", data };
    return [
      { type: "content_block_start", index, content_block },
      ...(text ? [delta(index, { type: "text_delta", text })] : []),
      ...(thinking ? [delta(index, { type: "thinking_delta", thinking })] : []),
      ...(signature ? [delta(index, { type: "signature_delta", signature })] : []),
    ];
  }

  function stop(index: number): object[] {
    const partial_json = open.get(index);
    if (!open.delete(index)) return [];
    return [delta(index, { type: "input_json_delta", partial_json }), { type: "content_block_stop", index }];
  }

  function finish({ stop_reason, stop_details }: JsonObject, report: JsonObject): object[] {
    count(report);
    if (!stop_reason) return [];
    hasStopped = true;
    const { category, explanation } = asObject(stop_details);
    reply.stopCause = [category, explanation].map(asText).filter(Boolean).join(": ");
    return [...[...open.keys()].flatMap(stop), { type: "message_delta", delta: { stop_reason }, usage: { ...usage } }];
  }

  return {
    event(event) {
      const index = asCount(event.index);
      const fields = asObject(event.delta);
      switch (event.type) {
        case "message_start": {
          // By the id, the SDK notices a gateway that starts a reply over, whose calls would otherwise run twice.
          const { id, usage: report } = asObject(event.message);
          return [{ type: "message_start", message: { id: asText(id), usage: count(asObject(report)) } }];
        }
        case "content_block_start":
          return start(index, asObject(event.content_block));
        case "content_block_delta":
          if (fields.partial_json && open.has(index)) open.set(index, "");
          return KNOWN_DELTA.test(asText(fields.type)) ? [delta(index, fields)] : [];
        case "content_block_stop":
          return stop(index);
        case "message_delta":
          return finish(fields, asObject(event.usage));
        case "message_stop":
          return hasStopped ? [] : finish({ stop_reason: "end_turn" }, {});
        case "message": {
          const blocks = asObjects(event.content).flatMap((block, at) => [...start(at, block), ...stop(at)]);
          return [...blocks, ...finish(event, asObject(event.usage))];
        }
        default:
          return [];
      }
    },
    end: () => (hasStopped ? [{ type: "message_stop" }] : []),
  };
}
