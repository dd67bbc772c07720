import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../../domain/limits.js";
import { anthropic } from "./anthropic.js";
import {
  checkConversation,
  type Dialect,
  type FullReply,
  listCallIds,
  objectSchema,
  RequestError,
  readProgress,
  type ServerEvent,
} from "./dialect.js";
import { openAiChat } from "./openai-chat.js";
import { openAiResponses } from "./openai-responses.js";
import type { ModelRequest, Script, ScriptedError, ScriptedReply } from "./script.js";

export type * from "./script.js";

export interface ScriptedModelOptions {
  /** The key that requests must carry. Default `scripted-model-key`; `null` accepts any request. */
  apiKey?: string | null;
  /** Default: a free one. */
  port?: number;
  /** Whether `requests` is filled. Switch it off for long runs: each request holds its whole conversation. */
  record?: boolean;
}

export interface ScriptedModel {
  /** `http://127.0.0.1:<port>`. The endpoints are under `/v1`. */
  url: string;
  /** The variables that point Holdfast, or a provider's own client, at this model. Default `anthropic`. */
  environment(provider?: "anthropic" | "openai"): Record<string, string>;
  /** The requests that reached the script, in order. */
  requests: ModelRequest[];
  /** Why each other request was refused, and each failure of the script itself. */
  refusals: string[];
  close(): Promise<void>;
}

const DEFAULT_KEY = "scripted-model-key";
const ROUTES: [ending: string, dialect: Dialect][] = [
  ["/v1/messages", anthropic],
  ["/chat/completions", openAiChat],
  ["/responses", openAiResponses],
];

const DEFAULT_USAGE = { inputTokens: 100, outputTokens: 20, cacheReadTokens: 0, cacheWriteTokens: 0 };
const MAX_PIECE_CHARS = 16_384;

