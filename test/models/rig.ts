import { onTestFinished, vi } from "vitest";
import { buildChatModel } from "../../src/models/chat-model.js";
import { resolveModel } from "../../src/models/spec.js";
import { startScriptedModel } from "../../src/testing/scripted-model/index.js";

export const PROTOCOLS = ["anthropic", "openai-chat", "openai-responses"];

export const execute = {
  type: "function",
  function: {
    name: "execute",
    description: "Runs a command.",
    parameters: { type: "object", properties: { command: { type: "string" } } },
  },
};

const realFetch = globalThis.fetch;

/** Lets `fetch` reach one server only, which stands in for OpenAI's own too. Returns every address asked for. */
export function confineFetch(serverUrl) {
  const asked = [];
  vi.stubGlobal("fetch", async (input, init) => {
    const url = input instanceof Request ? input.url : String(input);
    asked.push(url);
    const local = url.replace("https://api.openai.com", serverUrl);
    if (!local.startsWith(`${serverUrl}/`)) throw new Error(`The test allows no request to ${url}.`);
    return realFetch(local, init);
  });
  onTestFinished(() => vi.unstubAllGlobals());
  return asked;
}

/** A chat model in front of a scripted one, with all that its hooks hear. */
export async function rig(protocol, script, { serverOptions, providers: overrides, ...options } = {}) {
  const server = await startScriptedModel(script, serverOptions);
  onTestFinished(() => server.close());
  const asked = confineFetch(server.url);
  const providers = { ...server.environment(protocol === "anthropic" ? "anthropic" : "openai"), ...overrides };
  if (protocol === "openai-responses") delete providers.OPENAI_BASE_URL;
  const heard = { texts: [], retries: [], usages: [] };
  const bare = await buildChatModel({
    spec: resolveModel({ providers }),
    providers,
    prices: new Map(),
    hooks: {
      onText: (text) => heard.texts.push(text),
      onRetry: (retry) => heard.retries.push(retry),
      onUsage: (usage) => void heard.usages.push(usage),
    },
    ...options,
    patience: { firstWaitMs: 1, ...options.patience },
  });
  return { server, bare, model: bare.bindTools([execute]), asked, ...heard };
}
