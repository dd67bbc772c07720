import { setMaxListeners } from "node:events";
import type { LanguageModelV3FunctionTool } from "@ai-sdk/provider";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import type { Effort } from "../domain/providers.js";
import type { ModelUsage } from "../domain/schemas.js";
import { observed } from "../telemetry/observer.js";
import { type Endpoint, type EndpointOptions, resolveEndpoint } from "./endpoint.js";
import { type Adjustment, classifyError, listAdjustments, RetryableModelError } from "./errors.js";
import { computeCost, findContextWindow, type Prices } from "./prices.js";
import { createPromptBuilder, type Prompt } from "./prompt.js";
import { checkPromptWasRead, estimateTokens } from "./prompt-size.js";
import type { ClientOptions, RawReply } from "./protocols/client.js";
import { loadProtocol } from "./protocols/registry.js";
import { buildMessage, readStream } from "./reply.js";
import { DEFAULT_RETRY_POLICY, type RetryOptions, type RetryPolicy, withRetries } from "./retry.js";
import { abbreviatePrompt, createSdkFetch, type ReusedBuffer } from "./sdk-fetch.js";
import { formatModelId, type ModelSpec } from "./spec.js";
import { createToolFitter, isOptionalTool, type PromptTool } from "./tool-schemas.js";

interface ModelOptions extends EndpointOptions {
  spec: ModelSpec;
  /** The agent's, which outranks the one in `config`. */
  effort?: Effort | undefined;
  prices: Prices;
  hooks: ModelHooks;
  signal: AbortSignal;
  retry?: Partial<RetryPolicy>;
}

interface ModelHooks {
  onText?(text: string): void;
  /** The text so far is void: the next attempt starts it again. */
  onRetry?: RetryOptions["onRetry"];
  onLongWait?: RetryOptions["onLongWait"];
  countEarlierAttempts?(): number | undefined;
  /** For each reply, and for each broken attempt that the provider has counted. */
  onUsage(usage: ModelUsage): void | Promise<void>;
  onNotice?(text: string): void;
}

export interface Model {
  /** The size of its context, where that is known. */
  windowTokens: number | undefined;
  /** Where its requests go now. */
  endpoint(): Endpoint;
  /** One at a time. */
  reply(messages: readonly BaseMessage[], tools?: readonly PromptTool[]): Promise<AIMessage>;
}

interface ModelState extends Pick<ModelOptions, "prices" | "hooks" | "signal"> {
  /** Replaced when the server turns out to need another protocol or a quirk. */
  connection: Awaited<ReturnType<typeof connect>>;
  toolFitter: ReturnType<typeof createToolFitter>;
  bodyBuffer: ReusedBuffer;
  retry: RetryPolicy;
}

/** One request for a reply, across all its attempts. */
interface ReplyRequest {
  messages: readonly BaseMessage[];
  tools: readonly PromptTool[];
  firstConnection: ModelState["connection"];
  /** Set once the provider has refused the reasoning of earlier replies. */
  dropsReasoning: boolean;
}

/** The one way to a model. Every request streams, is retried here, and is reported to the hooks with its cost. */
export async function openModel(options: ModelOptions): Promise<Model> {
  const { spec, config, prices, hooks, signal } = options;
  const id = formatModelId(spec).toLowerCase();
  const settings = Object.entries(config?.models ?? {}).find(([other]) => other.toLowerCase() === id)?.[1];
  // Sub-agents make requests side by side, and each request listens.
  setMaxListeners(0, signal);
  const state: ModelState = {
    prices,
    hooks,
    signal,
    bodyBuffer: {},
    retry: { ...DEFAULT_RETRY_POLICY, ...options.retry },
    toolFitter: createToolFitter((name, reason) => hooks.onNotice?.(`The tool ${name} is left out: ${reason}.`)),
    connection: await connect({
      endpoint: resolveEndpoint(spec, options),
      effort: options.effort ?? settings?.effort,
      maxOutputTokens: settings?.max_output_tokens,
      quirks: new Set(),
    }),
  };
  return {
    windowTokens: settings?.context_window ?? findContextWindow(prices, spec),
    endpoint: () => state.connection.endpoint,
    reply(messages, tools = []) {
      const { endpoint } = state.connection;
      const request = { messages, tools, firstConnection: state.connection, dropsReasoning: false };
      const { onRetry, onLongWait } = hooks;
      const earlierAttempts = hooks.countEarlierAttempts?.();
      const retrying = { policy: state.retry, endpoint, signal, onRetry, onLongWait, earlierAttempts };
      return observed(
        { kind: "model_request", provider: spec.provider, model: spec.name, baseUrl: endpoint.baseUrl },
        () => withRetries(() => requestReply(state, request), retrying),
      );
    },
  };
}

async function connect(options: ClientOptions) {
  const { endpoint, quirks } = options;
  const client = (await loadProtocol(endpoint.protocol)).createClient(options);
  const modelKey = `${endpoint.protocol}:${endpoint.spec.name}`;
  return { ...options, client, modelKey, buildPrompt: createPromptBuilder({ client, modelKey, quirks }) };
}

