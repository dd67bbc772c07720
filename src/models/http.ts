// The one way out to a model's address: no redirect is followed, and only the run's own proxy is used.
// It is undici's `request` because `fetch` costs more for each step, and refuses ports such as 6000.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import type { IncomingHttpHeaders } from "node:http";
import { homedir } from "node:os";
import { join } from "node:path";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { GoogleAuth } from "google-auth-library";
import type { Dispatcher } from "undici";
import { errorMessage, HoldfastError, systemErrorCode } from "../domain/errors.js";
import { isJsonObject, tryParseJson } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { decodeText } from "../os/text.js";
import type { Endpoint } from "./endpoint.js";
import { listCauses, rejected, ServerError } from "./errors.js";

const MAX_ERROR_CHARS = 65_536;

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
  { headers, body, signal }: { headers: Record<string, string>; body: string | Buffer; signal: AbortSignal },
): Promise<HttpResponse> {
  const { Agent, ProxyAgent, request } = await import("undici");
  const { httpProxy, google } = endpoint;
  const dispatcher =
    dispatchers.get(httpProxy?.url) ??
    (httpProxy ? new ProxyAgent(httpProxy.url) : new Agent({ connectTimeout: LIMITS.models.connectMs }));
  dispatchers.set(httpProxy?.url, dispatcher);
  const target = new URL(url);
  for (const [name, value] of new URLSearchParams(endpoint.search)) target.searchParams.set(name, value);
  const betas = [headers["anthropic-beta"], endpoint.headers["anthropic-beta"]].filter(Boolean).join(",");
  const sent = {
    ...headers,
    // Otherwise a gateway may compress the stream, and hold it back to do so.
    "accept-encoding": "identity",
    ...endpoint.headers,
    ...(betas && { "anthropic-beta": betas }),
    ...(google && (await getGoogleHeaders(endpoint, signal))),
  };
  // The caller decides how long a silence may be.
  const options = { headers: sent, body, signal, dispatcher, headersTimeout: 0, bodyTimeout: 0 };
  const result = await request(target, { method: "POST", ...options }).catch((error: unknown) => {
    throw toProxyError(error, endpoint) ?? error;
  });
  // An error is met by whoever reads the body, however late.
  result.body.on("error", () => {});
  const isZipped = /gzip/i.test(`${result.headers["content-encoding"]}`);
  const response = {
    status: result.statusCode,
    headers: result.headers,
    body: isZipped ? pipeline(result.body, createGunzip(), () => {}) : result.body,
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

function toProxyError(error: unknown, { httpProxy, baseUrl }: Endpoint): HoldfastError | undefined {
  const messages = listCauses(error).map(({ message }) => message);
  const status = /^Proxy response \((4\d\d)\)/m.exec(messages.join("\n"))?.[1];
  if (!httpProxy || !status) return undefined;
  return rejected(
    `The proxy ${new URL(httpProxy.url).host} answered ${status} when asked for ${new URL(baseUrl).host}; check ${httpProxy.variable}, with its user name and password.`,
  );
}

const GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform";
const GOOGLE_ADVICE =
  "set GOOGLE_APPLICATION_CREDENTIALS to a key file's full path, or run `gcloud auth application-default login`";

/** Each keeps its token until that expires. */
const googleLogins = new WeakMap<object, GoogleAuth>();

/** Signs in from a credentials file. The library's own search is not used: it ends at a metadata server. */
async function getGoogleHeaders({ google = { credentialsFile: undefined }, httpProxy }: Endpoint, signal: AbortSignal) {
  let login = googleLogins.get(google);
  if (!login) {
    const path = google.credentialsFile ?? join(homedir(), ".config/gcloud/application_default_credentials.json");
    const credentials = tryParseJson(await readFile(path).then(decodeText, () => ""));
    if (!isJsonObject(credentials))
      throw new HoldfastError("missing_key", `${path} holds no credentials; ${GOOGLE_ADVICE}.`);
    const { GoogleAuth } = await import("google-auth-library");
    const clientOptions = { transporterOptions: { proxy: httpProxy?.url } };
    login = new GoogleAuth({ credentials, scopes: GOOGLE_SCOPE, clientOptions });
    // A service account then signs its own token, and calls no other host.
    login.useJWTAccessWithScope = true;
    googleLogins.set(google, login);
  }
  const headers = await Promise.race([login.getRequestHeaders(), once(signal, "abort")]).catch((error: unknown) => {
    if (/^E[A-Z_]+$/.test(systemErrorCode(error) ?? "")) throw error;
    throw new HoldfastError(
      "model_auth",
      `Google's credentials were refused (${errorMessage(error)}); ${GOOGLE_ADVICE}.`,
    );
  });
  signal.throwIfAborted();
  return Object.fromEntries(headers);
}
