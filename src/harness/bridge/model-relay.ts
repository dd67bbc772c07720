// Stands between an engine and its provider. Here each step is counted before it is taken, the tools on offer are
// checked before a model sees them, and the key is added, so that the engine never holds it.
import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { type Endpoint, hideSecrets } from "../../models/endpoint.js";
import { jsonIn, judgeFault, ServerError } from "../../models/fault.js";
import { type HttpResponse, post } from "../../models/http.js";
import { computeCost as costOf, type Prices } from "../../models/prices.js";
import { RetryableError } from "../outside/engine.js";
import type { Exchange } from "../outside/exchange.js";
import type { Turn } from "../port.js";
import { type Bridge, type Door, refusal } from "./listener.js";
import { createUsageReader } from "./model-usage.js";

/** The path at which an engine posts, by protocol. */
const PATHS = { messages: "/v1/messages", chat: "/chat/completions", responses: "/responses" };
export type RelayProtocol = keyof typeof PATHS;

const REQUEST_HEADERS = /^(accept|content-type|user-agent|anthropic-(version|beta))$/;
const REPLY_HEADERS = /^(content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id)$/;

const name = z.string().optional();
const requestSchema = z.object({
  model: z.string(),
  tools: z.array(z.object({ name, type: name, function: z.object({ name }).optional() })).nullish(),
});

interface RelayParts {
  turn: Turn;
  exchange: Exchange;
  endpoint: Endpoint;
  prices: Prices;
  /** Returns the reason why this request must not reach a model, if there is one. */
  inspect(request: { tools: string[]; body: string }): HoldfastError | undefined;
}

export interface Relay extends Door {
  /** Why the latest step failed. Engines report such a failure poorly, or not at all. */
  fault(): HoldfastError | undefined;
  /** Resolves when all usage so far is recorded. */
  recorded(): Promise<void>;
}

function passedOn({ status, headers }: { status: number; headers: IncomingHttpHeaders }): ResponseInit {
  const passed = Object.entries(headers).filter(([header]) => REPLY_HEADERS.test(header));
  return { status, headers: passed.map(([header, value]): [string, string] => [header, `${value}`]) };
}

export async function relayModel(bridge: Bridge, parts: RelayParts): Promise<Relay> {
  const { turn, exchange, endpoint, prices } = parts;
  let fault: HoldfastError | undefined;
  let setbacks = 0;
  const open = new Set<AbortController>();
  let recording: Promise<void> = Promise.resolve();

  function noteFault(error: unknown): void {
    const judged = judgeFault(error, endpoint);
    if (judged instanceof HoldfastError) {
      fault = judged;
      // The engine may get past other refusals, by shortening the conversation or dropping an option.
      if (judged.code === "model_auth") exchange.fail(judged);
      return;
    }
    fault = new RetryableError("model_unavailable", `The model did not answer: ${judged.reason}.`, judged.retryAfterMs);
    if (++setbacks >= LIMITS.outsideEngines.failedRequests) exchange.fail(fault);
    else turn.emit({ type: "model.retrying", reason: judged.reason, wait_ms: judged.retryAfterMs ?? 0 });
  }

  function metered(
    reply: HttpResponse,
    model: string,
    isStep: boolean,
    hangUp: AbortController,
  ): ReadableStream<Uint8Array> {
    const { signal } = hangUp;
    const usage = createUsageReader(/event-stream/.test(reply.headers["content-type"] ?? ""));
    const chunks: AsyncIterator<Uint8Array, undefined> = reply.body[Symbol.asyncIterator]();
    let isRecorded = false;
    // Also when the reply is cut off: its prompt has been paid for.
    const record = (): Promise<void> => {
      const tokens = isRecorded ? undefined : usage.total();
      isRecorded = true;
      if (!tokens) return recording;
      const costUsd = costOf(prices, { ...endpoint.spec, name: model }, tokens);
      recording = recording.then(() => turn.recordUsage({ ...tokens, costUsd })).catch(exchange.fail);
      return recording;
    };
    signal.addEventListener("abort", record);
    return new ReadableStream({
      async pull(controller) {
        try {
          const chunk = await chunks.next();
          exchange.touch();
          if (chunk.value) {
            usage.read(chunk.value);
            return controller.enqueue(chunk.value);
          }
          await record();
          controller.close();
          open.delete(hangUp);
        } catch (error) {
          if (isStep && !signal.aborted) noteFault(error);
          await record();
          controller.error(error);
        }
      },
    });
  }

  async function forward(request: Request, path: string, hangUp: AbortController): Promise<Response> {
    if (request.method !== "POST" || path !== PATHS[endpoint.protocol as RelayProtocol])
      return refusal(404, "No such path.");
    const body = await request.text();
    const { data } = requestSchema.safeParse(jsonIn(body));
    if (!data) return refusal(400, "The body is not a model request.");
    const tools = (data.tools ?? []).map((tool) => tool.name ?? tool.function?.name ?? tool.type ?? "");
    const objection = parts.inspect({ tools, body });
    if (objection) exchange.fail(objection);
    // A request without tools is the engine's housekeeping, such as a title or a summary.
    const isStep = tools.length > 0;
    const { signal } = hangUp;
    await recording;
    if (exchange.signal.aborted || (isStep && !(await exchange.mayStep()))) {
      // An error would go into the conversation. The engine is about to be cancelled, and drops the request itself.
      if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
      return refusal(400, "The turn is over.");
    }

    const headers = Object.fromEntries([...request.headers].filter(([header]) => REQUEST_HEADERS.test(header)));
    try {
      const url = `${endpoint.baseUrl}${path.replace("/v1", "")}${new URL(request.url).search}`;
      const reply = await post(endpoint, url, { headers, body, signal });
      if (isStep) [fault, setbacks] = [undefined, 0];
      return new Response(metered(reply, data.model, isStep, hangUp), passedOn(reply));
    } catch (error) {
      if (isStep && !signal.aborted) noteFault(error);
      // A server may quote the key that it refuses.
      if (error instanceof ServerError && error.response) {
        return new Response(hideSecrets(endpoint, error.message), passedOn(error.response));
      }
      return refusal(502, "The provider cannot be reached.");
    }
  }

  const door = await bridge.open((request, path) => {
    const hangUp = new AbortController();
    open.add(hangUp);
    request.signal.addEventListener("abort", () => hangUp.abort());
    return forward(request, path, hangUp);
  });
  return {
    ...door,
    fault: () => fault,
    recorded: () => recording,
    close() {
      door.close();
      for (const hangUp of open) hangUp.abort();
    },
  };
}
