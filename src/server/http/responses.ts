import { STATUS_CODES } from "node:http";
import { finished } from "node:stream";
import type { Context } from "hono";
import type { Problem } from "../../api/common.js";
import { ERROR_STATUS, errorMessage, type Failure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { shorten } from "../../domain/text.js";
import { RateLimitedError } from "./allowances.js";
import { type ApiEnv, tokenKey } from "./context.js";

export const PROBLEM_MEDIA_TYPE = "application/problem+json";

export function problemResponse(
  { code, message }: Failure,
  { status = ERROR_STATUS[code], headers }: { status?: number; headers?: Record<string, string> } = {},
): Response {
  const title = STATUS_CODES[status] ?? "Error";
  const detail = shorten(message, LIMITS.api.problemChars);
  return Response.json({ type: "about:blank", title, status, detail, code } satisfies Problem, {
    status,
    headers: {
      "content-type": PROBLEM_MEDIA_TYPE,
      ...(status === 401 && { "www-authenticate": "Bearer" }),
      ...(status === 408 && { connection: "close" }),
      ...(status === 503 && { "retry-after": "1" }),
      ...headers,
    },
  });
}

/** A reply that is made in one piece. A large one counts as held until its reader has taken it. */
export function wholeResponse(c: Context<ApiEnv>, content: Buffer, mediaType: string, status: 200 | 201 | 202 = 200) {
  // What a change has done must be reported, room or not.
  if (!c.var.services.replies.take(c.env.outgoing, content.length) && c.req.method === "GET") {
    throw new RateLimitedError("Too many large replies are waiting to be read; wait and ask again.");
  }
  const headers = { "content-type": mediaType, "content-length": String(content.length) };
  return c.body(content as Uint8Array<ArrayBuffer>, status, headers);
}

/**
 * A response that asks for more text only as fast as the reader takes it.
 * `produce` has to stop once its signal fires. If it fails, the connection breaks, so that cannot pass for the end.
 */
export function streamResponse(
  c: Context<ApiEnv>,
  mediaType: string,
  produce: (signal: AbortSignal) => AsyncIterable<string | Buffer>,
): Response {
  const { streams, streamQuota } = c.var.services;
  const key = tokenKey(c);
  if (!streamQuota.take(key, 1)) {
    throw new RateLimitedError("Too many streams are open; close some, or wait and ask again.");
  }
  finished(c.env.outgoing, () => streamQuota.release(key, 1));
  const readerGone = new AbortController();
  const source = streams.track(c.var.caller, readerGone.signal, produce);
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        // The store answers without a pause, so a fast reader of a long stream would starve every other request.
        await new Promise(setImmediate);
        const next = await source.next().catch((error: unknown) => {
          if (!readerGone.signal.aborted) c.var.log.warn({ error: errorMessage(error) }, "stream.broken");
          c.env.outgoing.destroy();
          return { done: true } as const;
        });
        if (readerGone.signal.aborted) return;
        if (next.done) controller.close();
        else controller.enqueue(typeof next.value === "string" ? Buffer.from(next.value) : next.value);
      },
      async cancel() {
        readerGone.abort();
        await source.return();
      },
    },
    { highWaterMark: 0 },
  );
  return c.body(body, 200, { "content-type": mediaType, "transfer-encoding": "chunked", "x-accel-buffering": "no" });
}
