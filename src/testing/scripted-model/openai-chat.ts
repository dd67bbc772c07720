import { z } from "zod";
import {
  type Dialect,
  type FullReply,
  joinText,
  openAiError,
  parseArguments,
  parseBody,
  readContent,
  toolNameSchema,
} from "./dialect.js";
import type { SeenMessage } from "./script.js";

const MAX_TOOLS = 128;

const name = toolNameSchema(64);
const textPart = z.strictObject({ type: z.literal("text"), text: z.string() });
const partSchema = z.discriminatedUnion("type", [
  textPart,
  z.object({ type: z.literal("image_url"), image_url: z.object({ url: z.string() }) }),
  z.object({ type: z.literal("file"), file: z.object({ file_data: z.string().optional() }) }),
]);

const textContent = z.union([z.string(), z.array(textPart).min(1)]);
const callSchema = z.object({
  id: z.string().min(1),
  type: z.literal("function"),
  function: z.object({ name, arguments: z.string() }),
});

const messageSchema = z.discriminatedUnion("role", [
  z.object({ role: z.enum(["system", "developer"]), content: textContent }),
  z.object({ role: z.literal("user"), content: z.union([z.string(), z.array(partSchema).min(1)]) }),
  z
    .object({
      role: z.literal("assistant"),
      content: textContent.nullish(),
      tool_calls: z.array(callSchema).min(1).optional(),
    })
    .refine(({ content, tool_calls }) => tool_calls || (content ?? null) !== null, "needs content or tool_calls"),
  z.object({ role: z.literal("tool"), tool_call_id: z.string().min(1), content: textContent }),
]);

const bodySchema = z.object({
  model: z.string().min(1),
  stream: z.boolean().default(false),
  messages: z.array(messageSchema).min(1),
  tools: z
    .array(z.object({ type: z.literal("function"), function: z.object({ name }) }))
    .min(1)
    .max(MAX_TOOLS)
    .optional(),
  cache_control: z.never("unknown parameter").optional(),
});

const wantsUsage = z.object({ stream_options: z.object({ include_usage: z.literal(true) }) });

function readMessage(message: z.infer<typeof messageSchema>): SeenMessage[] {
  const text = joinText(message.content ?? "");
  switch (message.role) {
    case "user":
      return [{ role: "user", ...readContent(message.content) }];
    case "tool":
      return [{ role: "tool", callId: message.tool_call_id, text, isError: false, media: [] }];
    case "assistant": {
      const calls = (message.tool_calls ?? []).map(({ id, function: call }) => ({
        id,
        name: call.name,
        args: parseArguments(call.arguments),
      }));
      return [{ role: "assistant", text, calls }];
    }
    default:
      return [];
  }
}

const toFinishReason = ({ stop, calls }: FullReply): string =>
  ({ end: calls.length > 0 ? "tool_calls" : "stop", max_tokens: "length", refusal: "content_filter" })[stop];

const toUsage = ({ usage }: FullReply) => ({
  prompt_tokens: usage.inputTokens,
  completion_tokens: usage.outputTokens,
  total_tokens: usage.inputTokens + usage.outputTokens,
  prompt_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
});

export const openAiChat: Dialect = {
  protocol: "openai-chat",

  read(raw) {
    const { model, stream, messages, tools = [] } = parseBody(bodySchema, raw);
    const system = messages.filter(({ role }) => role === "system" || role === "developer");
    return {
      model,
      stream,
      system: system.map(({ content }) => joinText(content ?? "")).join("\n"),
      messages: messages.flatMap(readMessage),
      tools: tools.map((tool) => tool.function.name),
    };
  },

  toBody(reply, { model }) {
    const calls = reply.calls.map(({ id, name, rawArgs }) => ({
      id,
      type: "function",
      function: { name, arguments: rawArgs },
    }));
    const message = { role: "assistant", content: reply.text || null, ...(calls.length > 0 && { tool_calls: calls }) };
    return {
      id: `chatcmpl-${reply.id}`,
      object: "chat.completion",
      created: 0,
      model,
      choices: [{ index: 0, message, finish_reason: toFinishReason(reply) }],
      usage: toUsage(reply),
    };
  },

  toEvents(reply, { model, body }) {
    const chunk = (fields: object) => ({
      data: { id: `chatcmpl-${reply.id}`, object: "chat.completion.chunk", created: 0, model, ...fields },
    });
    const delta = (delta: object, finish_reason: string | null = null) =>
      chunk({ choices: [{ index: 0, delta, finish_reason }] });
    return {
      content: [
        delta({ role: "assistant", content: "" }),
        ...reply.textPieces.map((content) => delta({ content })),
        ...reply.calls.flatMap(({ id, name, pieces }, index) => [
          delta({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] }),
          ...pieces.map((piece) => delta({ tool_calls: [{ index, function: { arguments: piece } }] })),
        ]),
      ],
      ending: [
        delta({}, toFinishReason(reply)),
        ...(wantsUsage.safeParse(body).success ? [chunk({ choices: [], usage: toUsage(reply) })] : []),
        { data: "[DONE]" },
      ],
    };
  },

  error: openAiError,
  overloaded: { data: openAiError({ status: 503, message: "Overloaded" }) },
};
