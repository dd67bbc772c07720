import type { MiddlewareHandler } from "hono";
import { HoldfastError, errorMessage as messageOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";

const tooLarge = (): HoldfastError =>
  new HoldfastError(
    "too_large",
    `The request is over the limit of ${formatBytes(LIMITS.api.bodyBytes)}; put large content in the workspace instead.`,
  );

/** Reads a body within the limits and leaves its text for the route's schema. */
export const jsonBody: MiddlewareHandler = async (c, next) => {
  if (Number(c.req.header("content-length")) > LIMITS.api.bodyBytes) throw tooLarge();
  const text = decode(await readAll(c.req.raw.body));
  if (text !== "" && /json/i.test(c.req.header("content-type") ?? "")) checkJson(text);
  // Hono keeps promises in this cache, although its type says otherwise.
  Object.assign(c.req.bodyCache, { text: Promise.resolve(text) });
  await next();
};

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
    throw new HoldfastError("invalid_request", "The body was cut off; send the request again.", { cause });
  }
  if (size > LIMITS.api.bodyBytes) throw tooLarge();
  return Buffer.concat(chunks);
}

function decode(bytes: Buffer): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new HoldfastError("invalid_request", "The body is not UTF-8; save it in that encoding and send it again.");
  }
}

function checkJson(text: string): void {
  let level: unknown[];
  try {
    level = [JSON.parse(text)];
  } catch (error) {
    // The parser quotes the text around the fault, which may be a secret.
    const position = /at position \d+/.exec(messageOf(error))?.[0];
    const where = position ? ` ${position}` : "";
    throw new HoldfastError("invalid_request", `The body is not valid JSON${where}; correct it and send it again.`);
  }
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > LIMITS.api.bodyDepth) {
      throw new HoldfastError(
        "invalid_request",
        `The body is nested over ${LIMITS.api.bodyDepth} levels deep; flatten it.`,
      );
    }
    level = level.flatMap((value) => (typeof value === "object" && value !== null ? Object.values(value) : []));
  }
}
