import { ChatOpenAIResponses, type OpenAIClient } from "@langchain/openai";
import type { Media } from "../../domain/call.js";
import { ServerError } from "../fault.js";
import type { NativeItem } from "../marks.js";
import { dataUrlOf, isImage, type PromptCall, type PromptMessage, type Said } from "../prompt.js";
import { CALL_SLOT, encodingOnce, fillSlots, type Hearer, type Protocol, type RawReply, withList } from "./protocol.js";

type InputItem = OpenAIClient.Responses.ResponseInputItem;
type OutputItem = OpenAIClient.Responses.ResponseOutputItem;
type Event = OpenAIClient.Responses.ResponseStreamEvent;

const WITHOUT_REASONING = /^(ft:)?(gpt-[34]|chatgpt)|-chat-/;

const partOf = (media: Media) =>
  isImage(media)
    ? ({ type: "input_image", image_url: dataUrlOf(media), detail: "auto" } as const)
    : ({ type: "input_file", filename: "document.pdf", file_data: dataUrlOf(media) } as const);

const contentOf = ({ text, media }: Said) =>
  media.length === 0 ? text : [...(text ? [{ type: "input_text", text } as const] : []), ...media.map(partOf)];

const callItemOf = ({ id, name, args }: PromptCall): InputItem => ({
  type: "function_call",
  call_id: id,
  name,
  arguments: JSON.stringify(args),
});

function itemsOf(message: PromptMessage): InputItem[] {
  if (message.role === "user") return [{ type: "message", role: "user", content: contentOf(message) }];
  if (message.role === "tool")
    return [{ type: "function_call_output", call_id: message.callId, output: contentOf(message) }];
  const { native, text, calls } = message;
  return fillSlots(native ?? (text ? [{ type: "message", role: "assistant", content: text }] : []), calls, callItemOf);
}

const encodedItemsOf = encodingOnce(itemsOf);

function nativeOf(item: OutputItem): NativeItem[] {
  if (item.type === "function_call") return [CALL_SLOT];
  if (item.type === "reasoning" && item.encrypted_content) {
    return [{ type: "reasoning", id: item.id, summary: item.summary, encrypted_content: item.encrypted_content }];
  }
  if (item.type !== "message") return [];
  const content = item.content.map((part) => (part.type === "refusal" ? part.refusal : part.text)).join("");
  return [{ type: "message", role: "assistant", content, ...(item.phase && { phase: item.phase }) }];
}

function finish(reply: RawReply, { output, status, incomplete_details, usage }: OpenAIClient.Responses.Response): void {
  const refused =
    incomplete_details?.reason === "content_filter" ||
    output.some((item) => item.type === "message" && item.content.some(({ type }) => type === "refusal"));
  reply.stop = refused ? "refused" : status === "incomplete" ? "cut_off" : "end";
  reply.calls = output
    .filter((item) => item.type === "function_call")
    .map((item) => ({ id: item.call_id, name: item.name, rawArgs: item.arguments }));
  const native = output.flatMap(nativeOf);
  // Reasoning that nothing follows is refused.
  while (native.at(-1)?.type === "reasoning") native.pop();
  if (native.some((item) => item.type === "reasoning" || item.phase)) reply.native = native;
  if (!usage) return;
  reply.tokens = {
    inputTokens: usage.input_tokens,
    outputTokens: usage.output_tokens,
    cacheReadTokens: usage.input_tokens_details?.cached_tokens ?? 0,
    cacheWriteTokens: usage.input_tokens_details?.cache_write_tokens ?? 0,
  };
}

async function read(events: AsyncIterable<Event>, { reply, say }: Hearer): Promise<void> {
  for await (const event of events) {
    if (event.type === "response.output_text.delta" || event.type === "response.refusal.delta") say(event.delta);
    else if (event.type === "response.completed" || event.type === "response.incomplete") finish(reply, event.response);
    else if (event.type === "response.failed") throw new ServerError(JSON.stringify(event.response.error ?? ""));
  }
}

export const protocol: Protocol<Event> = {
  profileOf: (model) => new ChatOpenAIResponses({ apiKey: "unused", model }).profile,
  read,

  bodyOf(prompt, { name: model }) {
    const fields: OpenAIClient.Responses.ResponseCreateParamsStreaming = {
      model,
      stream: true,
      // The checkpoint is the one copy of the conversation, so reasoning comes back to us, encrypted.
      store: false,
      ...(!WITHOUT_REASONING.test(model) && { include: ["reasoning.encrypted_content"] }),
      // Strict mode would make every optional argument required.
      tools: prompt.tools.map((tool) => ({ type: "function", ...tool, strict: false })),
      ...(prompt.system && { instructions: prompt.system }),
    };
    return withList(fields, "input", prompt.messages.map(encodedItemsOf));
  },
};