/** Serves a script on loopback as Anthropic Messages, OpenAI Chat Completions and OpenAI Responses. */
export async function startScriptedModel(script: Script, options: ScriptedModelOptions = {}): Promise<ScriptedModel> {
  const { apiKey = DEFAULT_KEY, port = 0, record = true } = options;
  const requests: ModelRequest[] = [];
  const refusals: string[] = [];
  const attempts = new Map<string, number>();

  async function readRequest(incoming: IncomingMessage, dialect: Dialect): Promise<ModelRequest> {
    const text = await readText(incoming);
    const headers = Object.fromEntries(Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]));
    if (apiKey !== null && headers["x-api-key"] !== apiKey && headers.authorization !== `Bearer ${apiKey}`) {
      throw new RequestError("The API key is not valid.", 401);
    }
    if (Buffer.byteLength(text) > LIMITS.models.scriptedRequestBytes)
      throw new RequestError("The request is too large.", 413);
    const body = objectSchema.parse(JSON.parse(text));
    const conversation = dialect.read(body);
    checkConversation(conversation);
    const digest = createHash("sha256").update(text).digest("hex");
    const attempt = attempts.get(digest) ?? 0;
    attempts.set(digest, attempt + 1);
    const progress = readProgress(conversation.messages);
    return { protocol: dialect.protocol, ...conversation, ...progress, attempt, headers, body };
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const [path = ""] = (incoming.url ?? "").split("?");
    if (path.endsWith("/v1/messages/count_tokens")) return sendJson(response, { input_tokens: 100 });
    const dialect = ROUTES.find(([ending]) => path.endsWith(ending))?.[1];
    if (!dialect || incoming.method !== "POST") return sendError(response, anthropic, { status: 404 });
    try {
      const request = await readRequest(incoming, dialect);
      if (record) requests.push(request);
      await sendReply(response, dialect, request, await runScript(script, request));
    } catch (error) {
      // An error in the script is a 400 too: clients would retry a 500, and hide it.
      const refusal =
        error instanceof RequestError ? error : new RequestError(`The scripted model failed: ${String(error)}`);
      refusals.push(refusal.message);
      if (response.headersSent) response.destroy();
      else sendError(response, dialect, { status: refusal.status, message: refusal.message });
    }
  }

  // Idle connections stay open: closing one just as a client reuses it would look like a fault nobody scripted.
  const server = createServer({ keepAliveTimeout: 0, noDelay: true }, serve).listen(port, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const key = apiKey ?? DEFAULT_KEY;

  return {
    url,
    requests,
    refusals,
    environment: (provider = "anthropic"): Record<string, string> =>
      provider === "anthropic"
        ? { HOLDFAST_MODEL: "anthropic:claude-sonnet-5-5", ANTHROPIC_API_KEY: key, ANTHROPIC_BASE_URL: url }
        : { HOLDFAST_MODEL: "openai:gpt-5.5", OPENAI_API_KEY: key, OPENAI_BASE_URL: `${url}/v1` },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

async function runScript(script: Script, request: ModelRequest): Promise<ScriptedReply> {
  const entry = typeof script === "function" ? script : script[request.step];
  if (entry === undefined) {
    throw new RequestError(
      `The script has ${script.length} replies, and this request asks for reply ${request.step + 1}.`,
    );
  }
  const reply = typeof entry === "function" ? await entry(request) : entry;
  return typeof reply === "string" ? { text: reply } : reply;
}

function fillDefaults(reply: ScriptedReply, { messages, step }: ModelRequest): FullReply {
  const text = reply.text ?? "";
  const usedIds = new Set(listCallIds(messages));
  const freeId = (position: number): string => {
    // A summary shortens the conversation, so a step can come round again.
    let id = `call_${step}_${position}`;
    while (usedIds.has(id)) id += "x";
    return id;
  };
  return {
    id: createHash("sha256").update(JSON.stringify(messages)).digest("hex").slice(0, 24),
    text,
    textPieces: reply.paceMs ? (text.match(/\S+\s*|\s+/g) ?? []) : splitText(text),
    calls: (reply.calls ?? []).map(({ id, name, args = {}, rawArgs = JSON.stringify(args) }, position) => ({
      id: id ?? freeId(position),
      name,
      rawArgs,
      pieces: splitText(rawArgs),
    })),
    stop: reply.stop ?? "end",
    usage: { ...DEFAULT_USAGE, ...reply.usage },
  };
}

/** At least two pieces where there can be, so that a client has to join them. */
function splitText(text: string): string[] {
  const size = Math.max(1, Math.min(MAX_PIECE_CHARS, Math.ceil(text.length / 2)));
  return text.match(new RegExp(`.{1,${size}}`, "gsu")) ?? [];
}

function sendJson(response: ServerResponse, body: object, status = 200, headers?: Record<string, string>): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

function sendError(response: ServerResponse, dialect: Dialect, error: ScriptedError): void {
  const message = error.message ?? STATUS_CODES[error.status] ?? "Overloaded";
  sendJson(response, dialect.error({ ...error, message }), error.status, error.headers);
}

async function sendReply(
  response: ServerResponse,
  dialect: Dialect,
  request: ModelRequest,
  reply: ScriptedReply,
): Promise<void> {
  if (reply.error) return sendError(response, dialect, reply.error);
  const { fault, paceMs } = reply;
  const fullReply = fillDefaults(reply, request);
  if (request.stream) {
    const { content, ending } = dialect.toEvents(fullReply, request);
    response.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" });
    for (const event of [...content, ...(fault ? [] : ending), ...(fault === "error" ? [dialect.overloaded] : [])]) {
      if (paceMs) await sleep(paceMs);
      if (response.destroyed) return;
      response.write(encodeEvent(event));
    }
    // Ending the socket, not the response, delivers what was written and leaves the HTTP body unfinished.
    if (fault === "break") response.socket?.end();
    else if (fault !== "hang") response.end();
  } else if (!fault) sendJson(response, dialect.toBody(fullReply, request));
  else if (fault === "error") sendError(response, dialect, { status: 503, message: "Overloaded" });
  else if (fault !== "hang") response.destroy();
}

const encodeEvent = ({ name, data }: ServerEvent): string =>
  `${name ? `event: ${name}\n` : ""}data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;
