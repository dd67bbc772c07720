// The one way out to a model's address: no redirect is followed, and only the run's own proxy is used.
// It is undici's `request` because `fetch` costs more for each step, and refuses ports such as 6000.

import type { IncomingHttpHeaders } from "node:http";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { Agent, type Dispatcher, ProxyAgent, request } from "undici";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Endpoint } from "./endpoint.js";
import { listCauses, ServerError } from "./fault.js";

const MAX_ERROR_CHARS = 65_536;

export interface HttpRequest {
  headers: Record<string, string>;
  body: string | Buffer;
  signal: AbortSignal;
}

export interface HttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

/** By the proxy's address, so that connections are used again. */
const dispatchers = new Map<string | undefined, Dispatcher>();

/** Adds the endpoint's credentials. Throws a `ServerError` unless the server accepts the request. */
export async function post(
  endpoint: Endpoint,
  url: string,
  { headers, body, signal }: HttpRequest,
): Promise<HttpResponse> {
  const { tunnel, google } = endpoint;
  const dispatcher =
    dispatchers.get(tunnel?.url) ??
    (tunnel ? new ProxyAgent(tunnel.url) : new Agent({ connectTimeout: LIMITS.models.connectMs }));
  dispatchers.set(tunnel?.url, dispatcher);
  const target = new URL(url);
  for (const [name, value] of new URLSearchParams(endpoint.search)) target.searchParams.set(name, value);
  const betas = [headers["anthropic-beta"], endpoint.headers["anthropic-beta"]].filter(Boolean).join(",");
  const sent = {
    ...headers,
    // Otherwise a gateway may compress the stream, and hold it back to do so.
    "accept-encoding": "identity",
    ...endpoint.headers,
    ...(betas && { "anthropic-beta": betas }),
    ...(google && (await (await import("./google-auth.js")).googleHeaders(endpoint, signal))),
  };
  // The caller decides how long a silence may be.
  const options = {
    method: "POST",
    headers: sent,
    body,
    signal,
    dispatcher,
    headersTimeout: 0,
    bodyTimeout: 0,
  } as const;
  const answer = await request(target, options).catch((error: unknown) => {
    throw proxyRefusal(error, endpoint) ?? error;
  });
  // An error is met by whoever reads the body, however late.
  answer.body.on("error", () => {});
  const isZipped = /gzip/i.test(`${answer.headers["content-encoding"]}`);
  const response = {
    status: answer.statusCode,
    headers: answer.headers,
    body: isZipped ? pipeline(answer.body, createGunzip(), () => {}) : answer.body,
  };
  if (response.status < 300) return response;
  const decoder = new TextDecoder();
  let text = "";
  for await (const chunk of response.body) {
    text += decoder.decode(chunk, { stream: true });
    if (text.length > MAX_ERROR_CHARS) break;
  }
  throw new ServerError(text, response);
}

function proxyRefusal(error: unknown, { tunnel, baseUrl }: Endpoint): HoldfastError | undefined {
  const status = /^Proxy response \((4\d\d)\)/m.exec(
    listCauses(error)
      .map(({ message }) => message)
      .join("\n"),
  )?.[1];
  if (!tunnel || !status) return undefined;
  return new HoldfastError(
    "model_rejected",
    `The proxy ${new URL(tunnel.url).host} answered ${status} when asked for ${new URL(baseUrl).host}; check ${tunnel.variable}, with its user name and password.`,
  );
}
