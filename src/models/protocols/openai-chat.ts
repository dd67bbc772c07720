import { ChatOpenAICompletions, type OpenAIClient } from "@langchain/openai";
import type { Media } from "../../domain/call.js";
import { dataUrlOf, isImage, type Prompt, type PromptMessage, type Said } from "../prompt.js";
import {
  encoded,
  encodingOnce,
  type Hearer,
  type Protocol,
  type RawCall,
  type RawReply,
  withList,
} from "./protocol.js";

type Message = OpenAIClient.Chat.ChatCompletionMessageParam;
type Chunk = OpenAIClient.Chat.ChatCompletionChunk;

const STOPS: Record<string, RawReply["stop"]> = {
  length: "cut_off",
  content_filter: "refused",
  // The rest come from other servers than OpenAI's.
  model_length: "cut_off",
  error: "broken",
  abort: "broken",
  aborted: "broken",
  insufficient_system_resource: "broken",
};

const partOf = (media: Media): OpenAIClient.Chat.ChatCompletionContentPart =>
  isImage(media)
    ? { type: "image_url", image_url: { url: dataUrlOf(media) } }
    : { type: "file", file: { filename: "document.pdf", file_data: dataUrlOf(media) } };

const userMessageOf = ({ text, media }: Said): Message => ({
  role: "user",
  content: media.length === 0 ? text : [...(text ? [{ type: "text", text } as const] : []), ...media.map(partOf)],
});

function messageOf(message: PromptMessage): Message {
  if (message.role === "user") return userMessageOf(message);
  if (message.role === "tool") return { role: "tool", tool_call_id: message.callId, content: message.text };
  const [kept] = message.native ?? [];
  const extras: unknown[] = Array.isArray(kept?.extras) ? kept.extras : [];
  const calls = message.calls.map(({ id, name, args }, position) => ({
    id,
    type: "function" as const,
    function: { name, arguments: JSON.stringify(args) },
    extra_content: extras[position] ?? undefined,
  }));
  return {
    role: "assistant",
    content: message.text || null,
    ...(calls.length > 0 && { tool_calls: calls }),
    ...(Boolean(kept?.text) && { reasoning_content: kept?.text }),
  };
}

const encodedMessageOf = encodingOnce((message) => [messageOf(message)]);

function messagesOf(prompt: Prompt): string[] {
  const messages = prompt.system ? [encoded([{ role: "system", content: prompt.system }])] : [];
  // A result can hold only text here, so its images follow the last result of the step.
  const media: Media[] = [];
  for (const [index, message] of prompt.messages.entries()) {
    messages.push(encodedMessageOf(message));
    if (message.role === "tool") media.push(...message.media);
    if (media.length > 0 && prompt.messages[index + 1]?.role !== "tool") {
      messages.push(
        encoded([userMessageOf({ text: "The files from the tool results above:", media: media.splice(0) })]),
      );
    }
  }
  return messages;
}

async function read(chunks: AsyncIterable<Chunk>, { reply, say }: Hearer): Promise<void> {
  const latestCalls = new Map<number, RawCall>();
  const extras = new Map<RawCall, unknown>();
  let reasoning = "";
  let refused = false;
  for await (const { usage, choices } of chunks) {
    if (usage) {
      reply.tokens = {
        inputTokens: usage.prompt_tokens ?? 0,
        outputTokens: usage.completion_tokens ?? 0,
        cacheReadTokens: usage.prompt_tokens_details?.cached_tokens ?? 0,
        cacheWriteTokens: usage.prompt_tokens_details?.cache_write_tokens ?? 0,
      };
    }
    const { delta, finish_reason: finish } = choices?.[0] ?? {};
    say(delta?.content || delta?.refusal || "");
    refused ||= Boolean(delta?.refusal);
    if (delta && "reasoning_content" in delta) reasoning += delta.reasoning_content ?? "";
    for (const { index, id, function: part, ...more } of delta?.tool_calls ?? []) {
      let call = latestCalls.get(index);
      // Some servers give every call the same index, or none.
      if (!call || (id && call.id && id !== call.id && part?.name)) {
        call = { id: "", name: "", rawArgs: "" };
        latestCalls.set(index, call);
        reply.calls.push(call);
      }
      call.id ||= id ?? "";
      call.name ||= part?.name ?? "";
      call.rawArgs += part?.arguments ?? "";
      if ("extra_content" in more && more.extra_content) extras.set(call, more.extra_content);
    }
    if (finish) reply.stop = refused ? "refused" : (STOPS[finish] ?? "end");
  }
  // Servers that show their reasoning want it back with the calls that it led to. Gemini signs each call instead.
  if (reply.calls.length === 0 || (!reasoning && extras.size === 0)) return;
  const signed = extras.size > 0 && { extras: reply.calls.map((call) => extras.get(call) ?? null) };
  reply.native = [{ type: "reasoning_content", text: reasoning, ...signed }];
}

export const protocol: Protocol<Chunk> = {
  profileOf: (model) => new ChatOpenAICompletions({ apiKey: "unused", model }).profile,
  read,

  bodyOf(prompt, { name: model }) {
    const tools = prompt.tools.map((tool) => ({ type: "function" as const, function: tool }));
    // No output limit is named: the default is the model's own, and local servers refuse one that does not fit.
    const fields: Omit<OpenAIClient.Chat.ChatCompletionCreateParamsStreaming, "messages"> = {
      model,
      stream: true,
      stream_options: { include_usage: true },
      ...(tools.length > 0 && { tools }),
    };
    return withList(fields, "messages", messagesOf(prompt));
  },
};
