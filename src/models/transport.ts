// A request on the wire. The vendors' clients are passed by: they add keys, hosts and headers from the process's
// environment, encode the whole conversation at every step, and triple the cost of a request.
import { request as httpRequest, type IncomingHttpHeaders } from "node:http";
import { request as httpsRequest } from "node:https";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { createParser } from "eventsource-parser";
import { HoldfastError } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import { type Endpoint, PATHS } from "./endpoint.js";
import { ServerError } from "./fault.js";
import { postThrough } from "./tunnel.js";

const CONNECT_TIMEOUT_MS = 10_000;
const MAX_ERROR_CHARS = 65_536;
// More than any model's longest reply, with the framing of each token.
const MAX_STREAM_MIB = 64;
const LINGER_MS = 1000;

export interface Posting {
  headers: Record<string, string>;
  body: string;
  signal: AbortSignal;
}

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

/** Adds the endpoint's key. Follows no redirect, which would take it and the prompt to a host that nobody configured. */
export async function post(endpoint: Endpoint, { headers, body, signal }: Posting, search = ""): Promise<Answer> {
  const url = new URL(`${endpoint.baseUrl.replace(/\/+$/, "")}${PATHS[endpoint.protocol]}${search}`);
  // Without this header a gateway may compress the stream.
  const posting = { headers: { ...headers, "accept-encoding": "identity", ...endpoint.headers }, body, signal };
  return unzipped(await (endpoint.tunnel ? postThrough(endpoint.tunnel, url, posting) : postDirectly(url, posting)));
}

/** Some fronts compress whatever they are asked for. */
function unzipped(answer: Answer): Answer {
  if (!/^(x-)?gzip$/i.test(answer.headers["content-encoding"] ?? "")) return answer;
  return { ...answer, body: pipeline(answer.body, createGunzip(), () => {}) };
}

function postDirectly(url: URL, { headers, body, signal }: Posting): Promise<Answer> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = (url.protocol === "https:" ? httpsRequest : httpRequest)(url, { method: "POST", headers });
    // Not the `signal` option, which would also end the connection while a later request uses it.
    const abort = (): void => void request.destroy(new Error("The request was given up."));
    signal.addEventListener("abort", abort);
    request.on("error", reject).once("close", () => signal.removeEventListener("abort", abort));
    request.once("response", (reply) => {
      // An error is met by whoever reads the body, however late.
      reply.on("error", () => {});
      resolve({ status: reply.statusCode ?? 0, headers: reply.headers, body: reply });
    });
    request.once("socket", (socket) => {
      if (!socket.connecting) return;
      const late = () => Object.assign(new Error("No connection was made."), { code: "CONNECT_TIMEOUT" });
      const timer = setTimeout(() => request.destroy(late()), CONNECT_TIMEOUT_MS);
      const connected = url.protocol === "https:" ? "secureConnect" : "connect";
      socket.once(connected, () => clearTimeout(timer)).once("close", () => clearTimeout(timer));
    });
    request.end(Buffer.from(body));
  });
}

export const isRefused = ({ status }: Answer): boolean => status >= 300;

export async function errorOf({ status, headers, body }: Answer): Promise<ServerError> {
  const decoder = new TextDecoder();
  let text = "";
  for await (const chunk of body) {
    text += decoder.decode(chunk, { stream: true });
    if (text.length > MAX_ERROR_CHARS) break;
  }
  return new ServerError(text, { status, headers });
}

/** The events of a model's stream. `onData` hears of each sign of life. */
export async function* eventsOf(endpoint: Endpoint, posting: Posting, onData: () => void): AsyncGenerator<unknown> {
  const refusal = (what: string) => new HoldfastError("model_rejected", `${new URL(endpoint.baseUrl).host} ${what}.`);
  const answer = await post(endpoint, posting);
  const { headers, body } = answer;
  onData();
  if (isRefused(answer)) throw await errorOf(answer);

  const decoder = new TextDecoder();
  const arrived: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => data && arrived.push(data) });
  let bytes = 0;
  let isDone = false;
  try {
    const wrongType = /^(text\/html|application\/json)\b/i.exec(headers["content-type"] ?? "")?.[0];
    if (wrongType) {
      throw refusal(
        `answered with ${wrongType}, not with a model's stream; check ${endpoint.urlSetting ?? "the network"}`,
      );
    }
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      onData();
      bytes += chunk.length;
      if (bytes > MAX_STREAM_MIB * 2 ** 20) {
        throw refusal(`sent a reply of over ${MAX_STREAM_MIB} MiB; set an output limit on that server`);
      }
      parser.feed(decoder.decode(chunk, { stream: true }));
      for (const data of arrived.splice(0)) {
        isDone = data.startsWith("[DONE]");
        if (isDone) return;
        const event: unknown = JSON.parse(data);
        if (isJsonObject(event) && (event.error || event.type === "error")) throw new ServerError(data);
        yield event;
      }
    }
  } finally {
    // A connection can be used again only if its response is read to the end, and some servers never send that.
    if (isDone) {
      body.resume();
      setTimeout(() => body.destroy(), LINGER_MS).unref();
    } else body.destroy();
  }
}
