// Asks for one reply: retries what may pass, and changes the request where the server says what it needs. The
// library's own retries report no wait, and end once a stream has begun.
import { setTimeout as sleep } from "node:timers/promises";
import type { LanguageModelV3FunctionTool } from "@ai-sdk/provider";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { HoldfastError } from "../domain/errors.js";
import type { ModelUsage } from "../domain/usage.js";
import { observed } from "../telemetry/observer.js";
import { type ClientSetup, loadClient } from "./clients/client.js";
import { abbreviate, type BodySpace } from "./encode-once.js";
import type { Endpoint } from "./endpoint.js";
import { type Adjustment, judgeFault, listAdjustments, type RetryableFault, TruncatedPrompt } from "./fault.js";
import { readReplyMetadata } from "./marks.js";
import { computeCost, type Prices, type TokenCounts } from "./prices.js";
import { createPromptBuilder, type Prompt } from "./prompt.js";
import { CHARS_PER_TOKEN, type EarlierRequest, measurePrompt, wasTruncated } from "./prompt-size.js";
import { buildMessage, type RawReply, readStream, replyText } from "./reply.js";
import { type RetryPolicy, waitAfter } from "./retry.js";
import { formatModelId } from "./spec.js";
import { attempts } from "./stream.js";
import { type createToolFitter, isOptional, type PromptTool } from "./tool-schemas.js";

export interface ModelHooks {
  onText?(text: string): void;
  /** The text heard so far is void: the next attempt starts it again. */
  onRetry?(retry: { reason: string; waitMs: number }): void;
  /** For each reply, and for each broken attempt that the provider has counted. */
  onUsage(usage: ModelUsage): void | Promise<void>;
  onNotice?(text: string): void;
}

export async function connect(setup: ClientSetup) {
  const { protocol, spec } = setup.endpoint;
  const client = (await loadClient(protocol)).createClient(setup);
  const reader = `${protocol}:${spec.name}`;
  const buildPrompt = createPromptBuilder({ protocol, reader, quirks: setup.quirks, cacheMark: client.cacheMark });
  return { ...setup, client, reader, buildPrompt };
}

export interface ModelLink {
  /** Replaced when the server turns out to need something else. */
  connection: Awaited<ReturnType<typeof connect>>;
  tools: ReturnType<typeof createToolFitter>;
  space: BodySpace;
  prices: Prices;
  hooks: ModelHooks;
  retry: RetryPolicy;
  signal: AbortSignal;
}

/** Asks until a whole reply has come, the failure is one that will not pass, or the retries run out. */
export function requestReply(
  link: ModelLink,
  messages: readonly BaseMessage[],
  tools: readonly PromptTool[],
): Promise<AIMessage> {
  const { spec, baseUrl } = link.connection.endpoint;
  return observed({ kind: "model_request", provider: spec.provider, model: spec.name, baseUrl }, () =>
    requestWithRetries(link, messages, tools),
  );
}

async function requestWithRetries(
  link: ModelLink,
  messages: readonly BaseMessage[],
  wanted: readonly PromptTool[],
): Promise<AIMessage> {
  const { hooks, retry, signal } = link;
  const spent = { attempts: 0, waitedMs: 0 };
  const first = link.connection;
  let afresh = false;

  async function adjust(adjustment: Adjustment): Promise<boolean> {
    const { connection } = link;
    const { endpoint, quirks } = connection;
    if (adjustment.kind === "drop_reasoning" && !afresh) afresh = true;
    else if (adjustment.kind === "drop_tool" && isOptional(adjustment)) {
      link.tools.leaveOut(adjustment.name, adjustment.reason);
    } else if (adjustment.kind === "quirk" && !quirks.has(adjustment.quirk)) {
      link.connection = await connect({ ...connection, quirks: new Set([...quirks, adjustment.quirk]) });
    } else if (adjustment.kind === "other_protocol" && endpoint.otherProtocol) {
      const other = { ...endpoint, protocol: endpoint.otherProtocol, otherProtocol: undefined };
      link.connection = await connect({ ...connection, endpoint: other });
    } else return false;
    return true;
  }

  asking: for (;;) {
    signal.throwIfAborted();
    const { endpoint, client, reader, buildPrompt } = link.connection;
    const tools = link.tools.fit(wanted, endpoint);
    const offered = tools.map(({ name }) => name);
    // A request without tools is a summary, which nothing will follow.
    const prompt = buildPrompt(messages, { withReasoning: !afresh, cached: tools.length > 0 });
    const reply: RawReply = { parts: [], calls: [] };
    const failure = await attempt(link, { prompt, tools }, reply);
    const tokens = reply.tokens ?? (failure ? undefined : guessTokens(prompt, tools, reply));
    if (tokens) await hooks.onUsage({ ...tokens, costUsd: computeCost(link.prices, endpoint.spec, tokens) });
    if (!failure && tokens) {
      // The makers of these models refuse a prompt that is too long.
      const size =
        reply.tokens && !/claude-|gemini-/.test(endpoint.spec.name) ? measurePrompt(prompt, tools) : undefined;
      // An adjusted request may have lost its reasoning. OpenRouter changes servers, and each counts in its own way.
      const isComparable = !afresh && link.connection === first && endpoint.spec.provider !== "openrouter";
      const earlier = size && isComparable ? findEarlierRequest(messages) : undefined;
      if (size && wasTruncated({ prompt, size, earlier }, tokens))
        throw new TruncatedPrompt(endpoint, tokens.inputTokens);
      return buildMessage(reply, {
        messages,
        offered,
        client,
        writer: reader,
        tokens,
        afresh,
        promptWords: size?.words,
      });
    }
    signal.throwIfAborted();
    for (const adjustment of listAdjustments(failure?.error, endpoint, offered)) {
      if (await adjust(adjustment)) continue asking;
    }
    const fault = failure?.fault ?? judgeFault(failure?.error, endpoint);
    if (fault instanceof HoldfastError) throw fault;

    spent.attempts++;
    const waitMs = waitAfter(fault, spent, retry, Math.random());
    if (waitMs === undefined) throw unavailable(endpoint, fault, spent.attempts);
    hooks.onRetry?.({ reason: fault.reason, waitMs });
    await sleep(waitMs, undefined, { signal }).catch(() => signal.throwIfAborted());
    spent.waitedMs += waitMs;
  }
}

