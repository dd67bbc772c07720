// Streams that the scripted model does not write: reasoning, and the habits of other servers.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { HumanMessage, ToolMessage } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph";
import { expect, onTestFinished, test } from "vitest";
import { openModel } from "../../src/models/model.js";
import { parseModel } from "../../src/models/spec.js";
import { confineRequests, execute } from "./rig.js";

/** Answers each request with a stream of events, or with `{ refusal }` as the body of a 400. */
async function serve(answerTo) {
  const bodies = [];
  const server = createServer(async (request, response) => {
    bodies.push(await json(request));
    const answer = answerTo(bodies.at(-1));
    if (answer.refusal) return response.writeHead(400, { connection: "close" }).end(JSON.stringify(answer.refusal));
    response.writeHead(200, { "content-type": "text/event-stream", connection: "close" });
    response.end(
      answer.map((event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`).join(""),
    );
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}`;
  confineRequests(url);
  const usages = [];
  const messages = [new HumanMessage("go")];
  /** Asks the model, and adds its reply, as a checkpoint gives it back, and a result for each call. */
  const step = async (id) => {
    const providers = {
      ANTHROPIC_BASE_URL: url,
      ...(id === "openai:local" ? { OPENAI_BASE_URL: url } : { OPENAI_API_KEY: "k" }),
    };
    const hooks = { onUsage: (usage) => void usages.push(usage) };
    const model = await openModel({
      spec: parseModel(id),
      providers,
      prices: new Map(),
      signal: new AbortController().signal,
      hooks,
      patience: { maxAttempts: 2, firstWaitMs: 1 },
    });
    const { serde } = new MemorySaver();
    const asked = await model.reply(messages, [execute]);
    const reply = await serde.loadsTyped(...(await serde.dumpsTyped(asked)));
    messages.push(reply, ...reply.tool_calls.map(({ id }) => new ToolMessage({ tool_call_id: id, content: "ok" })));
    return reply;
  };
  return { step, bodies, usages };
}

/** Has the first model reply with `events`, then sends the stored reply and its results to the second. */
async function converse(events, first, second = first) {
  const { step, bodies, usages } = await serve(() => events);
  const reply = await step(first);
  await step(second);
  return { reply, sent: bodies[1], usages };
}

const block = (index, content_block, ...deltas) => [
  { type: "content_block_start", index, content_block },
  ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
  { type: "content_block_stop", index },
];

const thinking = [
  { type: "message_start", message: { usage: { input_tokens: 5, cache_read_input_tokens: 20, output_tokens: 1 } } },
  ...block(
    0,
    { type: "thinking", thinking: "", signature: "" },
    { type: "thinking_delta", thinking: "Hm." },
    { type: "signature_delta", signature: "sig" },
  ),
  ...block(
    1,
    { type: "tool_use", id: "a", name: "execute", input: {} },
    { type: "input_json_delta", partial_json: '{"command":"ls"}' },
  ),
  ...block(2, { type: "redacted_thinking", data: "opaque" }),
  ...block(3, { type: "tool_use", id: "b", name: "execute", input: {} }),
  { type: "message_delta", delta: { stop_reason: "tool_use" }, usage: { output_tokens: 9 } },
  { type: "message_stop" },
];

test("Anthropic gets its signed thinking back, unchanged and in its place", async () => {
  const { sent, usages } = await converse(thinking, "anthropic:a");
  expect(sent.messages[1].content).toEqual([
    { type: "thinking", thinking: "Hm.", signature: "sig" },
    { type: "tool_use", id: "a", name: "execute", input: { command: "ls" } },
    { type: "redacted_thinking", data: "opaque" },
    { type: "tool_use", id: "b", name: "execute", input: {} },
  ]);
  expect(usages[0]).toMatchObject({ inputTokens: 25, cacheReadTokens: 20, outputTokens: 9 });
});

test("another model gets the calls without the thinking", async () => {
  const { sent } = await converse(thinking, "anthropic:a", "anthropic:b");
  expect(sent.messages[1].content.map(({ type }) => type)).toEqual(["tool_use", "tool_use"]);
});

test("OpenAI stores nothing, and gets its encrypted reasoning back", async () => {
  const reasoning = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "opaque" };
  const call = { type: "function_call", call_id: "a", name: "execute", arguments: '{"command":"ls"}' };
  const response = { status: "completed", output: [reasoning, { ...call, id: "fc_1" }] };
  const { sent } = await converse([{ type: "response.completed", response }], "openai:gpt-6.1-sol");
  expect(sent).toMatchObject({ store: false, include: ["reasoning.encrypted_content"] });
  expect(sent.input.slice(1, 3)).toEqual([reasoning, call]);
});

test("a local server may leave out the role, the index and the usage", async () => {
  const call = (id, command) => ({ id, function: { name: "execute", arguments: JSON.stringify({ command }) } });
  const deltas = [{ reasoning_content: "Hm." }, { tool_calls: [call("a", "ls")] }, { tool_calls: [call("b", "pwd")] }];
  const events = [...deltas.map((delta) => ({ choices: [{ delta }] })), { choices: [{ finish_reason: "stop" }] }];
  const { reply, sent, usages } = await converse(events, "openai:local");
  expect(reply.tool_calls.map(({ args }) => args.command)).toEqual(["ls", "pwd"]);
  expect(sent.messages[1].reasoning_content).toBe("Hm.");
  expect(usages[0].inputTokens).toBeGreaterThan(0);
});

const encrypted = [
  {
    type: "response.completed",
    response: {
      status: "completed",
      output: [
        { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "opaque" },
        { type: "function_call", call_id: "a", name: "execute", arguments: "{}" },
      ],
    },
  },
];

test.each([
  ["anthropic:a", thinking, { message: "messages.1.content.0: Invalid `signature` in `thinking` block." }],
  ["openai:gpt-6.1-sol", encrypted, { code: "invalid_encrypted_content", message: "It could not be verified." }],
])(
  "reasoning that %s no longer accepts is left out for good, and later reasoning is kept",
  async (id, events, error) => {
    const { step, bodies } = await serve(() => (bodies.length === 2 ? { refusal: { error } } : events));
    for (let steps = 0; steps < 4; steps++) await step(id);
    expect(bodies.map((body) => JSON.stringify(body).split('"opaque"').length - 1)).toEqual([0, 1, 0, 1, 2]);
  },
);

test("Gemini gets the signature of each call back", async () => {
  const extra_content = { google: { thought_signature: "sig" } };
  const call = (id, more) => ({ id, function: { name: "execute", arguments: "{}" }, ...more });
  const delta = { tool_calls: [call("a", { extra_content }), call("b")] };
  const { sent } = await converse([{ choices: [{ delta, finish_reason: "stop" }] }], "openai:local");
  expect(sent.messages[1].tool_calls.map((call) => call.extra_content)).toEqual([extra_content, undefined]);
  expect(sent.messages[1]).not.toHaveProperty("reasoning_content");
});

const failed = (error) => [{ type: "response.failed", response: { error: { message: "No.", ...error } } }];
const streamError = (error) => [{ type: "error", error: { message: "No.", ...error } }];
const finishing = (finish_reason) => [{ choices: [{ delta: { content: "Half" }, finish_reason }] }];
const tooLong = [{ error: { code: 400, message: "The input token count (9) exceeds the maximum." } }];

test.each([
  ["openai:gpt-6.1-sol", failed({ code: "server_error" }), "model_unavailable", 2],
  ["openai:gpt-6.1-sol", failed({ code: "image_too_large" }), "model_rejected", 1],
  [
    "openai:gpt-6.1-sol",
    failed({ code: "rate_limit_exceeded", type: "invalid_request_error" }),
    "model_unavailable",
    2,
  ],
  ["anthropic:a", streamError({ type: "api_error" }), "model_unavailable", 2],
  ["anthropic:a", streamError({ type: "authentication_error" }), "model_auth", 1],
  ["openai:local", [{ error: { code: 400, message: "No." } }], "model_rejected", 1],
  ["openai:local", [{ error: { code: 502, message: "No." } }], "model_unavailable", 2],
  ["openai:local", finishing("insufficient_system_resource"), "model_unavailable", 2],
  ["openai:local", { refusal: tooLong }, "context_overflow", 1],
])("from %s, %j ends as %s after %i requests", async (id, answer, code, requests) => {
  const { step, bodies } = await serve(() => answer);
  await expect(step(id)).rejects.toMatchObject({ code });
  expect(bodies).toHaveLength(requests);
});
