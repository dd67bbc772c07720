// The one check that calls a provider: it gives the model a tool, and sees what comes back.
import { HumanMessage } from "@langchain/core/messages";
import { loadOperatorFile } from "../../config/operator-file.js";
import { type Environment, pickProviderEnvironment } from "../../domain/environment.js";
import type { ModelUsage } from "../../domain/schemas.js";
import { openModel } from "../../models/model.js";
import { loadPrices } from "../../models/prices.js";
import { readReplyMetadata } from "../../models/reply-metadata.js";
import { formatModelId, resolveModel } from "../../models/spec.js";
import { type Finding, fail, ok, warn } from "./checks.js";

// A local server may have to load its model first.
const STALL_MS = 120_000;

const PING = {
  name: "ping",
  description: "Checks the connection.",
  parameters: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
};

/** Throws what a run would fail with, which says what to change. */
export async function checkModel(home: string, environment: Environment, requested: string | undefined) {
  const [config, prices] = await Promise.all([loadOperatorFile(home), loadPrices(home)]);
  const providers = pickProviderEnvironment(environment, environment, { config, models: [requested] });
  const gateway = environment.HOLDFAST_PROXY_ENDPOINT;
  const spec = resolveModel({ requested, providers, config, proxied: Boolean(gateway) });
  let usage: ModelUsage | undefined;
  const model = await openModel({
    ...{ spec, providers, config, prices },
    proxy: gateway ? { endpoint: gateway, executionId: "doctor" } : undefined,
    signal: new AbortController().signal,
    retry: { maxAttempts: 1, maxUnreachableAttempts: 1, stallMs: STALL_MS },
    hooks: {
      onUsage(reported) {
        usage = reported;
      },
    },
  });
  const reply = await model.reply([new HumanMessage('Call the tool ping with the word "hello".')], [PING]);

  const id = formatModelId(spec);
  const { baseUrl, protocol } = model.endpoint();
  const { malformed, stop } = readReplyMetadata(reply);
  const noCall = stop === "cut_off" ? "reached its output limit before it called the tool" : "did not call the tool";
  const advice = "switch tool calling on in its server (for llama.cpp, --jinja), or choose a model that supports tools";
  const tools = !reply.tool_calls?.some(({ name }) => name === PING.name)
    ? fail(`The model ${noCall}; ${advice}.`)
    : malformed
      ? fail(`The model's call was not valid JSON; ${advice}.`)
      : ok("the model called the tool that it was offered");
  return {
    model: ok(`${id} answers at ${baseUrl}, over the ${protocol} protocol`),
    tools,
    context: model.windowTokens
      ? ok(`${model.windowTokens} tokens`)
      : warn(
          `The size is not known; set context_window for ${id} under models in config.yaml, to what its server has.`,
        ),
    price:
      usage?.costUsd === undefined
        ? warn(`${id} has no known price, so max_cost_usd is refused; add it to prices.yaml in the home.`)
        : ok(`this check took ${usage.inputTokens + usage.outputTokens} tokens, about $${usage.costUsd.toFixed(4)}`),
  } satisfies Record<string, Finding>;
}
