import type { Context, MiddlewareHandler } from "hono";
import { z } from "zod";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { isJsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import type { ApiEnv } from "./context.js";

const JSON_MEDIA_TYPE = /^application\/([a-z.-]+\+)?json(;\s*[a-z0-9-]+=[^;]+)*$/i;

const invalid = (message: string, cause?: unknown) => new HoldfastError("invalid_request", message, { cause });
const tooLarge = (): HoldfastError =>
  new HoldfastError(
    "too_large",
    `The request is over the limit of ${formatBytes(LIMITS.api.bodyBytes)}; put large content in the workspace instead.`,
  );

/** Reads a body within the limits and keeps it for `takeJsonBody`. */
export const jsonBody: MiddlewareHandler<ApiEnv> = async (c, next) => {
  if (Number(c.req.header("content-length")) > LIMITS.api.bodyBytes) throw tooLarge();
  const text = decode(await readAll(c.req.raw.body));
  if (text !== "") c.set("body", /json/i.test(c.req.header("content-type") ?? "") ? parseJson(text) : text);
  await next();
};

/** The body that `jsonBody` has read, for a route that takes one. */
export function takeJsonBody(c: Context<ApiEnv>, schema: z.ZodType): unknown {
  const { body } = c.var;
  const type = c.req.header("content-type");
  if (type ? !JSON_MEDIA_TYPE.test(type) : body !== undefined) {
    throw new HoldfastError("unsupported_media_type", "Send the body as JSON, with Content-Type: application/json.");
  }
  if (body !== undefined) return withoutNulls(schema, body);
  if (type) throw invalid("This route needs a JSON body; see /openapi.json.");
  return {};
}

async function readAll(body: AsyncIterable<Uint8Array> | null): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of body ?? []) {
      size += chunk.length;
      // Leaving the loop would close the socket before the caller has read why.
      if (size <= LIMITS.api.bodyBytes) chunks.push(chunk);
      else if (size > 4 * LIMITS.api.bodyBytes) break;
    }
  } catch (cause) {
    throw invalid("The body was cut off; send the request again.", cause);
  }
  if (size > LIMITS.api.bodyBytes) throw tooLarge();
  return Buffer.concat(chunks);
}

function decode(bytes: Buffer): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw invalid("The body is not UTF-8; save it in that encoding and send it again.");
  }
}

function parseJson(text: string): unknown {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    // The parser quotes the text around the error, which may be a secret.
    const position = /at position \d+/.exec(errorMessage(error))?.[0];
    const where = position ? ` ${position}` : "";
    throw invalid(`The body is not valid JSON${where}; correct it and send it again.`);
  }
  for (let depth = 0, level = [json]; level.length > 0; depth++) {
    if (depth > LIMITS.api.bodyDepth) {
      throw invalid(`The body is nested over ${LIMITS.api.bodyDepth} levels deep; flatten it.`);
    }
    level = level.flatMap((value) => (typeof value === "object" && value !== null ? Object.values(value) : []));
  }
  return json;
}

/**
 * Many languages write an unset field as null, so a field that `schema` names is read as absent then.
 * A null that is data stays: in a call's arguments, in a JSON Schema, or as the value of a variable to remove.
 */
export function withoutNulls(schema: z.core.$ZodType | undefined, value: unknown): unknown {
  if (schema instanceof z.ZodOptional) return withoutNulls(schema.unwrap(), value);
  if (schema instanceof z.ZodUnion) return schema.options.reduce((rest, option) => withoutNulls(option, rest), value);
  if (schema instanceof z.ZodArray && Array.isArray(value)) return value.map((it) => withoutNulls(schema.element, it));
  if (!isJsonObject(value) || !(schema instanceof z.ZodObject || schema instanceof z.ZodRecord)) return value;
  const entries = Object.entries(value).flatMap(([key, inner]) => {
    if (schema instanceof z.ZodRecord) return [[key, withoutNulls(schema.valueType, inner)]];
    if (!Object.hasOwn(schema.shape, key)) return [[key, inner]];
    return inner === null ? [] : [[key, withoutNulls(schema.shape[key], inner)]];
  });
  return Object.fromEntries(entries);
}
