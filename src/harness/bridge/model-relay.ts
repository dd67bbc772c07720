// Stands between an engine and its provider. Here each step is counted before it is taken, the tools on offer are
// checked before a model sees them, and the key is added, so that the engine never holds it.
import { once } from "node:events";
import type { IncomingHttpHeaders } from "node:http";
import { createParser } from "eventsource-parser";
import { z } from "zod";
import { HoldfastError } from "../../domain/errors.js";
import { tryParseJson } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { type Endpoint, hideSecrets } from "../../models/endpoint.js";
import { classifyError, replyTooLong, ServerError } from "../../models/errors.js";
import { type HttpResponse, post } from "../../models/http.js";
import { computeCost, type Prices, type TokenCounts } from "../../models/prices.js";
import { DEFAULT_RETRY_POLICY } from "../../models/retry.js";
import { RetryableEngineError } from "../external/errors.js";
import type { Exchange } from "../external/exchange.js";
import type { Turn } from "../port.js";
import { type Bridge, errorResponse } from "./server.js";

/** The path at which an engine posts, by protocol. */
const PATHS = { messages: "/v1/messages", chat: "/chat/completions", responses: "/responses" };
export type RelayProtocol = keyof typeof PATHS;

const REQUEST_HEADERS = /^(accept|content-type|user-agent|anthropic-(version|beta))$/;
const REPLY_HEADERS = /^(content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id)$/;

const MAX_PLAIN_REPLY_CHARS = 4 * 2 ** 20;

const name = z.string().optional();
const requestSchema = z.object({
  model: z.string(),
  tools: z.array(z.object({ name, type: name, function: z.object({ name }).optional() })).nullish(),
});

export type RelayedRequest = { tools: string[]; body: string };

interface RelayOptions {
  turn: Turn;
  exchange: Exchange;
  endpoint: Endpoint;
  prices: Prices;
  /** Returns the reason why this request must not reach a model, if there is one. */
  inspect(request: RelayedRequest): HoldfastError | undefined;
}

function toResponseInit({ status, headers }: { status: number; headers: IncomingHttpHeaders }): ResponseInit {
  const passed = Object.entries(headers).filter(([header]) => REPLY_HEADERS.test(header));
  return { status, headers: passed.map(([header, value]): [string, string] => [header, `${value}`]) };
}

