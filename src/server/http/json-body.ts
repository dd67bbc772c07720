import type { IncomingMessage } from "node:http";
import { finished } from "node:stream";
import type { Context, MiddlewareHandler } from "hono";
import { z } from "zod";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { isJsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import { createQuota, RateLimitedError } from "./allowances.js";
import { type ApiEnv, tokenKey } from "./context.js";
import { createShapeMeter } from "./json-shape.js";

const JSON_MEDIA_TYPE = /^application\/([a-z.-]+\+)?json(;\s*[a-z0-9-]+=[^;]+)*$/i;

const invalid = (message: string, cause?: unknown) => new HoldfastError("invalid_request", message, { cause });
const tooLarge = (maxBytes: number): HoldfastError =>
  new HoldfastError(
    "too_large",
    `The request is over the limit of ${formatBytes(maxBytes)}; put large content in the workspace instead.`,
  );

/** Reads a body within the limits and keeps it for `takeJsonBody`. Only a small one can do without a caller. */
export function jsonBody(maxBytes: number = LIMITS.api.bodyBytes): MiddlewareHandler<ApiEnv> {
  const memory = createQuota(LIMITS.api.tokenBodiesBytes, LIMITS.api.allBodiesBytes);
  return async (c, next) => {
    if (c.req.method === "GET" || c.req.method === "HEAD") return next();
    if (Number(c.req.header("content-length")) > maxBytes) throw tooLarge(maxBytes);
    const isJson = /json/i.test(c.req.header("content-type") ?? "");
    const measure = createShapeMeter();
    let heldBytes = 0;
    const release = (): void => {
      if (heldBytes > 0) memory.release(tokenKey(c), heldBytes);
      heldBytes = 0;
    };
    const findFault = (chunk: Buffer, size: number): HoldfastError | undefined => {
      const fault = size > maxBytes ? tooLarge(maxBytes) : isJson ? findShapeFault(measure(chunk)) : undefined;
      // A decision or a cancel is small, and gets through whatever else is being sent.
      if (!fault && size <= LIMITS.api.smallBytes) return undefined;
      if (!fault && memory.take(tokenKey(c), chunk.length)) {
        heldBytes += chunk.length;
        return undefined;
      }
      release();
      return fault ?? new RateLimitedError("Too many large requests are under way; wait and send it again.");
    };
    try {
      const text = decode(await readAll(c.env.incoming, findFault));
      if (text !== "") c.set("body", isJson ? parseJson(text) : text);
      await next();
    } finally {
      release();
    }
  };
}

function findShapeFault({ values, depth }: { values: number; depth: number }): HoldfastError | undefined {
  const { bodyDepth, bodyValues } = LIMITS.api;
  if (depth > bodyDepth) return invalid(`The body is nested over ${bodyDepth} levels deep; flatten it.`);
  if (values <= bodyValues) return undefined;
  return invalid(`The body has over ${bodyValues.toLocaleString("en")} keys and items; send fewer.`);
}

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

/** After a fault the rest is read and dropped: closing the socket would keep the sender from reading why. */
function readAll(request: IncomingMessage, findFault: (chunk: Buffer, size: number) => Error | undefined) {
  const { bodyBytes, bodyGraceMs, slowestBodyBytes } = LIMITS.api;
  const chunks: Buffer[] = [];
  const startedAt = performance.now();
  let size = 0;
  let fault: Error | undefined;
  let timer: NodeJS.Timeout;
  return new Promise<Buffer>((resolve, reject) => {
    const finish = (error?: Error): void => {
      clearTimeout(timer);
      stopWatching();
      request.off("data", take);
      fault ??= error;
      if (fault) reject(fault);
      else resolve(Buffer.concat(chunks.splice(0)));
    };
    const take = (chunk: Buffer): void => {
      size += chunk.length;
      fault ??= findFault(chunk, size);
      if (fault) chunks.length = 0;
      else chunks.push(chunk);
      if (size > 4 * bodyBytes) finish();
    };
    const checkPace = (): void => {
      const leftMs = startedAt + bodyGraceMs + (1000 * size) / slowestBodyBytes - performance.now();
      if (leftMs > 0) timer = setTimeout(checkPace, leftMs);
      else finish(new HoldfastError("request_timeout", "The body came too slowly; send the request again."));
    };
    const stopWatching = finished(request, (cause) =>
      finish(cause ? invalid("The body was cut off; send the request again.", cause) : undefined),
    );
    request.on("data", take);
    checkPace();
  });
}

function decode(bytes: Buffer): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw invalid("The body is not UTF-8; save it in that encoding and send it again.");
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser quotes the text around the error, which may be a secret.
    const position = /at position \d+/.exec(errorMessage(error))?.[0];
    const where = position ? ` ${position}` : "";
    throw invalid(`The body is not valid JSON${where}; correct it and send it again.`);
  }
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
