import type { Context } from "hono";
import { errorMessage } from "../../domain/errors.js";
import type { ApiEnv } from "./context.js";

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

  async function* texts(): AsyncGenerator<string, void> {
    const stream = c.var.services.streams.open(c.var.caller, readerGone.signal);
    try {
      yield* produce(stream.signal);
    } finally {
      stream.close();
    }
  }

  const source = texts();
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
