import http from "node:http";
import https from "node:https";
import { connect } from "node:net";
import { HumanMessage } from "@langchain/core/messages";
import { onTestFinished, vi } from "vitest";
import { openModel } from "../../src/models/model.js";
import { resolveModel } from "../../src/models/spec.js";
import { startScriptedModel } from "../../src/testing/scripted-model/index.js";

export const PROTOCOLS = ["anthropic", "openai-chat", "openai-responses"];

export const execute = {
  name: "execute",
  description: "Runs a command.",
  parameters: { type: "object", properties: { command: { type: "string" } } },
};

/** Lets requests reach one server only, which stands in for OpenAI's own too. Returns every host asked for. */
export function confineRequests(serverUrl) {
  const { host, port } = new URL(serverUrl);
  const asked = [];
  const refuse = (target) => {
    throw new Error(`The test allows no request to ${target}.`);
  };
  for (const module of [http, https]) {
    const usual = module.globalAgent;
    module.globalAgent = Object.assign(new module.Agent(), {
      createConnection(options) {
        const target = `${options.host}:${options.port}`;
        asked.push(target);
        return [host, "api.openai.com:443"].includes(target) ? connect(Number(port), "127.0.0.1") : refuse(target);
      },
    });
    onTestFinished(() => {
      module.globalAgent = usual;
    });
  }
  vi.stubGlobal("fetch", async (input) => asked.push(String(input.url ?? input)) && refuse(input));
  onTestFinished(() => vi.unstubAllGlobals());
  return asked;
}

/** A model in front of a scripted one, with all that its hooks hear. */
export async function rig(protocol, script, { serverOptions, providers: overrides, ...options } = {}) {
  const server = await startScriptedModel(script, serverOptions);
  onTestFinished(() => server.close());
  const asked = confineRequests(server.url);
  const providers = { ...server.environment(protocol === "anthropic" ? "anthropic" : "openai"), ...overrides };
  if (protocol === "openai-responses") delete providers.OPENAI_BASE_URL;
  const heard = { texts: [], retries: [], usages: [] };
  const model = await openModel({
    spec: resolveModel({ providers }),
    providers,
    prices: new Map(),
    signal: new AbortController().signal,
    hooks: {
      onText: (text) => heard.texts.push(text),
      onRetry: (retry) => heard.retries.push(retry),
      onUsage: (usage) => void heard.usages.push(usage),
    },
    ...options,
    patience: { firstWaitMs: 1, ...options.patience },
  });
  const ask = (said) => model.reply(typeof said === "string" ? [new HumanMessage(said)] : said, [execute]);
  return { server, model: { ...model, ask }, asked, ...heard };
}
