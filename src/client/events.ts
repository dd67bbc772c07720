import type { ExecutionEvent } from "../api/events.js";
import { ERROR_STATUS, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { sleep, type Transport } from "./transport.js";

export type ConnectionStatus =
  { state: "open" } | { state: "reconnecting"; attempt: number; waitMs: number; error: HoldfastError };

export interface EventOptions {
  /** Start after the event with this id. Default 0, the beginning. */
  after?: number;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal;
  onConnection?: (connection: ConnectionStatus) => void;
  /** How long a silent connection is trusted. The server sends a keep-alive every 15 s. Default 45000. */
  silenceMs?: number;
}

const FIRST_WAIT_MS = 100;
const LONGEST_WAIT_MS = 3000;

/** Yields each event once and in order until the execution ends, however often the connection breaks. */
export async function* followEvents(
  transport: Transport,
  path: string,
  options: EventOptions,
): AsyncGenerator<ExecutionEvent, void> {
  // On demand, so that a command which only makes requests loads no package.
  const { createParser } = await import("eventsource-parser");
  const { signal, onConnection, silenceMs = LIMITS.api.clientSilenceMs } = options;
  let lastId = options.after ?? 0;

  for (let attempt = 1; !signal?.aborted; attempt++) {
    const connection = new AbortController();
    const hangUp = (): void => connection.abort(streamError("went silent"));
    signal?.addEventListener("abort", hangUp);
    let silence = setTimeout(hangUp, silenceMs);
    try {
      const headers = { accept: "text/event-stream", "last-event-id": String(lastId) };
      const response = await transport.open("GET", path, { headers, signal: connection.signal });
      // The execution has ended and nothing is left to read.
      if (response.status === 204) return;
      if (!response.headers.get("content-type")?.startsWith("text/event-stream")) throw streamError("is not one");
      onConnection?.({ state: "open" });
      const arrived: ExecutionEvent[] = [];
      const parser = createParser({ onEvent: ({ data }) => arrived.push(JSON.parse(data)) });
      for await (const text of transport.read(response)) {
        // A caller who is slow, or asks a person between events, is not a silent server.
        clearTimeout(silence);
        attempt = 1;
        parser.feed(text);
        for (const event of arrived.splice(0)) {
          if (signal?.aborted) return;
          if (event.id <= lastId) continue;
          lastId = event.id;
          yield event;
          if (event.type === "execution.ended") return;
        }
        silence = setTimeout(hangUp, silenceMs);
      }
      throw streamError("closed before the execution ended");
    } catch (error) {
      if (signal?.aborted) return;
      if (!(error instanceof HoldfastError && (ERROR_STATUS[error.code] >= 500 || error.code === "rate_limited"))) {
        throw error;
      }
      const waitMs = Math.min(LONGEST_WAIT_MS, FIRST_WAIT_MS * 2 ** (attempt - 1));
      onConnection?.({ state: "reconnecting", attempt, waitMs, error });
      await sleep(waitMs, signal);
    } finally {
      clearTimeout(silence);
      signal?.removeEventListener("abort", hangUp);
      connection.abort();
    }
  }
}

const streamError = (how: string): HoldfastError => new HoldfastError("unreachable", `The event stream ${how}.`);
