import { once } from "node:events";
import { createServer } from "node:http";
import { Socket } from "node:net";
import { json } from "node:stream/consumers";
import { HumanMessage, ToolMessage } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph";
import { onTestFinished, vi } from "vitest";
import { openModel } from "../../src/models/model.js";
import { loadPrices } from "../../src/models/prices.js";
import { readReplyMetadata } from "../../src/models/reply-metadata.js";
import { resolveModel } from "../../src/models/spec.js";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";

// This folder has no prices.yaml.
export const BUILT_IN_PRICES = await loadPrices(import.meta.dirname);

export const PROTOCOLS = ["anthropic", "openai-chat", "openai-responses"];

export const execute = {
  name: "execute",
  description: "Runs a command.",
  parameters: { type: "object", properties: { command: { type: "string" } } },
};

export const malformedReason = (reply, callId) =>
  readReplyMetadata(reply).malformed?.find(({ id }) => id === callId)?.reason;

/** Refuses every connection that is not to 127.0.0.1, before its name is looked up. Returns each one asked for. */
export function confineRequests() {
  const asked = [];
  const { connect } = Socket.prototype;
  Socket.prototype.connect = function guarded(...args) {
    const [{ host, port, path }] = args.flat();
    if (!path) asked.push(`${host}:${port}`);
    if (!path && host !== "127.0.0.1") throw new Error(`The test allows no connection to ${host}.`);
    return connect.apply(this, args);
  };
  onTestFinished(() => {
    Socket.prototype.connect = connect;
    vi.unstubAllEnvs();
  });
  return asked;
}

/** A model, with all that its hooks hear. */
async function open(options) {
  const heard = { texts: [], retries: [], usages: [], notices: [] };
  const model = await openModel({
    spec: resolveModel(options),
    prices: BUILT_IN_PRICES,
    signal: new AbortController().signal,
    hooks: {
      onText: (text) => heard.texts.push(text),
      onRetry: (retry) => heard.retries.push(retry),
      onUsage: (usage) => void heard.usages.push(usage),
      onNotice: (text) => heard.notices.push(text),
    },
    ...options,
    retry: { firstWaitMs: 1, ...options.retry },
  });
  const ask = (said) => model.reply(typeof said === "string" ? [new HumanMessage(said)] : said, [execute]);
  return { model: { ...model, ask }, ...heard };
}

/** A model in front of a scripted one. */
export async function rig(protocol, script, { serverOptions, providers: overrides, ...options } = {}) {
  const asked = confineRequests();
  const server = await startScriptedModel(script, serverOptions);
  onTestFinished(() => server.close());
  const providers = {
    ...server.environment(protocol === "anthropic" ? "anthropic" : "openai"),
    ...(protocol === "openai-responses" && { HOLDFAST_MODEL: "openai:gpt-6.1-sol" }),
    ...overrides,
  };
  return { server, asked, ...(await open({ providers, ...options })) };
}

/** Long enough to be encoded only once, with characters that JSON must escape. */
export const RESULT = 'é "ok"\n'.repeat(100);

export const sse = (events) =>
  events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");

export const refusal = (error, status = 400) => ({ status, body: JSON.stringify({ error }) });

/**
 * A server for what the scripted model does not write. `answer` gives a list of events, or `{status, headers, body}`.
 * Every provider's address is set to it, and `local`, `responses` and `messages` are defined in the configuration.
 */
export async function serve(answer) {
  confineRequests();
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const request = { url: incoming.url, headers: incoming.headers, body: await json(incoming) };
    const given = await answer(request, requests.push(request) - 1, response);
    if (!given) return;
    const { status = 200, headers, body } = Array.isArray(given) ? { body: sse(given) } : given;
    response.writeHead(status, { "content-type": "text/event-stream", ...headers }).end(body);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const addresses = Object.fromEntries(
    ["ANTHROPIC", "OPENAI", "OPENROUTER", "GOOGLE_GEMINI", "GOOGLE_VERTEX"]
      .map((name) => `${name}_BASE_URL`)
      .concat("AZURE_OPENAI_ENDPOINT", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "OLLAMA_HOST")
      .map((name) => [name, url]),
  );
  const defined = (protocol) => ({ protocol, base_url: url });
  const config = {
    providers: { local: defined("chat"), responses: defined("responses"), messages: defined("messages") },
  };
  const connect = (requested, { providers, ...options } = {}) =>
    open({ requested, providers: { ...addresses, ...providers }, config, retry: { maxAttempts: 2 }, ...options });

  const messages = [new HumanMessage("go")];
  /** Asks a model, and adds its reply, as a checkpoint gives it back, and a result for each call. */
  async function step(requested, options = {}) {
    const { model, ...heard } = await connect(requested, options);
    const { serde } = new MemorySaver();
    const asked = await model.reply(messages, options.tools ?? [execute]);
    const reply = await serde.loadsTyped(...(await serde.dumpsTyped(asked)));
    messages.push(reply, ...reply.tool_calls.map(({ id }) => new ToolMessage({ tool_call_id: id, content: RESULT })));
    return { reply, ...heard };
  }
  return { url, server, requests, messages, connect, step };
}

/** A Chat Completions stream with one event for each delta. */
export const chat = (deltas, { finish = "stop", usage } = {}) => [
  ...deltas.map((delta) => ({ choices: [{ delta }] })),
  { choices: [{ delta: {}, finish_reason: finish }], usage },
  "[DONE]",
];

export const chatCall = (id, args, more) => ({ id, function: { name: "execute", arguments: args }, ...more });

/** A Messages stream. Each block is its start, then its deltas. */
export const messagesStream = (blocks, delta = { stop_reason: "end_turn" }) => [
  { type: "message_start", message: { usage: { input_tokens: 5, cache_read_input_tokens: 20, output_tokens: 1 } } },
  ...blocks.flatMap(([content_block, ...deltas], index) => [
    { type: "content_block_start", index, content_block },
    ...deltas.map((piece) => ({ type: "content_block_delta", index, delta: piece })),
    { type: "content_block_stop", index },
  ]),
  { type: "message_delta", delta, usage: { output_tokens: 9 } },
  { type: "message_stop" },
];

export const thinkingBlock = (thinking, signature = "sig") => [
  { type: "thinking", thinking: "", signature: "" },
  { type: "thinking_delta", thinking },
  { type: "signature_delta", signature },
];

export const toolBlock = (id, command) => [
  { type: "tool_use", id, name: "execute", input: {} },
  { type: "input_json_delta", partial_json: JSON.stringify({ command }) },
];

export const responsesStream = (output) => [
  ...output.map((item, output_index) => ({ type: "response.output_item.done", output_index, item })),
  { type: "response.completed", response: { status: "completed", output } },
];
