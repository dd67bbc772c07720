import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { LIMITS } from "../../domain/limits.js";
import { replyTo } from "./answer.js";
import { anthropic } from "./anthropic.js";
import { checkConversation, progressOf } from "./conversation.js";
import { type Dialect, objectSchema, Refusal } from "./dialect.js";
import { openAiChat } from "./openai-chat.js";
import { openAiResponses } from "./openai-responses.js";
import { sendError, sendJson, sendReply } from "./respond.js";
import type { ModelRequest, Script } from "./script.js";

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

/** Serves a script on loopback as Anthropic Messages, OpenAI Chat Completions and OpenAI Responses. */
export async function startScriptedModel(script: Script, options: ScriptedModelOptions = {}): Promise<ScriptedModel> {
  const { apiKey = DEFAULT_KEY, port = 0, record = true } = options;
  const requests: ModelRequest[] = [];
  const refusals: string[] = [];
  const attempts = new Map<string, number>();

  async function read(incoming: IncomingMessage, dialect: Dialect): Promise<ModelRequest> {
    const text = await readText(incoming);
    const headers = Object.fromEntries(Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]));
    if (apiKey !== null && headers["x-api-key"] !== apiKey && headers.authorization !== `Bearer ${apiKey}`) {
      throw new Refusal("The API key is not valid.", 401);
    }
    if (Buffer.byteLength(text) > LIMITS.models.scriptedRequestBytes)
      throw new Refusal("The request is too large.", 413);
    const body = objectSchema.parse(JSON.parse(text));
    const conversation = dialect.read(body);
    checkConversation(conversation);
    const digest = createHash("sha256").update(text).digest("hex");
    const attempt = attempts.get(digest) ?? 0;
    attempts.set(digest, attempt + 1);
    return {
      protocol: dialect.protocol,
      ...conversation,
      ...progressOf(conversation.messages),
      attempt,
      headers,
      body,
    };
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const [path = ""] = (incoming.url ?? "").split("?");
    if (path.endsWith("/v1/messages/count_tokens")) return sendJson(response, { input_tokens: 100 });
    const dialect = ROUTES.find(([ending]) => path.endsWith(ending))?.[1];
    if (!dialect || incoming.method !== "POST") return sendError(response, anthropic, { status: 404 });
    try {
      const request = await read(incoming, dialect);
      if (record) requests.push(request);
      await sendReply(response, dialect, request, await replyTo(script, request));
    } catch (error) {
      // A fault in the script is a 400 too: clients would retry a 500, and hide it.
      const refusal = error instanceof Refusal ? error : new Refusal(`The scripted model failed: ${String(error)}`);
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
