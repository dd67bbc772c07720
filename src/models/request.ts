import { setTimeout as sleep } from "node:timers/promises";
import type { ModelProfile } from "@langchain/core/language_models/profile";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import { HoldfastError } from "../domain/errors.js";
import { observed } from "../domain/observation.js";
import type { ModelUsage } from "../domain/usage.js";
import type { Endpoint } from "./endpoint.js";
import { judgeFault, type Setback, StaleReasoning } from "./fault.js";
import { type Patience, waitAfter } from "./patience.js";
import { costOf, type Prices } from "./prices.js";
import { type Prompt, type PromptTool, promptOf } from "./prompt.js";
import type { Protocol, RawReply } from "./protocols/protocol.js";
import { messageOfReply, tokensOf } from "./reply.js";
import { modelIdOf } from "./spec.js";
import { eventsOf } from "./transport.js";

const HEADERS = { accept: "application/json", "content-type": "application/json", "user-agent": "holdfast" };

export interface ModelHooks {
  onText?(text: string): void;
  /** The text heard so far is void: the next attempt starts it again. */
  onRetry?(retry: { reason: string; waitMs: number }): void;
  /** For each reply, and for each broken attempt that the provider has counted. */
  onUsage(usage: ModelUsage): void | Promise<void>;
}

interface ModelLink {
  endpoint: Endpoint;
  protocol: Protocol;
  profile: ModelProfile;
  prices: Prices;
  hooks: ModelHooks;
  patience: Patience;
  signal: AbortSignal;
}

/** Asks until a whole reply has come, the failure is one that will not pass, or patience runs out. */
export function requestReply(
  link: ModelLink,
  messages: readonly BaseMessage[],
  tools: readonly PromptTool[],
): Promise<AIMessage> {
  const { spec, baseUrl } = link.endpoint;
  return observed({ kind: "model_request", provider: spec.provider, model: spec.name, baseUrl }, () =>
    persist(link, messages, tools),
  );
}

async function persist(
  link: ModelLink,
  messages: readonly BaseMessage[],
  tools: readonly PromptTool[],
): Promise<AIMessage> {
  const { endpoint, hooks, patience, signal } = link;
  const model = `${endpoint.protocol}:${endpoint.spec.name}`;
  let prompt = promptOf(messages, tools, model);
  let afresh = false;

  for (let attempts = 1, waitedMs = 0; ; attempts++) {
    signal.throwIfAborted();
    const { reply, fault } = await attempt(link, prompt);
    const tokens = tokensOf(reply, prompt);
    if (!fault || reply.tokens) await hooks.onUsage({ ...tokens, costUsd: costOf(link.prices, endpoint.spec, tokens) });
    if (!fault) return messageOfReply(reply, { prompt, writer: model, tokens, afresh });
    signal.throwIfAborted();
    if (fault instanceof StaleReasoning && !afresh) {
      prompt = promptOf(messages, tools);
      afresh = true;
      continue;
    }
    if (fault instanceof HoldfastError) throw fault;

    const waitMs = waitAfter(fault, { attempts, waitedMs }, patience, Math.random());
    if (waitMs === undefined) throw unavailable(endpoint, fault, attempts);
    hooks.onRetry?.({ reason: fault.reason, waitMs });
    await sleep(waitMs, undefined, { signal }).catch(() => signal.throwIfAborted());
    waitedMs += waitMs;
  }
}

async function attempt(
  { endpoint, protocol, profile, hooks, patience, signal }: ModelLink,
  prompt: Prompt,
): Promise<{ reply: RawReply; fault?: Setback | HoldfastError }> {
  const reply: RawReply = { text: "", calls: [] };
  const body = protocol.bodyOf(prompt, { name: endpoint.spec.name, profile });
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const stallTimer = setTimeout(abort, patience.stallMs);
  signal.addEventListener("abort", abort);
  let hookFailure: { error: unknown } | undefined;
  let fault: Setback | HoldfastError = { reason: "the reply ended before it was complete" };
  try {
    const posting = { headers: { ...HEADERS, ...protocol.headers }, body, signal: stop.signal };
    await protocol.read(
      eventsOf(endpoint, posting, () => stallTimer.refresh()),
      {
        reply,
        say(text) {
          reply.text += text;
          try {
            if (text) hooks.onText?.(text);
          } catch (error) {
            hookFailure = { error };
            throw error;
          }
        },
      },
    );
    if (reply.stop && reply.stop !== "broken") return { reply };
  } catch (error) {
    // The caller's own failure is no reason to ask the provider again.
    if (hookFailure) throw hookFailure.error;
    fault = judgeFault(error, endpoint);
  } finally {
    clearTimeout(stallTimer);
    signal.removeEventListener("abort", abort);
  }
  return { reply, fault: stop.signal.aborted ? { reason: `nothing came for ${patience.stallMs / 1000} s` } : fault };
}

function unavailable(
  { spec, urlSetting }: Endpoint,
  { reason, retryAfterMs, unreachable, untrusted }: Setback,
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
    `The model ${modelIdOf(spec)} gave no reply${tries}: ${reason}; ${advice}.`,
  );
}
