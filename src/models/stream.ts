// The `fetch` that the library is given. The library reads only what a protocol's maker sends: it fails on other
// events, on a reply that is one JSON document and on `[DONE]` without a reason, and it sets no limit on a reply.
import { createParser } from "eventsource-parser";
import { HoldfastError } from "../domain/errors.js";
import { isJsonObject, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import type { Endpoint } from "./endpoint.js";
import { jsonIn, ServerError } from "./fault.js";
import { type HttpResponse, post } from "./http.js";

const LINGER_MS = 1000;

/** Rewrites the events of one reply into the form that the protocol's maker sends. */
export interface EventRepair {
  event(event: JsonObject): object[];
  /** `isWhole` says that the server marked the end, with `[DONE]` or by sending one JSON document. */
  end(isWhole: boolean): object[];
}

export interface Attempt {
  endpoint: Endpoint;
  /** Undefined where the stream is not server-sent events. */
  repair: EventRepair | undefined;
  /** Completes the body that the library made. */
  expand?: ((body: string) => Buffer) | undefined;
  /** Hears of each sign of life. */
  onData(): void;
}

/** The library takes one `fetch` for each client, none for each call. The abort signal that it hands on tells its attempts apart. */
export const attempts = new WeakMap<AbortSignal, Attempt>();

export const attemptFetch: typeof fetch = async (url, { headers, body, signal } = {}) => {
  const attempt = signal && attempts.get(signal);
  if (!attempt) throw new Error("A model request was made outside an attempt.");
  const { endpoint, repair } = attempt;
  const sent = { ...Object.fromEntries(new Headers(headers)), "user-agent": "holdfast" };
  const response = await post(endpoint, `${url}`, {
    headers: sent,
    body: attempt.expand?.(`${body}`) ?? `${body}`,
    signal,
  });
  attempt.onData();
  const chunks = readChunks(response, attempt);
  const source = repair ? repairEvents(chunks, repair, () => notAStream(response, endpoint)) : chunks;
  // Given `source` itself, Node 20's `Response` throws an uncaught error when it is cancelled near its end.
  return new Response(
    new ReadableStream({
      async pull(controller) {
        const { done, value } = await source.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
    }),
  );
};

const refusal = ({ baseUrl }: Endpoint, what: string) =>
  new HoldfastError("model_rejected", `${new URL(baseUrl).host} ${what}.`);

function notAStream({ headers }: HttpResponse, endpoint: Endpoint): HoldfastError | undefined {
  const [type = "no content type"] = `${headers["content-type"] ?? ""}`.match(/^[^;]+/) ?? [];
  if (/event-stream/i.test(type)) return undefined;
  return refusal(
    endpoint,
    `answered with ${type}, not with a model's stream; check ${endpoint.urlSetting ?? "the network"}`,
  );
}

async function* readChunks({ body }: HttpResponse, { endpoint, onData }: Attempt): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  try {
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      onData();
      bytes += chunk.length;
      if (bytes > LIMITS.models.streamBytes) {
        throw refusal(
          endpoint,
          `sent a reply of over ${formatBytes(LIMITS.models.streamBytes)}; set an output limit on that server`,
        );
      }
      yield chunk;
    }
  } finally {
    // A connection can be used again only if its response is read to the end, and some servers never send that.
    if (!body.readableEnded) {
      body.resume();
      setTimeout(() => body.destroy(), LINGER_MS).unref();
    }
  }
}

const encode = (events: object[]): Uint8Array =>
  Buffer.from(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));

async function* repairEvents(
  chunks: AsyncIterable<Uint8Array>,
  repair: EventRepair,
  wrongType: () => HoldfastError | undefined,
): AsyncGenerator<Uint8Array> {
  const decoder = new TextDecoder();
  const arrived: (string | ServerError)[] = [];
  const parser = createParser({
    onEvent: ({ event, data }) => data && arrived.push(event === "error" ? new ServerError(data) : data),
    // Older builds of llama.cpp send a line `error: …`, and then `[DONE]` as if all were well.
    onError: ({ field, value = "" }) => field === "error" && arrived.push(new ServerError(value)),
  });
  /** All that has come, until it turns out to be events. */
  let plain: string | undefined = "";
  let isWhole = false;
  let events = 0;

  function repaired(): object[] {
    return arrived.splice(0).flatMap((data) => {
      if (data instanceof ServerError) throw data;
      plain = undefined;
      isWhole ||= data.startsWith("[DONE]");
      const event: unknown = isWhole ? undefined : JSON.parse(data);
      if (!isJsonObject(event)) return [];
      if (event.error || event.type === "error" || event.object === "error") throw new ServerError(data);
      events++;
      return repair.event(event);
    });
  }

  for await (const chunk of chunks) {
    const text = decoder.decode(chunk, { stream: true });
    if (plain !== undefined) plain += text;
    parser.feed(text);
    const ready = repaired();
    if (ready.length > 0) yield encode(ready);
    if (isWhole) break;
  }
  // The last event may lack its blank line, and a server may ignore the wish for a stream.
  if (!isWhole) parser.feed("\n\n");
  const isDocument = plain !== undefined && isJsonObject(jsonIn(plain));
  if (isDocument) arrived.push(plain, "[DONE]");
  const last = repaired();
  const fault = (events === 0 || (isDocument && last.length === 0)) && wrongType();
  if (fault) throw fault;
  yield encode([...last, ...repair.end(isWhole)]);
}