/** Undefined past the limit. */
async function readBody({ body }: Request): Promise<string | undefined> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body ?? []) {
    bytes += chunk.length;
    if (bytes > LIMITS.externalEngines.relayRequestBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

export async function relayModel(bridge: Bridge, { turn, exchange, endpoint, prices, inspect }: RelayOptions) {
  let lastError: HoldfastError | undefined;
  let failedRequests = 0;
  const open = new Set<AbortController>();
  let recording: Promise<void> = Promise.resolve();

  function recordFailure(error: unknown): void {
    const judged = classifyError(error, endpoint);
    if (judged instanceof HoldfastError) {
      lastError = judged;
      // The engine may get past other refusals, by shortening the conversation or dropping an option.
      if (judged.code === "model_auth") exchange.fail(judged);
      return;
    }
    const { reason, retryAfterMs } = judged;
    lastError = new RetryableEngineError("model_unavailable", `The model did not answer: ${reason}.`, retryAfterMs);
    // The engine would sit out a long wait in this turn's slot, or give up.
    const isLong = (retryAfterMs ?? 0) > DEFAULT_RETRY_POLICY.longestWaitMs;
    if (isLong || ++failedRequests >= LIMITS.externalEngines.failedRequests) exchange.fail(lastError);
    else turn.emit({ type: "model.retrying", reason, wait_ms: retryAfterMs ?? 0 });
  }

  function meterStream(reply: HttpResponse, model: string, isStep: boolean, hangUp: AbortController) {
    const { signal } = hangUp;
    const usage = createUsageReader(/event-stream/.test(reply.headers["content-type"] ?? ""));
    const chunks: AsyncIterator<Uint8Array, undefined> = reply.body[Symbol.asyncIterator]();
    let isRecorded = false;
    let bytes = 0;
    // Also when the reply is cut off: its prompt has been paid for.
    const record = (): Promise<void> => {
      const tokens = isRecorded ? undefined : usage.total();
      isRecorded = true;
      if (!tokens) return recording;
      const costUsd = computeCost(prices, { ...endpoint.spec, name: model }, tokens);
      recording = recording.then(() => turn.recordUsage({ ...tokens, costUsd })).catch(exchange.fail);
      return recording;
    };
    signal.addEventListener("abort", record);
    return new ReadableStream<Uint8Array>({
      async pull(controller) {
        try {
          const chunk = await chunks.next();
          exchange.touch();
          if (chunk.value) {
            bytes += chunk.value.length;
            if (bytes > LIMITS.models.streamBytes) {
              exchange.fail(replyTooLong(endpoint));
              return hangUp.abort();
            }
            usage.read(chunk.value);
            return controller.enqueue(chunk.value);
          }
          await record();
          controller.close();
          open.delete(hangUp);
        } catch (error) {
          if (isStep && !signal.aborted) recordFailure(error);
          await record();
          controller.error(error);
        }
      },
    });
  }

  async function forward(request: Request, path: string, hangUp: AbortController): Promise<Response> {
    if (request.method !== "POST" || path !== PATHS[endpoint.protocol as RelayProtocol])
      return errorResponse(404, "No such path.");
    const body = await readBody(request);
    if (body === undefined) return errorResponse(413, "The request is too large.");
    const { data } = requestSchema.safeParse(tryParseJson(body));
    if (!data) return errorResponse(400, "The body is not a model request.");
    const tools = (data.tools ?? []).map((tool) => tool.name ?? tool.function?.name ?? tool.type ?? "");
    const objection = inspect({ tools, body });
    if (objection) exchange.fail(objection);
    // A request without tools is the engine's housekeeping, such as a title or a summary.
    const isStep = tools.length > 0;
    const { signal } = hangUp;
    await recording;
    if (exchange.signal.aborted || (isStep && !(await exchange.mayStep()))) {
      // An error would go into the conversation. The engine is about to be cancelled, and drops the request itself.
      if (!signal.aborted) await once(signal, "abort");
      return errorResponse(400, "The turn is over.");
    }

    const headers = Object.fromEntries([...request.headers].filter(([header]) => REQUEST_HEADERS.test(header)));
    try {
      const url = `${endpoint.baseUrl}${path.replace("/v1", "")}${new URL(request.url).search}`;
      const reply = await post(endpoint, url, { headers, body, signal });
      if (isStep) [lastError, failedRequests] = [undefined, 0];
      return new Response(meterStream(reply, data.model, isStep, hangUp), toResponseInit(reply));
    } catch (error) {
      if (isStep && !signal.aborted) recordFailure(error);
      // A server may quote the key that it refuses.
      if (error instanceof ServerError && error.response) {
        return new Response(hideSecrets(endpoint, error.message), toResponseInit(error.response));
      }
      return errorResponse(502, "The provider cannot be reached.");
    }
  }

  const route = await bridge.open((request, path) => {
    const hangUp = new AbortController();
    open.add(hangUp);
    request.signal.addEventListener("abort", () => hangUp.abort());
    return forward(request, path, hangUp);
  });
  return {
    ...route,
    /** Why the latest step failed. Engines report such a failure poorly, or not at all. */
    lastError: () => lastError,
    /** Resolves when all usage is recorded. */
    close(): Promise<void> {
      route.close();
      for (const hangUp of open) hangUp.abort();
      return recording;
    },
  };
}

const count = z.number().nonnegative().nullish();
const details = z.object({ cached_tokens: count, cache_write_tokens: count }).nullish();
const usageSchema = z.object({
  input_tokens: count,
  prompt_tokens: count,
  output_tokens: count,
  completion_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  input_tokens_details: details,
  prompt_tokens_details: details,
});
const holder = z.object({ usage: usageSchema.nullish() });
const eventSchema = holder.extend({ message: holder.nullish(), response: holder.nullish() });

/** Reads token counts from a provider's reply as it passes, in any of the three protocols. */
export function createUsageReader(isStream: boolean) {
  const decoder = new TextDecoder();
  let seen: TokenCounts | undefined;
  let reportedInput = 0;
  let plain = "";

  // Later reports are running totals, and may leave out what has not changed.
  function readEvent(json: string): void {
    const event = json.includes('"usage"') ? eventSchema.safeParse(tryParseJson(json)).data : undefined;
    const usage = event?.usage ?? event?.message?.usage ?? event?.response?.usage;
    if (!usage) return;
    const within = usage.input_tokens_details ?? usage.prompt_tokens_details;
    const cacheReadTokens = usage.cache_read_input_tokens || within?.cached_tokens || seen?.cacheReadTokens || 0;
    const cacheWriteTokens =
      usage.cache_creation_input_tokens || within?.cache_write_tokens || seen?.cacheWriteTokens || 0;
    const outputTokens = usage.output_tokens || usage.completion_tokens || seen?.outputTokens || 0;
    reportedInput = usage.input_tokens || usage.prompt_tokens || reportedInput;
    // Anthropic counts cached tokens beside the input, and OpenAI within it.
    const inputTokens = reportedInput + (within ? 0 : cacheReadTokens + cacheWriteTokens);
    seen = { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens };
  }
  const events = createParser({ onEvent: ({ data }) => readEvent(data) });

  return {
    read(chunk: Uint8Array): void {
      const text = decoder.decode(chunk, { stream: true });
      if (isStream) events.feed(text);
      else if (plain.length < MAX_PLAIN_REPLY_CHARS) plain += text;
    },
    /** Undefined if the reply reported none. */
    total(): TokenCounts | undefined {
      readEvent(plain);
      return seen;
    },
  };
}
