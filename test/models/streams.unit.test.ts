// What servers send that their protocol's maker would not, and the transport below it.
import type { Socket } from "node:net";
import { gzipSync } from "node:zlib";
import { HumanMessage, ToolMessage } from "@langchain/core/messages";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readStopReason } from "../../src/models/reply-metadata.js";
import { waitFor } from "../support/wait-for.js";
import {
  chat,
  chatCall,
  malformedReason,
  messagesStream,
  refusal,
  responsesStream,
  serve,
  sse,
  toolBlock,
} from "./rig.js";

const LS = '{"command":"ls"}';
const PWD = '{"command":"pwd"}';
const pieces = (...calls) => chat(calls.map((call) => ({ tool_calls: [call] })));
const more = (text, fields) => ({ function: { arguments: text }, ...fields });
const document = (body) => ({ headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
const callItem = { type: "function_call", call_id: "a", name: "execute", arguments: LS };

test.each([
  [
    "no index",
    "local",
    pieces(chatCall("a", '{"comm'), more('and":"ls"}'), chatCall("b", ""), more(PWD)),
    ["ls", "pwd"],
  ],
  [
    "one index for all",
    "local",
    pieces(
      chatCall("a", "", { index: 0 }),
      more(LS, { index: 0 }),
      chatCall("b", "", { index: 0 }),
      more(PWD, { index: 0 }),
    ),
    ["ls", "pwd"],
  ],
  ["no id", "local", pieces(chatCall(undefined, LS), chatCall(undefined, PWD)), ["ls", "pwd"]],
  [
    "their pieces mixed",
    "local",
    pieces(
      chatCall("a", "", { index: 0 }),
      chatCall("b", "", { index: 1 }),
      more(PWD, { index: 1 }),
      more(LS, { index: 0 }),
    ),
    ["ls", "pwd"],
  ],
  ["the name in each piece", "local", pieces(chatCall("a", '{"comm'), chatCall("a", 'and":"ls"}')), ["ls"]],
  [
    "a new id in each piece",
    "local",
    pieces(chatCall("a", '{"comm', { index: 0 }), chatCall("b", 'and":"ls"}', { index: 0 })),
    ["ls"],
  ],
  ["the name last", "local", pieces(more(LS, { index: 0 }), chatCall("a", "", { index: 0 })), ["ls"]],
  ["all sent again at the end", "local", pieces(chatCall("a", LS), chatCall("a", LS)), ["ls"]],
  ["empty arguments first", "local", pieces(chatCall("a", "{}"), more(LS)), ["ls"]],
  ["an object for arguments", "local", pieces(chatCall("a", { command: "ls" })), ["ls"]],
  ["arguments encoded twice", "local", pieces(chatCall("a", JSON.stringify(LS))), ["ls"]],
  ["null for arguments", "local", pieces(chatCall("a", "null")), [undefined]],
  [
    "template marks on the name",
    "local",
    pieces({ function: { name: "functions.execute<|channel|>commentary", arguments: LS } }),
    ["ls"],
  ],
  ["the old function_call field", "local", chat([{ function_call: { name: "execute", arguments: LS } }]), ["ls"]],
  ["no stream", "local", document({ choices: [{ message: { tool_calls: [chatCall("a", LS)] } }] }), ["ls"]],
  [
    "the input at the start",
    "messages",
    messagesStream([[{ ...toolBlock("a")[0], input: { command: "ls" } }]]),
    ["ls"],
  ],
  [
    "an unknown block before them",
    "messages",
    messagesStream([[{ type: "novel" }, { type: "novel_delta" }], toolBlock("a", "ls")]),
    ["ls"],
  ],
  [
    "no stop events",
    "messages",
    messagesStream([toolBlock("a", "ls")]).filter(({ type }) => !type.endsWith("_stop")),
    ["ls"],
  ],
  [
    "no stream",
    "messages",
    document({
      type: "message",
      content: [{ ...toolBlock("a")[0], input: { command: "ls" } }],
      stop_reason: "tool_use",
    }),
    ["ls"],
  ],
  ["[DONE] for the last event", "responses", [responsesStream([callItem])[0], "[DONE]"], ["ls"]],
  ["only the last event", "responses", responsesStream([callItem]).slice(-1), ["ls"]],
  ["an empty last event", "responses", [responsesStream([callItem])[0], ...responsesStream([])], ["ls"]],
  ["no stream", "responses", document({ object: "response", status: "completed", output: [callItem] }), ["ls"]],
])("calls with %s, from %s, have one meaning", async (_name, provider, answer, commands) => {
  const { reply } = await (await serve(() => answer)).step(`${provider}:m`);
  const read = reply.tool_calls.map(({ id, name, args }) => [name, args.command, malformedReason(reply, id)]);
  expect(read).toEqual(commands.map((command) => ["execute", command, undefined]));
});

test.each([
  ["two objects", pieces(chatCall("a", LS + PWD))],
  [
    "a cut, then [DONE]",
    [{ choices: [{ delta: { tool_calls: [chatCall("a", '{"command":"rm -rf bui')] } }] }, "[DONE]"],
  ],
  ["a cut inside a second encoding", pieces(chatCall("a", JSON.stringify('{"command":"rm -rf bui')))],
])("arguments with %s are refused in words for the model", async (_name, events) => {
  const { reply } = await (await serve(() => events)).step("local:m");
  expect(reply.tool_calls.map(({ id, args }) => [args, malformedReason(reply, id)])).toEqual([
    [{}, expect.stringContaining("Send the call again")],
  ]);
});

test("a Responses stream that ends with [DONE] is whole after text, and is asked for again inside a call", async () => {
  const text = { type: "response.output_text.delta", output_index: 0, delta: "Hello." };
  const begun = { type: "response.output_item.added", output_index: 1, item: callItem };
  const answers = [
    [text, begun, "[DONE]"],
    [text, "[DONE]"],
  ];
  const { step, requests } = await serve(() => answers.shift());
  const { reply } = await step("responses:m");
  expect([reply.text, reply.tool_calls, requests.length]).toEqual(["Hello.", [], 2]);
});

const hello = { choices: [{ delta: { content: "Hello." } }] };

test.each([
  [
    "a list of parts",
    chat([
      { content: [{ type: "thinking", thinking: [{ type: "text", text: "Hm." }] }] },
      { content: [{ type: "text", text: "Hello." }] },
    ]),
  ],
  ["[DONE] and no finish_reason", [hello, "[DONE]"]],
  ["a finish_reason and no [DONE]", chat([{ content: "Hello." }]).slice(0, -1)],
  ["events without choices", [{ id: "x" }, hello, { usage: { prompt_tokens: 3 } }, "[DONE]"]],
  ["no blank line at the end", { body: sse([hello, "[DONE]"]).trim() }],
  ["a BOM, CRLF and comments", { body: `\ufeff: wait\n\n${sse([hello, "[DONE]"])}`.replaceAll("\n", "\r\n") }],
  ["JSON's content type", { headers: { "content-type": "application/json" }, body: sse([hello, "[DONE]"]) }],
  ["gzip that was not asked for", { headers: { "content-encoding": "gzip" }, body: gzipSync(sse([hello, "[DONE]"])) }],
])("a reply with %s gives its text, after one request", async (_name, answer) => {
  const { step, requests } = await serve(() => answer);
  const { reply, texts, usages } = await step("local:m");
  expect([reply.text, texts.join(""), readStopReason(reply), requests.length]).toEqual(["Hello.", "Hello.", "end", 1]);
  expect(requests[0].headers["accept-encoding"]).toBe("identity");
  expect(usages[0].inputTokens).toBeGreaterThan(0);
});

test.each([
  ["local", chat([{ content: "é😀" }, { tool_calls: [chatCall("a", '{"command":"ü"}')] }])],
  [
    "messages",
    messagesStream([
      [
        { type: "text", text: "é" },
        { type: "text_delta", text: "😀" },
      ],
      toolBlock("a", "ü"),
    ]),
  ],
  [
    "responses",
    responsesStream([
      { type: "message", content: [{ text: "é😀" }] },
      { ...callItem, arguments: '{"command":"ü"}' },
    ]),
  ],
])("a reply from %s is the same in whatever pieces its bytes arrive", async (provider, events) => {
  let sizes: number[];
  const { connect } = await serve(async (_request, _serial, response) => {
    const bytes = Buffer.from(sse(events).replaceAll("\n", "\r\n"));
    for (let at = 0, piece = 0; at < bytes.length; piece++) {
      const end = at + sizes[piece % sizes.length];
      response.write(bytes.subarray(at, end));
      at = end;
      await new Promise(setImmediate);
    }
    response.end();
  });
  const { model } = await connect(`${provider}:m`);
  const property = fc.asyncProperty(fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 }), async (chosen) => {
    sizes = chosen;
    expect(await model.ask("go")).toMatchObject({ content: "é😀", tool_calls: [{ args: { command: "ü" } }] });
  });
  await fc.assert(property, { seed: 1, numRuns: 10, examples: [[[1]]] });
});

