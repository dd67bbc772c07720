import type { Anthropic } from "@anthropic-ai/sdk";
import { ChatAnthropic } from "@langchain/anthropic";
import type { Media } from "../../domain/call.js";
import type { NativeItem } from "../marks.js";
import { isImage, type Prompt, type PromptCall, type PromptMessage, type Said } from "../prompt.js";
import {
  CALL_SLOT,
  CLIENT_SETTINGS,
  type Exchange,
  fillSlots,
  type Protocol,
  type RawCall,
  type RawReply,
} from "./protocol.js";

// Room for a large file and the thinking before it.
const MAX_OUTPUT_TOKENS = 32_000;
// Another vendor's model behind this protocol may refuse more.
const OTHER_MAX_OUTPUT_TOKENS = 8_192;
const CACHED = { cache_control: { type: "ephemeral" } } as const;

const STOPS: Record<string, RawReply["stop"]> = {
  max_tokens: "cut_off",
  model_context_window_exceeded: "cut_off",
  pause_turn: "cut_off",
  refusal: "refused",
  schema_enforcement_failed: "broken",
};

/** Gives the raw events: LangChain's own chunks complete cut-off JSON. */
class Client extends ChatAnthropic {
  open(body: Omit<Anthropic.MessageCreateParamsStreaming, "stream">, signal: AbortSignal) {
    return this.createStreamWithRetry({ ...body, stream: true }, { signal });
  }
}

// The session may have begun with a provider whose ids this one refuses.
const safeId = (id: string): string => id.replace(/[^\w-]/g, (character) => `_${character.charCodeAt(0)}`);

const useOf = ({ id, name, args }: PromptCall): Anthropic.ContentBlockParam => ({
  type: "tool_use",
  id: safeId(id),
  name,
  input: args,
});

function mediaBlockOf(media: Media): Anthropic.ImageBlockParam | Anthropic.DocumentBlockParam {
  const source = { type: "base64", data: media.base64 } as const;
  return isImage(media)
    ? { type: "image", source: { ...source, media_type: media.mediaType as Anthropic.Base64ImageSource["media_type"] } }
    : { type: "document", source: { ...source, media_type: "application/pdf" } };
}

const saidBlocksOf = ({ text, media }: Said) => [
  ...(text ? [{ type: "text", text } as const] : []),
  ...media.map(mediaBlockOf),
];

function blocksOf(message: PromptMessage): Anthropic.ContentBlockParam[] {
  if (message.role === "user") return saidBlocksOf(message);
  if (message.role === "assistant") {
    const { native, text, calls } = message;
    return fillSlots(native ?? (text ? [{ type: "text", text }] : []), calls, useOf);
  }
  return [
    {
      type: "tool_result",
      tool_use_id: safeId(message.callId),
      is_error: message.isError,
      content: saidBlocksOf(message),
    },
  ];
}

function messagesOf(prompt: Prompt): Anthropic.MessageParam[] {
  const messages: { role: "user" | "assistant"; content: Anthropic.ContentBlockParam[] }[] = [];
  for (const message of prompt.messages) {
    const role = message.role === "assistant" ? "assistant" : "user";
    const last = messages.at(-1);
    if (last?.role === role) last.content.push(...blocksOf(message));
    else messages.push({ role, content: blocksOf(message) });
  }
  // The last mark writes the cache. The one before reads what the previous step wrote, however many blocks lie between.
  // A request without tools is a summary, which nothing will follow.
  const cached = prompt.tools.length > 0 ? messages.filter(({ role }) => role === "user").slice(-2) : [];
  for (const { content } of cached) Object.assign(content.at(-1) ?? {}, CACHED);
  return messages;
}

