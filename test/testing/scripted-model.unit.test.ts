import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { describe, expect, onTestFinished, test } from "vitest";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";

async function start(script, apiKey = "scripted-model-key") {
  const model = await startScriptedModel(script);
  onTestFinished(() => model.close());
  return {
    model,
    anthropic: new Anthropic({ baseURL: model.url, apiKey, maxRetries: 0 }),
    openai: new OpenAI({ baseURL: `${model.url}/v1`, apiKey, maxRetries: 0 }),
  };
}

const listing = { text: "Looking 👀.", calls: [{ name: "execute", args: { command: "ls" } }] };
const user = { role: "user", content: "go" };
const use = (id) => ({ type: "tool_use", id, name: "execute", input: { command: "ls" } });
const result = (id) => ({ type: "tool_result", tool_use_id: id, content: "a.txt" });
const call = (id) => ({ id, type: "function", function: { name: "execute", arguments: '{"command":"ls"}' } });

describe("the vendors' own clients read the same reply, streamed or whole", () => {
  test("Anthropic Messages", async () => {
    const { anthropic } = await start([listing]);
    const body = { model: "m", max_tokens: 10, messages: [user] };
    for (const reply of [await anthropic.messages.create(body), await anthropic.messages.stream(body).finalMessage()]) {
      expect(reply).toMatchObject({
        content: [{ text: listing.text }, use("call_0_0")],
        stop_reason: "tool_use",
        usage: { input_tokens: 100, output_tokens: 20 },
      });
    }
  });

  test("OpenAI Chat Completions", async () => {
    const { completions } = (await start([listing])).openai.chat;
    const body = { model: "m", messages: [user] };
    for (const reply of [await completions.create(body), await completions.stream(body).finalChatCompletion()]) {
      expect(reply.choices).toMatchObject([
        { finish_reason: "tool_calls", message: { content: listing.text, tool_calls: [call("call_0_0")] } },
      ]);
    }
  });

  test("OpenAI Responses", async () => {
    const { responses } = (await start([listing])).openai;
    const body = { model: "m", input: "go" };
    for (const reply of [await responses.create(body), await responses.stream(body).finalResponse()]) {
      expect(reply.output).toMatchObject([
        { content: [{ text: listing.text }] },
        { call_id: "call_0_0", arguments: '{"command":"ls"}' },
      ]);
    }
  });
});

test("a list is indexed by the conversation, and a script sees every protocol alike", async () => {
  const { model, anthropic, openai } = await start([listing, ({ results }) => `Found ${results[0].text}`]);
  const reply = await anthropic.messages.create({
    model: "m",
    max_tokens: 10,
    system: "rules",
    messages: [user, { role: "assistant", content: [use("a")] }, { role: "user", content: [result("a")] }],
  });
  await openai.chat.completions.create({
    model: "m",
    messages: [
      { role: "system", content: "rules" },
      user,
      { role: "assistant", tool_calls: [call("a")] },
      { role: "tool", tool_call_id: "a", content: "a.txt" },
    ],
  });
  await openai.responses.create({
    model: "m",
    instructions: "rules",
    input: [
      user,
      { type: "function_call", call_id: "a", ...call("a").function },
      { type: "function_call_output", call_id: "a", output: "a.txt" },
    ],
  });
  expect(reply.content).toEqual([{ type: "text", text: "Found a.txt" }]);
  const views = model.requests.map(({ protocol: _protocol, headers: _headers, body: _body, ...view }) => view);
  expect(views).toEqual([views[0], views[0], views[0]]);
  expect(views[0]).toMatchObject({ system: "rules", task: "go", step: 1, results: [{ name: "execute" }] });
});

const asked = (...ids) => ({ role: "assistant", content: ids.map(use) });
const answered = (...ids) => ({ role: "user", content: ids.map(result) });
const cached = { type: "text", text: "x", cache_control: { type: "ephemeral" } };

test.each([
  ["a call without a result", { messages: [user, asked("a", "b"), answered("a")] }, /no result: b/],
  ["a result without a call", { messages: [user, asked("a"), answered("a", "b")] }, /answers no open call/],
  ["an id used twice", { messages: [user, asked("a"), answered("a"), asked("a"), answered("a")] }, /unique/],
  ["empty content", { messages: [user, { role: "assistant", content: "" }, user] }, /not be empty/],
  ["blank text", { messages: [{ role: "user", content: " " }] }, /whitespace/],
  ["a bad tool name", { tools: [{ name: "a.b", input_schema: { type: "object" } }] }, /tools.0.name/],
  ["five cache breakpoints", { system: Array(5).fill(cached) }, /At most 4/],
])("as Anthropic it refuses %s", async (_name, fields, reason) => {
  const { model, anthropic } = await start(() => "ok");
  const reply = anthropic.messages.create({ model: "m", max_tokens: 10, messages: [user], ...fields });
  await expect(reply).rejects.toMatchObject({ status: 400 });
  expect(model.refusals).toEqual([expect.stringMatching(reason)]);
});

test.each([
  ["a call without a result", [{ role: "assistant", tool_calls: [call("a")] }, user], /no result: a/],
  ["a result without a call", [{ role: "tool", tool_call_id: "a", content: "" }], /answers no open call/],
  ["an id used twice in a message", [{ role: "assistant", tool_calls: [call("a"), call("a")] }], /unique/],
  ["a reply with nothing in it", [{ role: "assistant", content: null }, user], /content or tool_calls/],
  ["Anthropic's cache mark", [{ role: "user", content: [cached] }], /messages.1.content/],
])("as OpenAI it refuses %s", async (_name, messages, reason) => {
  const { model, openai } = await start(() => "ok");
  const reply = openai.chat.completions.create({ model: "m", messages: [user, ...messages] });
  await expect(reply).rejects.toMatchObject({ status: 400 });
  expect(model.refusals).toEqual([expect.stringMatching(reason)]);
});

test("a wrong key gets 401", async () => {
  const { openai } = await start(["ok"], "wrong");
  await expect(openai.responses.create({ model: "m", input: "go" })).rejects.toMatchObject({ status: 401 });
});

test("a script that has run out says so", async () => {
  const { openai } = await start([]);
  await expect(openai.responses.create({ model: "m", input: "go" })).rejects.toThrow(/asks for reply 1/);
});