const failed = (error) => [{ type: "response.failed", response: { error: { message: "No.", ...error } } }];
const streamError = (error) => [{ type: "error", error: { message: "No.", ...error } }];
const thenDone = (lines) => ({ body: `${sse([hello])}${lines}\n\n${sse(["[DONE]"])}` });
const startedAs = (id) => [
  { type: "message_start", message: { id } },
  ...messagesStream([toolBlock(id, "ls")]).slice(1),
];
const upstream = (raw) => ({
  code: 400,
  message: "Provider returned error",
  metadata: { raw: JSON.stringify({ error: raw }) },
});

test.each([
  ["responses", failed({ code: "server_error" }), "model_unavailable", 2, "No"],
  ["responses", failed({ code: "image_too_large" }), "model_rejected", 1, "No"],
  ["responses", failed({ code: "rate_limit_exceeded", type: "invalid_request_error" }), "model_unavailable", 2, "No"],
  ["messages", streamError({ type: "api_error" }), "model_unavailable", 2, "No"],
  ["messages", streamError({ type: "authentication_error" }), "model_auth", 1, "No"],
  [
    "anthropic",
    refusal({ message: "Send the anthropic-workspace-id header." }),
    "model_rejected",
    1,
    "ANTHROPIC_WORKSPACE_ID",
  ],
  ["local", [{ error: { code: 400, message: "No." } }], "model_rejected", 1, "No"],
  ["local", [{ error: { code: 502, message: "No." } }], "model_unavailable", 2, "No"],
  ["local", [hello], "model_unavailable", 2, "without a finish reason"],
  ["local", thenDone('error: {"code":400,"message":"No."}'), "model_rejected", 1, "No"],
  ["local", thenDone('event: error\ndata: {"message":"No."}'), "model_unavailable", 2, "No"],
  ["messages", [...startedAs("a").slice(0, -2), ...startedAs("b")], "model_unavailable", 2, "still open"],
  ["local", refusal("The model is loaded with context length of only 4096 tokens"), "context_overflow", 1, "4096"],
  ["local", { status: 404, body: "404 page not found" }, "model_rejected", 1, "which may lack /v1"],
  [
    "local",
    chat([{ content: "Half" }], { finish: "insufficient_system_resource" }),
    "model_unavailable",
    2,
    "insufficient",
  ],
  ["local", chat([{ content: 7 }]), "model_rejected", 1, "cannot be read"],
  ["messages", { headers: { "content-type": "text/html" }, body: "<p>Sign in" }, "model_rejected", 1, "text/html, not"],
  ["local", document({ models: [] }), "model_rejected", 1, "not with a model's stream; check providers.local"],
  ["local", document({ error: "Unexpected endpoint" }), "model_rejected", 1, "and providers.local"],
  ["local", refusal({ message: "Context size has been exceeded." }), "context_overflow", 1, "Context size"],
  ["local", refusal({ message: "Context size has been exceeded." }, 500), "context_overflow", 1, "Context size"],
  ["local", refusal({ message: "image input is not supported" }, 500), "model_rejected", 1, "image input"],
  [
    "local",
    refusal({ code: "tool_use_failed", message: "Failed to call a function." }),
    "model_unavailable",
    2,
    "Failed",
  ],
  ["openrouter", refusal(upstream({ message: "Bad schema." })), "model_rejected", 1, "returned error: Bad schema"],
  ["openrouter", [{ error: upstream({ message: "prompt is too long" }) }], "context_overflow", 1, "too long"],
  ["gemini", refusal({ code: 400, message: "API key not valid." }), "model_auth", 1, "GEMINI_API_KEY"],
  ["gemini", refusal({ message: "The input token count (9) exceeds the maximum." }), "context_overflow", 1, "count"],
  ["gemini", [{ candidates: [{ finishReason: "MALFORMED_FUNCTION_CALL" }] }], "model_unavailable", 2, "MALFORMED"],
])("from %s, %j ends as %s after %i requests", async (provider, answer, code, count, words) => {
  const { step, requests } = await serve(() => answer);
  await expect(step(`${provider}:m`)).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
  expect(requests).toHaveLength(count);
});