async function read(events: AsyncIterable<Anthropic.MessageStreamEvent>, { reply, say }: Exchange): Promise<void> {
  const blocks = new Map<number, Anthropic.ContentBlock>();
  const calls = new Map<number, RawCall>();
  let uncachedTokens = 0;
  const count = (usage: Partial<Anthropic.MessageDeltaUsage> | undefined): void => {
    if (!usage) return;
    // Each report is a running total, and may leave out what has not changed.
    uncachedTokens = usage.input_tokens || uncachedTokens;
    const cacheReadTokens = usage.cache_read_input_tokens || reply.tokens?.cacheReadTokens || 0;
    const cacheWriteTokens = usage.cache_creation_input_tokens || reply.tokens?.cacheWriteTokens || 0;
    const inputTokens = uncachedTokens + cacheReadTokens + cacheWriteTokens;
    reply.tokens = { inputTokens, outputTokens: usage.output_tokens ?? 0, cacheReadTokens, cacheWriteTokens };
  };

  for await (const event of events) {
    if (event.type === "message_start") count(event.message.usage);
    else if (event.type === "message_delta") {
      count(event.usage);
      if (event.delta.stop_reason) reply.stop = STOPS[event.delta.stop_reason] ?? "end";
    } else if (event.type === "content_block_start") {
      const block = event.content_block;
      blocks.set(event.index, block);
      if (block.type === "text") say(block.text);
      if (block.type === "tool_use") calls.set(event.index, { id: block.id, name: block.name, rawArgs: "" });
    } else if (event.type === "content_block_delta") {
      const { delta } = event;
      const block = blocks.get(event.index);
      const call = calls.get(event.index);
      if (delta.type === "text_delta") say(delta.text);
      if (delta.type === "text_delta" && block?.type === "text") block.text += delta.text;
      if (delta.type === "input_json_delta" && call) call.rawArgs += delta.partial_json;
      if (delta.type === "thinking_delta" && block?.type === "thinking") block.thinking += delta.thinking;
      if (delta.type === "signature_delta" && block?.type === "thinking") block.signature = delta.signature;
    }
  }

  for (const [index, call] of calls) {
    const block = blocks.get(index);
    // Some servers give the whole input at the start of the block.
    reply.calls.push({
      ...call,
      rawArgs: call.rawArgs || JSON.stringify(block?.type === "tool_use" ? (block.input ?? {}) : {}),
    });
  }
  const native = [...blocks.values()].flatMap(nativeOf);
  if (native.some(({ type }) => type.endsWith("thinking"))) reply.native = native;
}

function nativeOf(block: Anthropic.ContentBlock): NativeItem[] {
  if (block.type === "tool_use") return [CALL_SLOT];
  if (block.type === "text") return /\S/.test(block.text) ? [{ type: "text", text: block.text }] : [];
  // Thinking that was cut off has no signature, and would be refused.
  return block.type === "redacted_thinking" || (block.type === "thinking" && block.signature) ? [{ ...block }] : [];
}

export const protocol: Protocol = {
  profileOf: (model) => new Client({ ...CLIENT_SETTINGS, model }).profile,

  async exchange(exchange) {
    const { model, baseUrl, fetch, prompt, signal } = exchange;
    const client = new Client({
      ...CLIENT_SETTINGS,
      model,
      anthropicApiUrl: baseUrl,
      clientOptions: { fetch, logLevel: "off" },
    });
    const modelMaximum =
      client.profile.maxOutputTokens ?? (model.includes("claude") ? MAX_OUTPUT_TOKENS : OTHER_MAX_OUTPUT_TOKENS);
    const tools = prompt.tools.map(({ name, description, parameters }) => ({
      name,
      description,
      input_schema: { ...parameters, type: "object" as const },
    }));
    const body = {
      model,
      max_tokens: Math.min(modelMaximum, MAX_OUTPUT_TOKENS),
      ...(tools.length > 0 && { tools }),
      ...(prompt.system && { system: [{ type: "text" as const, text: prompt.system, ...CACHED }] }),
      messages: messagesOf(prompt),
    };
    await read(await client.open(body, signal), exchange);
  },
};
