import { type ErrorCode, errorMessage, HoldfastError, systemErrorCode } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";

export interface ClientOptions {
  /** The control plane, such as `http://127.0.0.1:7234`. */
  url: string;
  token: string;
  /** How long an answer may take to begin. Default 120000. */
  timeoutMs?: number;
  fetch?: typeof fetch;
}

interface RequestOptions {
  query?: object;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** For a request that is slow by nature. */
  timeoutMs?: number;
}

export type Transport = ReturnType<typeof createTransport>;

export function createTransport(options: ClientOptions) {
  const { token, timeoutMs: usualTimeoutMs = LIMITS.api.clientAnswerMs } = options;
  const base = parseBaseUrl(options.url);
  if (!/^[\x21-\x7e]+$/.test(token)) {
    throw new HoldfastError(
      "unauthorized",
      "The token is empty or holds a character that no token has; copy it again.",
    );
  }

  const unreachable = (cause: unknown): HoldfastError => {
    const reason = (cause instanceof Error && systemErrorCode(cause.cause)) || errorMessage(cause);
    const message = `Holdfast does not answer at ${base} (${reason}); check the address and that it is running.`;
    return new HoldfastError("unreachable", message, { cause });
  };

  /** Resolves once a successful answer begins. */
  async function open(method: string, path: string, request: RequestOptions = {}): Promise<Response> {
    const { query = {}, body, headers, signal, timeoutMs = usualTimeoutMs } = request;
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(new Error(`no answer in ${timeoutMs} ms`)), timeoutMs);
    try {
      const response = await (options.fetch ?? fetch)(base + path + toQueryString(query), {
        method,
        headers: {
          authorization: `Bearer ${token}`,
          ...(body === undefined ? {} : { "content-type": "application/json" }),
          ...headers,
        },
        body: body === undefined ? undefined : JSON.stringify(body),
        signal: signal ? AbortSignal.any([signal, deadline.signal]) : deadline.signal,
      }).catch((cause: unknown) => {
        throw signal?.aborted ? signal.reason : unreachable(cause);
      });
      if (!response.ok) throw await readError(response, base);
      return response;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Yields a body's text as it arrives. */
  async function* read(response: Response): AsyncGenerator<string> {
    const reader = response.body?.getReader();
    if (!reader) return;
    const decoder = new TextDecoder();
    try {
      for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
        yield decoder.decode(chunk.value, { stream: true });
      }
    } catch (cause) {
      throw unreachable(cause);
    } finally {
      reader.cancel().catch(() => {});
    }
  }

  async function json<Reply>(method: string, path: string, request?: RequestOptions): Promise<Reply> {
    const response = await open(method, path, request);
    let text = "";
    for await (const chunk of read(response)) text += chunk;
    try {
      return JSON.parse(text);
    } catch {
      throw notHoldfast(response, base);
    }
  }

  async function bytes(path: string): Promise<Uint8Array> {
    const response = await open("GET", path);
    const content = await response.arrayBuffer().catch((cause: unknown) => {
      throw unreachable(cause);
    });
    return new Uint8Array(content);
  }

  return { open, json, bytes, read };
}

function toQueryString(query: object): string {
  const search = new URLSearchParams();
  for (const [key, value] of Object.entries(query))
    for (const each of [value ?? []].flat()) search.append(key, String(each));
  return String(search) && `?${search}`;
}

function parseBaseUrl(url: string): string {
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return url.replace(/\/+$/, "");
  throw new HoldfastError("invalid_config", `"${url}" is not an address; write one like http://127.0.0.1:7234.`);
}

async function readError(response: Response, base: string): Promise<HoldfastError> {
  const problem: unknown = await response.json().catch(() => undefined);
  if (isJsonObject(problem) && typeof problem.code === "string" && typeof problem.detail === "string") {
    return new HoldfastError(problem.code as ErrorCode, problem.detail);
  }
  return notHoldfast(response, base);
}

function notHoldfast({ status }: Response, base: string): HoldfastError {
  const message = `Something other than Holdfast answered at ${base} (HTTP ${status}); check the address and any proxy.`;
  return new HoldfastError("unreachable", message);
}