/** One attempt. Where the server's refusal says what it needs, the request is changed and sent again at once. */
async function requestReply(state: ModelState, request: ReplyRequest): Promise<AIMessage> {
  const { connection, hooks, signal } = state;
  const { endpoint, client, modelKey } = connection;
  const { messages, dropsReasoning } = request;
  signal.throwIfAborted();
  const tools = state.toolFitter.fit(request.tools, endpoint);
  const toolNames = tools.map(({ name }) => name);
  // A request without tools is a summary, which nothing will follow.
  const prompt = connection.buildPrompt(messages, { withReasoning: !dropsReasoning, cached: tools.length > 0 });
  const reply: RawReply = { parts: [], calls: [] };
  const failure = await streamReply(state, { prompt, tools }, reply);
  const tokens = reply.tokens ?? (failure ? undefined : estimateTokens(prompt, tools, reply));
  if (tokens) await hooks.onUsage({ ...tokens, costUsd: computeCost(state.prices, endpoint.spec, tokens) });

  if (!failure && tokens) {
    // An adjusted request may have lost its reasoning, so its size cannot be compared with the previous step's.
    const history = dropsReasoning || connection !== request.firstConnection ? [] : messages;
    const promptWords = reply.tokens && checkPromptWasRead(endpoint, { prompt, tools, history }, reply.tokens);
    return buildMessage(reply, { messages, toolNames, client, modelKey, tokens, dropsReasoning, promptWords });
  }
  signal.throwIfAborted();
  for (const adjustment of listAdjustments(failure?.error, endpoint, toolNames)) {
    if (await applyAdjustment(state, request, adjustment)) return requestReply(state, request);
  }
  throw classifyError(failure?.error, endpoint);
}

/** Returns whether anything changed. Each adjustment applies once, so the requests that they cause come to an end. */
async function applyAdjustment(state: ModelState, request: ReplyRequest, adjustment: Adjustment): Promise<boolean> {
  const { connection } = state;
  const { endpoint, quirks } = connection;
  if (adjustment.kind === "drop_reasoning" && !request.dropsReasoning) {
    request.dropsReasoning = true;
  } else if (adjustment.kind === "drop_tool" && isOptionalTool(adjustment)) {
    state.toolFitter.leaveOut(adjustment.name, adjustment.reason);
  } else if (adjustment.kind === "quirk" && !quirks.has(adjustment.quirk)) {
    state.connection = await connect({ ...connection, quirks: new Set([...quirks, adjustment.quirk]) });
  } else if (adjustment.kind === "fallback_protocol" && endpoint.fallbackProtocol) {
    const fallback = { ...endpoint, protocol: endpoint.fallbackProtocol, fallbackProtocol: undefined };
    state.connection = await connect({ ...connection, endpoint: fallback });
  } else return false;
  return true;
}

/** Sends one HTTP request and fills in `reply`. Returns its error and does not throw it: a broken reply is billed too. */
async function streamReply(
  { connection: { endpoint, client, quirks }, bodyBuffer, hooks, retry, signal }: ModelState,
  { prompt, tools }: { prompt: Prompt; tools: LanguageModelV3FunctionTool[] },
  reply: RawReply,
): Promise<{ error: unknown } | undefined> {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const stallTimer = setTimeout(abort, retry.stallMs);
  signal.addEventListener("abort", abort);
  // AWS's signature covers the body as the SDK made it.
  const abbreviated = endpoint.aws ? undefined : abbreviatePrompt(prompt, bodyBuffer);
  const fetch = createSdkFetch({
    endpoint,
    signal: controller.signal,
    expandBody: abbreviated?.expandBody,
    normalizer: client.createNormalizer?.(reply),
    onData: () => stallTimer.refresh(),
  });
  let hookFailure: { error: unknown } | undefined;
  function onText(text: string): void {
    try {
      hooks.onText?.(text);
    } catch (error) {
      hookFailure = { error };
      throw error;
    }
  }
  try {
    const { stream } = await client.createModel(fetch).doStream({
      ...client.callOptions,
      prompt: abbreviated?.prompt ?? prompt,
      tools,
      abortSignal: controller.signal,
    });
    // Without `updates`, the notes come mixed with the reasoning, which is not for the transcript.
    const withNotes = client.writesNotes === true && !quirks.has("no_thinking_updates");
    await readStream(stream, reply, { withNotes, onText });
    if (reply.stop && reply.stop !== "broken") return undefined;
    const cause = reply.stopCause ? ` (${reply.stopCause})` : "";
    return { error: new RetryableModelError(`the reply ended before it was complete${cause}`) };
  } catch (error) {
    const hasStalled = controller.signal.aborted;
    abort();
    // The caller's own error is no reason to ask the provider again.
    if (hookFailure) throw hookFailure.error;
    return { error: hasStalled ? new RetryableModelError(`nothing came for ${retry.stallMs / 1000} s`) : error };
  } finally {
    clearTimeout(stallTimer);
    signal.removeEventListener("abort", abort);
  }
}
