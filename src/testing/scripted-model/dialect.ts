import { z } from "zod";
import { faultsOf } from "../../domain/parse.js";
import type { ModelRequest, Protocol, ScriptedError, ScriptedReply, ScriptedUsage } from "./script.js";

export type Conversation = Pick<ModelRequest, "model" | "system" | "messages" | "tools" | "stream">;

/** A reply with every default filled in. */
export interface Answer {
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
  /** Throws a `Refusal` where the provider would answer 400. */
  read(body: unknown): Conversation;
  whole(answer: Answer, request: ModelRequest): object;
  /** `ending` starts at the event that gives the stop reason. */
  events(answer: Answer, request: ModelRequest): { content: ServerEvent[]; ending: ServerEvent[] };
  error(error: ScriptedError & { message: string }): object;
  overloaded: ServerEvent;
}

export class Refusal extends Error {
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
  throw new Refusal(faultsOf(parsed.error));
}

export const toolNameSchema = (maxLength: number) => z.string().regex(new RegExp(`^[\\w-]{1,${maxLength}}$`));

export const objectSchema = z.record(z.string(), z.unknown());

/** The arguments in a text, or none where it is not a JSON object. */
export function argsOf(rawArgs: string): Record<string, unknown> {
  try {
    return objectSchema.parse(JSON.parse(rawArgs));
  } catch {
    return {};
  }
}

/** An event that is named after its type. */
export const typedEvent = (type: string, fields: object = {}): ServerEvent => ({
  name: type,
  data: { type, ...fields },
});

export const mediaTypeOfUrl = (url: string | undefined): string => /^data:([^;,]+)/.exec(url ?? "")?.[1] ?? "unknown";

export function openAiError({ status, message, code }: ScriptedError): object {
  const usualCode = { 401: "invalid_api_key", 429: "rate_limit_exceeded" }[status] ?? null;
  const type = status >= 500 ? "server_error" : "invalid_request_error";
  return { error: { message, type, param: null, code: code ?? usualCode } };
}
