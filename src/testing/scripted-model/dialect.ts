import { z } from "zod";
import { tryParseJson } from "../../domain/json.js";
import { formatIssues } from "../../domain/schemas.js";
import type { ModelRequest, Protocol, ScriptedError, ScriptedReply, ScriptedUsage, SeenMessage } from "./script.js";

export type Conversation = Pick<ModelRequest, "model" | "system" | "messages" | "tools" | "stream">;

/** A reply with every default filled in. */
export interface FullReply {
  id: string;
  text: string;
  textPieces: string[];
  calls: { id: string; name: string; rawArgs: string; pieces: string[] }[];
  stop: NonNullable<ScriptedReply["stop"]>;
  usage: ScriptedUsage;
}

export interface ServerEvent {
  name?: string;
  data: object | string;
}

/** One protocol: how it is read, what it refuses and how it is written. */
export interface Dialect {
  protocol: Protocol;
  /** Throws a `RequestError` where the provider would answer 400. */
  read(body: unknown): Conversation;
  toBody(reply: FullReply, request: ModelRequest): object;
  /** `ending` starts at the event that gives the stop reason. */
  toEvents(reply: FullReply, request: ModelRequest): { content: ServerEvent[]; ending: ServerEvent[] };
  error(error: ScriptedError & { message: string }): object;
  overloaded: ServerEvent;
}

export class RequestError extends Error {
  constructor(
    message: string,
    readonly status = 400,
  ) {
    super(message);
  }
}

export function parseBody<Body>(schema: z.ZodType<Body>, body: unknown): Body {
  const parsed = schema.safeParse(body);
  if (parsed.success) return parsed.data;
  throw new RequestError(formatIssues(parsed.error));
}

export const toolNameSchema = (maxLength: number) => z.string().regex(new RegExp(`^[\\w-]{1,${maxLength}}$`));

export const objectSchema = z.record(z.string(), z.unknown());

/** The arguments in a text, or none where it is not a JSON object. */
export const parseArguments = (rawArgs: string): Record<string, unknown> =>
  objectSchema.safeParse(tryParseJson(rawArgs)).data ?? {};

/** An event that is named after its type. */
export const typedEvent = (type: string, fields: object = {}): ServerEvent => ({
  name: type,
  data: { type, ...fields },
});

/** A part of a message in any of the protocols. Each keeps an image or a file in a field of its own. */
interface Part {
  type: string;
  text?: string;
  source?: { media_type: string };
  image_url?: string | { url: string };
  file?: { file_data?: string };
  file_data?: string;
}

export const joinText = (content: string | Part[]): string =>
  typeof content === "string" ? content : content.flatMap(({ text }) => text ?? []).join("\n");

export function readContent(content: string | Part[]): { text: string; media: string[] } {
  const files = typeof content === "string" ? [] : content.filter(({ type }) => /image|file|document/.test(type));
  const media = files.map(({ source, image_url: image, file, file_data = file?.file_data }) => {
    const url = file_data ?? (typeof image === "object" ? image.url : image);
    return source?.media_type ?? /^data:([^;,]+)/.exec(url ?? "")?.[1] ?? "unknown";
  });
  return { text: joinText(content), media };
}

export function openAiError({ status, message, code }: ScriptedError): object {
  const usualCode = { 401: "invalid_api_key", 429: "rate_limit_exceeded" }[status] ?? null;
  const type = status >= 500 ? "server_error" : "invalid_request_error";
  return { error: { message, type, param: null, code: code ?? usualCode } };
}

/** Every provider wants each call answered exactly once, before anyone speaks again. */
export function checkConversation({ messages, tools }: Conversation): void {
  refuseRepeats(tools, "Tool names");
  const unanswered = new Set<string>();
  const refuseUnanswered = (): void => {
    if (unanswered.size > 0) throw new RequestError(`These tool calls have no result: ${[...unanswered].join(", ")}.`);
  };
  for (const message of messages) {
    if (message.role === "tool") {
      if (unanswered.delete(message.callId)) continue;
      throw new RequestError(`The result for ${message.callId} answers no open call of the message before it.`);
    }
    refuseUnanswered();
    if (message.role !== "assistant") continue;
    const ids = message.calls.map(({ id }) => id);
    refuseRepeats(ids, "Tool call ids");
    for (const id of ids) unanswered.add(id);
  }
  refuseUnanswered();
}

export function refuseRepeats(values: readonly string[], what: string): void {
  const seen = new Set<string>();
  for (const value of values) {
    if (seen.has(value)) throw new RequestError(`${what} must be unique, and ${value} is repeated.`);
    seen.add(value);
  }
}

export const listCallIds = (messages: readonly SeenMessage[]): string[] =>
  messages.flatMap((message) => (message.role === "assistant" ? message.calls.map(({ id }) => id) : []));

/** How far a conversation has got. */
export function readProgress(messages: readonly SeenMessage[]): Pick<ModelRequest, "step" | "task" | "results"> {
  const replies = messages.filter((message) => message.role === "assistant");
  const latest = replies.at(-1);
  const answers = latest ? messages.slice(messages.indexOf(latest)).filter((message) => message.role === "tool") : [];
  return {
    step: replies.length,
    task: messages.find(({ role }) => role === "user")?.text ?? "",
    results: (latest?.calls ?? []).flatMap(({ id, name, args }) =>
      answers
        .filter(({ callId }) => callId === id)
        .map(({ callId, text, isError }) => ({ callId, name, args, text, isError })),
    ),
  };
}
