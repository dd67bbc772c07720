import { z } from "zod";
import {
  type Dialect,
  type FullReply,
  joinText,
  openAiError,
  parseArguments,
  parseBody,
  readContent,
  type ServerEvent,
  toolNameSchema,
  typedEvent,
} from "./dialect.js";
import type { SeenMessage } from "./script.js";

const name = toolNameSchema(64);
const callId = z.string().min(1).max(64);
const partSchema = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["input_text", "output_text"]), text: z.string() }),
  z.object({ type: z.literal("input_image"), image_url: z.string().optional() }),
  z.object({ type: z.literal("input_file"), file_data: z.string().optional() }),
]);
const contentSchema = z.union([z.string(), z.array(partSchema)]);

const itemSchema = z.union([
  z.object({
    type: z.literal("message").default("message"),
    id: z.string().startsWith("msg").optional(),
    role: z.enum(["system", "developer", "user", "assistant"]),
    content: contentSchema,
  }),
  z.object({ type: z.literal("function_call"), call_id: callId, name, arguments: z.string() }),
  z.object({ type: z.literal("function_call_output"), call_id: callId, output: contentSchema }),
  z.object({ type: z.literal("reasoning") }),
]);

const bodySchema = z.object({
  model: z.string().min(1),
  stream: z.boolean().default(false),
  instructions: z.string().nullish(),
  input: z.preprocess(
    (input) => (typeof input === "string" ? [{ role: "user", content: input }] : input),
    z.array(itemSchema).min(1),
  ),
  tools: z.array(z.object({ type: z.string(), name: name.optional() })).default([]),
  previous_response_id: z.null("the scripted model stores no responses").optional(),
});

/** One reply of the model is spread over several items: its text, then each call. */
function readItems(items: z.infer<typeof itemSchema>[]): SeenMessage[] {
  const messages: SeenMessage[] = [];
  for (const item of items) {
    if (item.type === "function_call") {
      const call = { id: item.call_id, name: item.name, args: parseArguments(item.arguments) };
      const last = messages.at(-1);
      if (last?.role === "assistant") last.calls.push(call);
      else messages.push({ role: "assistant", text: "", calls: [call] });
    } else if (item.type === "function_call_output") {
      messages.push({ role: "tool", callId: item.call_id, isError: false, ...readContent(item.output) });
    } else if (item.type === "message" && item.role === "assistant") {
      messages.push({ role: "assistant", text: joinText(item.content), calls: [] });
    } else if (item.type === "message" && item.role === "user") {
      messages.push({ role: "user", ...readContent(item.content) });
    }
  }
  return messages;
}

const toTextPart = (text: string) => ({ type: "output_text", text, annotations: [] });

/** Each output item, with the events that build it. */
function toOutput(reply: FullReply): { item: object; events: ServerEvent[] }[] {
  const built = (output_index: number, item: { id: string }, blank: object, steps: [string, object][]) => ({
    item,
    events: [
      typedEvent("response.output_item.added", { output_index, item: { ...item, ...blank, status: "in_progress" } }),
      ...steps.map(([type, fields]) => typedEvent(`response.${type}`, { item_id: item.id, output_index, ...fields })),
      typedEvent("response.output_item.done", { output_index, item }),
    ],
  });
  const { text } = reply;
  const message = {
    type: "message",
    id: `msg_${reply.id}`,
    role: "assistant",
    status: "completed",
    content: [toTextPart(text)],
  };
  const spoken = built(0, message, { content: [] }, [
    ["content_part.added", { content_index: 0, part: toTextPart("") }],
    ...reply.textPieces.map((delta): [string, object] => ["output_text.delta", { content_index: 0, delta }]),
    ["output_text.done", { content_index: 0, text }],
    ["content_part.done", { content_index: 0, part: toTextPart(text) }],
  ]);
  const calls = reply.calls.map(({ id, name, rawArgs, pieces }, position) => {
    const item = {
      type: "function_call",
      id: `fc_${reply.id}${position}`,
      call_id: id,
      name,
      arguments: rawArgs,
      status: "completed",
    };
    return built(position + (text ? 1 : 0), item, { arguments: "" }, [
      ...pieces.map((delta): [string, object] => ["function_call_arguments.delta", { delta }]),
      ["function_call_arguments.done", { name, arguments: rawArgs }],
    ]);
  });
  return text ? [spoken, ...calls] : calls;
}

function toResponse(reply: FullReply, model: string) {
  const { stop, usage } = reply;
  return {
    id: `resp_${reply.id}`,
    object: "response",
    created_at: 0,
    model,
    status: stop === "end" ? "completed" : "incomplete",
    error: null,
    incomplete_details: stop === "end" ? null : { reason: stop === "refusal" ? "content_filter" : "max_output_tokens" },
    output: toOutput(reply).map(({ item }) => item),
    usage: {
      input_tokens: usage.inputTokens,
      input_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
      output_tokens: usage.outputTokens,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: usage.inputTokens + usage.outputTokens,
    },
  };
}

export const openAiResponses: Dialect = {
  protocol: "openai-responses",

  read(raw) {
    const { model, stream, instructions, input, tools } = parseBody(bodySchema, raw);
    const system = input.flatMap((item) =>
      item.type === "message" && (item.role === "system" || item.role === "developer") ? [joinText(item.content)] : [],
    );
    return {
      model,
      stream,
      system: [...(instructions ? [instructions] : []), ...system].join("\n"),
      messages: readItems(input),
      tools: tools.map(({ type, name }) => name ?? type),
    };
  },

  toBody: (reply, { model }) => toResponse(reply, model),

  toEvents(reply, { model }) {
    const response = toResponse(reply, model);
    const started = { ...response, status: "in_progress", incomplete_details: null, output: [], usage: null };
    return {
      content: [
        typedEvent("response.created", { response: started }),
        ...toOutput(reply).flatMap(({ events }) => events),
      ],
      ending: [typedEvent(`response.${response.status}`, { response })],
    };
  },

  error: openAiError,
  overloaded: typedEvent("error", openAiError({ status: 503, message: "Overloaded" })),
};
