import { z } from "zod";
import {
  type Dialect,
  type FullReply,
  joinText,
  listCallIds,
  objectSchema,
  parseArguments,
  parseBody,
  RequestError,
  readContent,
  refuseRepeats,
  toolNameSchema,
  typedEvent,
} from "./dialect.js";
import type { SeenMessage } from "./script.js";

const MAX_CACHE_BREAKPOINTS = 4;

const cacheable = { cache_control: objectSchema.nullish() };
const callId = z.string().regex(/^[\w-]+$/);
const nonBlank = z.string().regex(/\S/, "text must not be empty or only whitespace");
const textBlock = z.object({ type: z.literal("text"), text: nonBlank, ...cacheable });
const mediaBlock = z.object({
  type: z.enum(["image", "document"]),
  source: z.object({ media_type: z.string().default("unknown") }),
  ...cacheable,
});
const otherBlock = z.object({ type: z.enum(["thinking", "redacted_thinking", "tool_reference"]), ...cacheable });
const blockList = <Block>(block: z.ZodType<Block>) =>
  z.preprocess((content) => {
    if (typeof content !== "string") return content;
    return content === "" ? [] : [{ type: "text", text: content }];
  }, z.array(block));

const blockSchema = z.discriminatedUnion("type", [
  textBlock,
  mediaBlock,
  otherBlock,
  z.object({ type: z.literal("tool_use"), id: callId, name: z.string().min(1), input: objectSchema, ...cacheable }),
  z.object({
    type: z.literal("tool_result"),
    tool_use_id: callId,
    content: z
      .union([z.string(), z.array(z.discriminatedUnion("type", [textBlock, mediaBlock, otherBlock]))])
      .default(""),
    is_error: z.boolean().default(false),
    ...cacheable,
  }),
]);
type Block = z.infer<typeof blockSchema>;

const bodySchema = z.object({
  model: z.string().min(1),
  max_tokens: z.int().positive(),
  stream: z.boolean().default(false),
  system: blockList(textBlock).default([]),
  messages: z
    .array(z.object({ role: z.enum(["user", "assistant", "system"]), content: blockList(blockSchema) }))
    .min(1),
  tools: z
    .array(
      z.object({
        name: toolNameSchema(128),
        input_schema: z.object({ type: z.literal("object") }).optional(),
        ...cacheable,
      }),
    )
    .default([]),
  ...cacheable,
});

function readUser(blocks: Block[]): SeenMessage[] {
  const results = blocks.filter((block) => block.type === "tool_result");
  if (blocks.slice(0, results.length).some(({ type }) => type !== "tool_result")) {
    throw new RequestError("tool_result blocks must come first in their message.");
  }
  const seen = results.map(({ tool_use_id: callId, content, is_error: isError }): SeenMessage => {
    return { role: "tool", callId, isError, ...readContent(content) };
  });
  return blocks.length === results.length ? seen : [...seen, { role: "user", ...readContent(blocks) }];
}

function readAssistant(blocks: Block[]): SeenMessage[] {
  const calls = blocks
    .filter((block) => block.type === "tool_use")
    .map(({ id, name, input }) => ({ id, name, args: input }));
  return [{ role: "assistant", text: joinText(blocks), calls }];
}

function toStopReason({ stop, calls }: FullReply): string {
  if (stop !== "end") return stop;
  return calls.length > 0 ? "tool_use" : "end_turn";
}

const toMessage = ({ id, usage }: FullReply, model: string) => ({
  id: `msg_${id}`,
  type: "message",
  role: "assistant",
  model,
  content: [],
  stop_reason: null,
  stop_sequence: null,
  usage: {
    input_tokens: usage.inputTokens - usage.cacheReadTokens - usage.cacheWriteTokens,
    cache_read_input_tokens: usage.cacheReadTokens,
    cache_creation_input_tokens: usage.cacheWriteTokens,
    output_tokens: usage.outputTokens,
  },
});

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

export const anthropic: Dialect = {
  protocol: "anthropic",

  read(raw) {
    const body = parseBody(bodySchema, raw);
    const empty = body.messages.findIndex(({ content }) => content.length === 0);
    if (empty >= 0) throw new RequestError(`messages.${empty}: content must not be empty.`);
    const parts = [body, ...body.system, ...body.tools, ...body.messages.flatMap(({ content }) => content)];
    if (parts.filter((part) => part.cache_control).length > MAX_CACHE_BREAKPOINTS) {
      throw new RequestError(`At most ${MAX_CACHE_BREAKPOINTS} blocks may have cache_control.`);
    }
    const laterSystem = body.messages.flatMap(({ role, content }) => (role === "system" ? content : []));
    const messages = body.messages
      .filter(({ role }) => role !== "system")
      .flatMap(({ role, content }) => (role === "user" ? readUser(content) : readAssistant(content)));
    refuseRepeats(listCallIds(messages), "tool_use ids");
    const system = joinText([...body.system, ...laterSystem]);
    return { model: body.model, stream: body.stream, system, messages, tools: body.tools.map(({ name }) => name) };
  },

  toBody: (reply, { model }) => ({
    ...toMessage(reply, model),
    content: [
      ...(reply.text ? [{ type: "text", text: reply.text }] : []),
      ...reply.calls.map(({ id, name, rawArgs }) => ({ type: "tool_use", id, name, input: parseArguments(rawArgs) })),
    ],
    stop_reason: toStopReason(reply),
  }),

  toEvents(reply, { model }) {
    const message = toMessage(reply, model);
    const text = {
      start: { type: "text", text: "" },
      deltas: reply.textPieces.map((text) => ({ type: "text_delta", text })),
    };
    const calls = reply.calls.map(({ id, name, pieces }) => ({
      start: { type: "tool_use", id, name, input: {} },
      deltas: pieces.map((partial_json) => ({ type: "input_json_delta", partial_json })),
    }));
    return {
      content: [
        typedEvent("message_start", { message: { ...message, usage: { ...message.usage, output_tokens: 1 } } }),
        typedEvent("ping"),
        ...[...(reply.text ? [text] : []), ...calls].flatMap(({ start, deltas }, index) => [
          typedEvent("content_block_start", { index, content_block: start }),
          ...deltas.map((delta) => typedEvent("content_block_delta", { index, delta })),
          typedEvent("content_block_stop", { index }),
        ]),
      ],
      ending: [
        typedEvent("message_delta", {
          delta: { stop_reason: toStopReason(reply), stop_sequence: null },
          usage: message.usage,
        }),
        typedEvent("message_stop"),
      ],
    };
  },

  error: ({ status, message }) => ({
    type: "error",
    error: { type: ERROR_TYPES[status] ?? (status >= 500 ? "api_error" : "invalid_request_error"), message },
  }),

  overloaded: typedEvent("error", { error: { type: "overloaded_error", message: "Overloaded" } }),
};
