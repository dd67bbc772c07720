import { type ErrorCode, errorMessage, HoldfastError, systemErrorCode } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";

export interface ClientOptions {
  /** The control plane, such as `http://127.0.0.1:7234`. */
  url: string;
  token: string;
  /** How long an answer may take to begin, and how long a 429 is waited out. Default 120000. */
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

type Answer = { response: Response } | { error: HoldfastError; retryAfterMs: number };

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

  /** Resolves once a successful answer begins. A request that was refused for its rate did nothing, so is sent again. */
  async function open(method: string, path: string, request: RequestOptions = {}): Promise<Response> {
    for (const giveUpAt = Date.now() + usualTimeoutMs; ; ) {
      const answer = await send(method, path, request);
      if ("response" in answer) return answer.response;
      // Clients that were refused together must not come back together.
      const waitMs = answer.retryAfterMs * (1 + Math.random() / 2);
      if (answer.error.code !== "rate_limited" || Date.now() + waitMs > giveUpAt) throw answer.error;
      await sleep(waitMs, request.signal);
    }
  }

  async function send(method: string, path: string, request: RequestOptions): Promise<Answer> {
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
      if (response.ok) return { response };
      const retryAfterMs = 1000 * Math.max(1, Number(response.headers.get("retry-after")) || 1);
      return { error: await readError(response, base), retryAfterMs };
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
  if (response.status !== 429) return notHoldfast(response, base);
  return new HoldfastError("rate_limited", `A proxy at ${base} limits the rate of requests; wait and try again.`);
}

function notHoldfast({ status }: Response, base: string): HoldfastError {
  const message = `Something other than Holdfast answered at ${base} (HTTP ${status}); check the address and any proxy.`;
  return new HoldfastError("unreachable", message);
}

/** Ends early, without an error, when the signal fires. */
export function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const timer = setTimeout(finish, ms);
    signal?.addEventListener("abort", finish);
  });
}
