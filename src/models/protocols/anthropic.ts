import type { Anthropic } from "@anthropic-ai/sdk";
import { ChatAnthropic } from "@langchain/anthropic";
import type { Media } from "../../domain/call.js";
import type { NativeItem } from "../marks.js";
import { isImage, type Prompt, type PromptCall, type PromptMessage, type Said } from "../prompt.js";
import {
  CALL_SLOT,
  encoded,
  encodingOnce,
  fillSlots,
  type Hearer,
  type Protocol,
  type RawCall,
  type RawReply,
  withList,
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

const encodedBlocksOf = encodingOnce(blocksOf);

function cachedBlocksOf(message: PromptMessage): string {
  const blocks = blocksOf(message);
  return encoded([...blocks.slice(0, -1), { ...blocks.at(-1), ...CACHED }]);
}

function messagesOf({ messages, tools }: Prompt): string[] {
  const turns: { role: "user" | "assistant"; said: PromptMessage[] }[] = [];
  for (const message of messages) {
    const role = message.role === "assistant" ? "assistant" : "user";
    const last = turns.at(-1);
    if (last?.role === role) last.said.push(message);
    else turns.push({ role, said: [message] });
  }
  // The last mark writes the cache. The one before reads what the previous step wrote, however many blocks lie between.
  // A request without tools is a summary, which nothing will follow.
  const cached = (tools.length > 0 ? turns.slice(-4) : []).map(({ role, said }) => role === "user" && said.at(-1));
  return turns.map(({ role, said }) => {
    const blocks = said.map((message) => (cached.includes(message) ? cachedBlocksOf : encodedBlocksOf)(message));
    return `{"role":"${role}","content":[${blocks.join(",")}]}`;
  });
}

async function read(events: AsyncIterable<Anthropic.MessageStreamEvent>, { reply, say }: Hearer): Promise<void> {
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

export const protocol: Protocol<Anthropic.MessageStreamEvent> = {
  headers: { "anthropic-version": "2026-10-21" },
  profileOf: (model) => new ChatAnthropic({ apiKey: "unused", model }).profile,
  read,

  bodyOf(prompt, { name: model, profile }) {
    const modelMaximum =
      profile.maxOutputTokens ?? (model.includes("claude") ? MAX_OUTPUT_TOKENS : OTHER_MAX_OUTPUT_TOKENS);
    const tools = prompt.tools.map(({ name, description, parameters }) => ({
      name,
      description,
      input_schema: { ...parameters, type: "object" as const },
    }));
    const fields: Omit<Anthropic.MessageCreateParamsStreaming, "messages"> = {
      model,
      stream: true,
      max_tokens: Math.min(modelMaximum, MAX_OUTPUT_TOKENS),
      ...(tools.length > 0 && { tools }),
      ...(prompt.system && { system: [{ type: "text", text: prompt.system, ...CACHED }] }),
    };
    return withList(fields, "messages", messagesOf(prompt));
  },
};