function findEarlierRequest(messages: readonly BaseMessage[]): EarlierRequest | undefined {
  const reply = messages.findLast((message) => AIMessage.isInstance(message));
  const words = reply && readReplyMetadata(reply).promptWords;
  return words && reply.usage_metadata ? { words, tokens: reply.usage_metadata.input_tokens } : undefined;
}

/** Fills in `reply`. Returns nothing if that is whole. */
async function attempt(
  { connection: { endpoint, client, quirks }, space, hooks, retry, signal }: ModelLink,
  { prompt, tools }: { prompt: Prompt; tools: LanguageModelV3FunctionTool[] },
  reply: RawReply,
): Promise<{ error?: unknown; fault?: RetryableFault } | undefined> {
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const stallTimer = setTimeout(abort, retry.stallMs);
  signal.addEventListener("abort", abort);
  // A signature covers the body as the library made it.
  const short = endpoint.aws ? undefined : abbreviate(prompt, space);
  attempts.set(stop.signal, {
    endpoint,
    expand: short?.expand,
    repair: client.repair?.(reply),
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
    const { stream } = await client.model.doStream({
      ...client.options,
      prompt: short?.prompt ?? prompt,
      tools,
      abortSignal: stop.signal,
    });
    // Without `updates`, the notes come mixed with the reasoning, which is not for the transcript.
    const withNotes = client.writesNotes === true && !quirks.has("no_thinking_updates");
    await readStream(stream, reply, { withNotes, onText });
    if (reply.stop && reply.stop !== "broken") return undefined;
    const cause = reply.stopCause ? ` (${reply.stopCause})` : "";
    return { fault: { reason: `the reply ended before it was complete${cause}` } };
  } catch (error) {
    const hasStalled = stop.signal.aborted;
    abort();
    // The caller's own failure is no reason to ask the provider again.
    if (hookFailure) throw hookFailure.error;
    return hasStalled ? { fault: { reason: `nothing came for ${retry.stallMs / 1000} s` } } : { error };
  } finally {
    clearTimeout(stallTimer);
    signal.removeEventListener("abort", abort);
  }
}

/** Where a server reports no usage, a guess keeps a cost limit working. */
function guessTokens(prompt: Prompt, tools: LanguageModelV3FunctionTool[], reply: RawReply): TokenCounts {
  const inputChars = measurePrompt(prompt, []).chars + JSON.stringify(tools).length;
  const outputChars = JSON.stringify([replyText(reply), reply.calls, reply.options]).length;
  return {
    inputTokens: Math.ceil(inputChars / CHARS_PER_TOKEN),
    outputTokens: Math.ceil(outputChars / CHARS_PER_TOKEN),
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
  };
}

function unavailable(
  { spec, urlSetting }: Endpoint,
  { reason, retryAfterMs, unreachable, untrusted }: RetryableFault,
  attempts: number,
): HoldfastError {
  const later = retryAfterMs ? `try again in ${Math.ceil(retryAfterMs / 1000)} s` : "try again later";
  const remedy = untrusted
    ? "to trust its certificate, restart Holdfast with the signer's in NODE_EXTRA_CA_CERTS (locally, `holdfast down` first)"
    : `check ${urlSetting ? `${urlSetting} and that the server is running` : "the network"}`;
  const advice = unreachable ? remedy : later;
  const tries = attempts === 1 ? "" : ` after ${attempts} attempts`;
  return new HoldfastError(
    "model_unavailable",
    `The model ${formatModelId(spec)} gave no reply${tries}: ${reason}; ${advice}.`,
  );
}
