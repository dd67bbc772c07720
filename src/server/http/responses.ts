import { STATUS_CODES } from "node:http";
import type { Context } from "hono";
import type { Problem } from "../../api/common.js";
import { ERROR_STATUS, errorMessage, type Failure } from "../../domain/errors.js";
import type { ApiEnv } from "./context.js";

export const PROBLEM_MEDIA_TYPE = "application/problem+json";

export function problemResponse({ code, message }: Failure, headers: Record<string, string> = {}): Response {
  const status = ERROR_STATUS[code];
  const title = STATUS_CODES[status] ?? "Error";
  return Response.json({ type: "about:blank", title, status, detail: message, code } satisfies Problem, {
    status,
    headers: {
      "content-type": PROBLEM_MEDIA_TYPE,
      ...(status === 401 && { "www-authenticate": "Bearer" }),
      ...(status === 503 && { "retry-after": "1" }),
      ...headers,
    },
  });
}

/**
 * A response that asks for more text only as fast as the reader takes it.
 * `produce` has to stop once its signal fires. If it fails, the connection breaks, so that cannot pass for the end.
 */
export function streamResponse(
  c: Context<ApiEnv>,
  mediaType: string,
  produce: (signal: AbortSignal) => AsyncIterable<string>,
): Response {
  const readerGone = new AbortController();
  const source = c.var.services.streams.track(c.var.caller, readerGone.signal, produce);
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
        else controller.enqueue(Buffer.from(next.value));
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
