// The `fetch` that the AI SDK is given. The SDK reads only what a protocol's maker sends: it fails on other
// events, on a reply that is one JSON document and on `[DONE]` without a reason, and it sets no limit on a reply.

import { randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import type { LanguageModelV3Message } from "@ai-sdk/provider";
import { createParser } from "eventsource-parser";
import { isJsonObject, pruneJson, tryParseJson } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import type { Endpoint } from "./endpoint.js";
import { rejected, replyTooLong, ServerError } from "./errors.js";
import { type HttpResponse, post } from "./http.js";
import type { Prompt } from "./prompt.js";
import type { EventNormalizer } from "./protocols/client.js";

const LINGER_MS = 1000;
/** Past this, other sessions get their turn between chunks, however fast those come. */
const UNPACED_BYTES = 256 * 1024;
const STRAY_LINES = `The model's server sent over ${LIMITS.models.strayLines} lines that are not events; check its address.`;

interface SdkFetchOptions {
  endpoint: Endpoint;
  signal: AbortSignal;
  /** Undefined where the stream is not server-sent events. */
  normalizer: EventNormalizer | undefined;
  /** Completes the body that the SDK made of an abbreviated prompt. */
  expandBody: ((body: string) => Buffer) | undefined;
  /** Called whenever the server sends anything. */
  onData(): void;
}

/** A `fetch` for one request. */
export function createSdkFetch(options: SdkFetchOptions): typeof fetch {
  const { endpoint, signal, normalizer, expandBody, onData } = options;
  return async (url, { headers, body } = {}) => {
    const response = await post(endpoint, `${url}`, {
      headers: { ...Object.fromEntries(new Headers(headers)), "user-agent": "holdfast" },
      body: expandBody?.(`${body}`) ?? `${body}`,
      signal,
    });
    onData();
    const chunks = readChunks(response, options);
    const source = normalizer
      ? normalizeEvents(chunks, normalizer, () => checkContentType(response, endpoint))
      : chunks;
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
}

function checkContentType({ headers }: HttpResponse, { baseUrl, urlSetting = "the network" }: Endpoint): void {
  const [type = "no content type"] = `${headers["content-type"] ?? ""}`.match(/^[^;]+/) ?? [];
  if (/event-stream/i.test(type)) return;
  throw rejected(`${new URL(baseUrl).host} answered with ${type}, not with a model's stream; check ${urlSetting}.`);
}

async function* readChunks({ body }: HttpResponse, { endpoint, onData }: SdkFetchOptions): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  try {
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      onData();
      bytes += chunk.length;
      if (bytes > LIMITS.models.streamBytes) throw replyTooLong(endpoint);
      if (bytes > UNPACED_BYTES) await setImmediate();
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

const encodeEvents = (events: object[]): Uint8Array =>
  Buffer.from(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));

async function* normalizeEvents(
  chunks: AsyncIterable<Uint8Array>,
  normalizer: EventNormalizer,
  onUnreadable: () => void,
): AsyncGenerator<Uint8Array> {
  const decoder = new TextDecoder();
  const arrived: (string | ServerError)[] = [];
  let strayLines = 0;
  const parser = createParser({
    onEvent: ({ event, data }) => data && arrived.push(event === "error" ? new ServerError(data) : data),
    // Older builds of llama.cpp send a line `error: …`, and then `[DONE]` as if all were well.
    onError({ field, value = "" }) {
      if (field === "error") arrived.push(new ServerError(value));
      if (++strayLines > LIMITS.models.strayLines) throw rejected(STRAY_LINES);
    },
  });
  /** All that has come, until it turns out to be events. */
  let plain: string | undefined = "";
  let isWhole = false;
  let events = 0;

  function drain(): object[] {
    return arrived.splice(0).flatMap((data) => {
      if (data instanceof ServerError) throw data;
      plain = undefined;
      isWhole ||= data.startsWith("[DONE]");
      const event: unknown = isWhole ? undefined : pruneJson(JSON.parse(data), LIMITS.executions.jsonDepth);
      if (!isJsonObject(event)) return [];
      if (event.error || event.type === "error" || event.object === "error") throw new ServerError(data);
      events++;
      return normalizer.event(event);
    });
  }

  for await (const chunk of chunks) {
    const text = decoder.decode(chunk, { stream: true });
    if (plain !== undefined) plain += text;
    parser.feed(text);
    const ready = drain();
    if (ready.length > 0) yield encodeEvents(ready);
    if (isWhole) break;
  }
  // The last event may lack its blank line, and a server may ignore the wish for a stream.
  if (!isWhole) parser.feed("\n\n");
  const isDocument = plain !== undefined && isJsonObject(tryParseJson(plain));
  if (isDocument) arrived.push(plain, "[DONE]");
  const last = drain();
  if (events === 0 || (isDocument && last.length === 0)) onUnreadable();
  yield encodeEvents([...last, ...normalizer.end(isWhole)]);
}

const MIN_ABBREVIATED_CHARS = 500;

/** Random, so that no text in a conversation can pass for a placeholder. */
const PLACEHOLDER_PREFIX = randomUUID();
const PLACEHOLDER = new RegExp(`"(${PLACEHOLDER_PREFIX}-\\d+)"`);

type ToolContent = Extract<LanguageModelV3Message, { role: "tool" }>["content"];

const encodedResults = new WeakMap<ToolContent, { placeholder: string; content: ToolContent; json: Buffer }>();
let placeholderCount = 0;

/** Holds the body of one request at a time. A new buffer for each step would double the full garbage collections. */
export interface ReusedBuffer {
  buffer?: Buffer;
}

/**
 * The SDK encodes the whole conversation as JSON at each step, which over 500 steps adds a fifth to the worker's work.
 * So it gets a short placeholder for each long tool result, and `expandBody` puts in the result as encoded before.
 */
export function abbreviatePrompt(
  whole: Prompt,
  reused: ReusedBuffer,
): { prompt: Prompt; expandBody(body: string): Buffer } {
  const results = new Map<string, Buffer>();
  const prompt = whole.map((message) => {
    if (message.role !== "tool") return message;
    let known = encodedResults.get(message.content);
    if (!known) {
      const [part, ...others] = message.content;
      if (
        part?.type !== "tool-result" ||
        part.output.type !== "text" ||
        part.output.value.length < MIN_ABBREVIATED_CHARS
      )
        return message;
      const placeholder = `${PLACEHOLDER_PREFIX}-${placeholderCount++}`;
      const content = [{ ...part, output: { ...part.output, value: placeholder } }, ...others];
      known = { placeholder, content, json: Buffer.from(JSON.stringify(part.output.value)) };
      encodedResults.set(message.content, known);
    }
    results.set(known.placeholder, known.json);
    return { ...message, content: known.content };
  });
  return {
    prompt,
    expandBody(body) {
      const pieces = body.split(PLACEHOLDER);
      if (pieces.length !== 2 * results.size + 1) throw new Error("The SDK did not pass on each tool result.");
      const parts = pieces.map((piece, at) => (at % 2 === 1 && results.get(piece)) || piece);
      const size = parts.reduce((sum, part) => sum + Buffer.byteLength(part), 0);
      const buffer =
        reused.buffer && reused.buffer.length >= size ? reused.buffer : Buffer.alloc(Math.ceil(size * 1.5));
      reused.buffer = buffer;
      let at = 0;
      for (const part of parts) at += typeof part === "string" ? buffer.write(part, at) : part.copy(buffer, at);
      return buffer.subarray(0, size);
    },
  };
}