/** Refuses what Mistral's API refuses. */
function likeMistral({ body: { messages, stream_options } }) {
  if (stream_options) return refusal({ message: "extra_forbidden: stream_options" }, 422);
  if (messages.some(({ role }, at) => role === "user" && messages[at - 1]?.role === "tool")) {
    return refusal({ message: "Unexpected role 'user' after role 'tool'" });
  }
  const id = messages.find(({ tool_call_id: id }) => id && !/^[a-z0-9]{9}$/i.test(id))?.tool_call_id;
  return id
    ? refusal({ message: `Tool call id was ${id} but must be a-z, A-Z, 0-9, with a length of 9.` })
    : pieces(chatCall("toolu_1", LS));
}

test("a server that is strict about roles, ids and fields gets what it asks for, from then on", async () => {
  const { connect, requests } = await serve(likeMistral);
  const { model, retries } = await connect("local:m");
  const task = new HumanMessage("go");
  const reply = await model.ask([task]);
  const stopped = [new ToolMessage({ tool_call_id: "toolu_1", content: "Cancelled." }), new HumanMessage("Stopped.")];
  const messages = [task, reply, ...stopped, new HumanMessage("Now this.")];
  await model.ask(messages);
  const [count, sent] = [requests.length, requests.at(-1).body.messages];
  expect(sent.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant", "user"]);
  expect(sent[2].tool_call_id).toBe(sent[1].tool_calls[0].id);
  await model.ask(messages);
  expect([requests.length, retries]).toEqual([count + 1, []]);
});

test.each([
  ["words ".repeat(9000), 4096, true],
  ["words ".repeat(9000), 3100, true],
  ["QUJD".repeat(9000), 4096, true],
  ["words ".repeat(9000), 9100, false],
  [" ".repeat(90_000).concat("."), 1500, false],
])("prompt %#, of which the server counts %i tokens, was cut: %s", async (text, prompt_tokens, wasCut) => {
  const { connect } = await serve(() => chat([{ content: "Done." }], { usage: { prompt_tokens } }));
  const outcome = await (await connect("ollama:qwen3")).model.ask(text).then(
    (reply) => reply.text,
    (error) => error.message,
  );
  expect(outcome).toMatch(wasCut ? new RegExp(`to ${prompt_tokens} tokens.*OLLAMA_CONTEXT_LENGTH`) : "Done.");
});

test.each([
  [3900, true],
  [3000, true],
  [4300, false],
])("after 3,800 tokens and 300 more words, a count of %i shows dropped messages: %s", async (second, wasCut) => {
  const call = { tool_calls: [chatCall("a", JSON.stringify({ command: "word ".repeat(100) }))] };
  const { step } = await serve((_request, serial) =>
    chat([call], { usage: { prompt_tokens: serial ? second : 3800 } }),
  );
  await step("ollama:qwen3");
  const code = await step("ollama:qwen3").then(
    () => undefined,
    (error) => error.code,
  );
  expect(code).toBe(wasCut ? "context_overflow" : undefined);
});

test("a prompt that is smaller because its reasoning was refused was not cut", async () => {
  const call = { tool_calls: [chatCall("a", LS)] };
  const answers = [
    chat([call], { usage: { prompt_tokens: 9000 } }),
    refusal({ code: "invalid_encrypted_content", message: "No." }),
    chat([{ content: "Done." }], { usage: { prompt_tokens: 5000 } }),
  ];
  const { step } = await serve((_request, serial) => answers[serial]);
  await step("local:m");
  expect((await step("local:m")).reply.text).toBe("Done.");
});

test("a stream is over at [DONE], though its server never ends it", async () => {
  let socket: Socket;
  const { step } = await serve((_request, _serial, response) => {
    socket = response.socket;
    response.write(sse([hello, "[DONE]"]));
  });
  expect((await step("local:m")).reply.text).toBe("Hello.");
  await waitFor("the connection to be closed", () => socket.destroyed);
});

test("connections are used again", async () => {
  const { connect, server } = await serve(() => [hello, "[DONE]"]);
  let connections = 0;
  server.on("connection", () => connections++);
  const { model } = await connect("local:m");
  for (let step = 0; step < 6; step++) await model.ask("go");
  expect(connections).toBeLessThanOrEqual(2);
});

test("a reply without end is given up", async () => {
  const { step } = await serve(() => ({ body: `: ${"again ".repeat(1000)}\n`.repeat(12_000) }));
  await expect(step("local:m")).rejects.toMatchObject({
    code: "model_rejected",
    message: expect.stringContaining("64 MiB"),
  });
});
