import { AIMessage, HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { buildMessage } from "../../src/models/reply.js";
import { readStopReason } from "../../src/models/reply-metadata.js";
import { malformedReason, PROTOCOLS, rig } from "./rig.js";

const task = new HumanMessage("go");
const answer = (reply, content = "done") =>
  reply.tool_calls.map(({ id }) => new ToolMessage({ tool_call_id: id, content }));
const ls = { name: "execute", args: { command: "ls" } };

describe.each(PROTOCOLS)("over %s", (protocol) => {
  test("a reply streams, and is counted with its cost", async () => {
    const usage = { inputTokens: 10_000, cacheReadTokens: 6000, outputTokens: 500 };
    const { model, server, texts, usages } = await rig(protocol, [{ text: "Let me look.", calls: [ls], usage }]);
    const reply = await model.ask([new SystemMessage("rules"), task]);
    expect(server.requests).toMatchObject([{ protocol, stream: true, system: "rules", tools: ["execute"] }]);
    expect(texts).toEqual(["Let me", " look."]);
    expect(reply).toMatchObject({ content: "Let me look.", tool_calls: [ls] });
    expect(readStopReason(reply)).toBe("end");
    // Per million tokens in, cached and out: Sonnet 5.5 and GPT-6.1 Sol cost $2, $0.10 and $10; GPT-5.5 $5, $0.50 and $30.
    const costUsd = expect.closeTo(protocol === "openai-chat" ? 0.038 : 0.0136, 9);
    expect(usages).toEqual([{ ...usage, cacheWriteTokens: 0, costUsd }]);
  });

  test.each([
    ["cut off", { rawArgs: '{"command":"rm -rf build' }, "end"],
    ["cut off by the token limit", { rawArgs: '{"command":"rm -rf build' }, "max_tokens"],
    ["closed by the server at the token limit", { args: { command: "rm -rf build" } }, "max_tokens"],
    ["not JSON", { rawArgs: "{command: 'ls'}" }, "end"],
    ["like a stored class", { args: { doc: [{ lc: 1, type: "constructor", id: ["x"], kwargs: {} }] } }, "end"],
    ["like a stored undefined", { args: { doc: { lc: 2, type: "undefined" } } }, "end"],
    ["keyed by __proto__", { rawArgs: '{"__proto__":{"command":"ls"}}' }, "end"],
    ["not an object", { rawArgs: '"ls"' }, "end"],
  ])("a call whose arguments are %s is marked, emptied and can be answered", async (_name, call, stop) => {
    const { model } = await rig(protocol, [{ calls: [ls, { name: "execute", ...call }], stop }, "again"]);
    const { serde } = new MemorySaver();
    const reply = await serde.loadsTyped(...(await serde.dumpsTyped(await model.ask([task]))));
    expect(reply.tool_calls.map(({ args }) => args)).toEqual([ls.args, {}]);
    expect(reply.tool_calls.map(({ id }) => malformedReason(reply, id))).toEqual([
      undefined,
      expect.stringMatching(/again|another way/),
    ]);
    expect((await model.ask([task, reply, ...answer(reply)])).text).toBe("again");
  });

  test.each([
    ["cut_off", { text: "The first half", stop: "max_tokens" }],
    ["refused", { stop: "refusal" }],
    ["empty", { text: " \n" }],
  ])("a reply that is %s says so, and the conversation can go on", async (stop, first) => {
    const { model } = await rig(protocol, ({ messages }) =>
      messages.length === 1 && !messages[0].text.includes("more") ? first : "rest",
    );
    const reply = await model.ask([task]);
    expect(readStopReason(reply)).toBe(stop);
    expect((await model.ask([task, reply, new HumanMessage("more")])).text).toBe("rest");
  });

  test("missing and repeated call ids, and a name that no provider takes, do not spoil the conversation", async () => {
    const calls = [
      { ...ls, id: "a" },
      { ...ls, id: "a" },
      { ...ls, id: "" },
      { name: "multi_tool.use", id: "functions.x:0" },
    ];
    const { model } = await rig(protocol, [{ calls }, { calls }, "fine"]);
    const messages = [task];
    for (let step = 0; step < 2; step++) {
      const reply = await model.ask(messages);
      messages.push(reply, ...answer(reply, ""));
    }
    expect(new Set(messages.flatMap((message) => message.tool_call_id ?? [])).size).toBe(8);
    expect((await model.ask(messages)).text).toBe("fine");
  });

  test("3 MB pass in a message, in arguments and in a result", async () => {
    const big = "é0123456789\n".repeat(250_000);
    const { model, server } = await rig(protocol, [{ calls: [{ name: "execute", args: { command: big } }] }, "ok"]);
    const reply = await model.ask([new HumanMessage(big)]);
    await model.ask([new HumanMessage(big), reply, ...answer(reply, big)]);
    const { task, results } = server.requests[1];
    expect([task === big, results[0].args.command === big, results[0].text === big]).toEqual([true, true, true]);
  });

  test("images and PDFs reach the model from a message and from a result", async () => {
    const { model, server } = await rig(protocol, [{ calls: [ls, ls] }, "seen"]);
    const asked = new HumanMessage({
      content: [
        { type: "text", text: "read" },
        { type: "file", mimeType: "application/pdf", data: "AAAA" },
      ],
    });
    const reply = await model.ask([asked]);
    await model.ask([asked, reply, ...answer(reply, [{ type: "image", mimeType: "image/png", data: "AAAA" }])]);
    expect(server.requests[1].messages.flatMap(({ media }) => media ?? [])).toEqual([
      "application/pdf",
      "image/png",
      "image/png",
    ]);
  });

  test("a tool whose schema has alternatives at the top is still offered", async () => {
    const { model, server } = await rig(protocol, ["ok"]);
    const parameters = {
      anyOf: [{ properties: { id: { type: "string" } } }, { properties: { url: { type: "string" } } }],
    };
    await model.reply([task], [{ name: "open", parameters }]);
    expect(JSON.stringify(server.requests[0].body.tools)).toContain(
      '{"type":"object","properties":{"id":{"type":"string"},"url":',
    );
  });
});

test("Anthropic is asked to cache the system prompt and the two latest steps", async () => {
  const { model, server } = await rig("anthropic", () => "ok");
  const said = ["one", "two", "three"].flatMap((text) => [new HumanMessage(text), new AIMessage("yes")]).slice(0, -1);
  await model.ask([new SystemMessage("rules"), ...said]);
  const { system, messages, max_tokens } = server.requests[0].body;
  const cached = [...system, ...messages.flatMap(({ content }) => content)].filter((block) => block.cache_control);
  expect(cached.map(({ text }) => text)).toEqual(["rules", "two", "three"]);
  expect(max_tokens).toBe(128_000);
  expect(said[4].content).toBe("three");
});

test("the context window is known, for summarisation", async () => {
  expect((await rig("anthropic", [])).model.windowTokens).toBe(1_000_000);
});

test("no proper beginning of a call's arguments is ever taken for arguments", () => {
  const context = {
    messages: [],
    toolNames: [],
    client: {},
    modelKey: "w",
    tokens: { inputTokens: 0, outputTokens: 0 },
  };
  const property = fc.property(fc.dictionary(fc.string(), fc.jsonValue()), fc.nat(), (args, cut) => {
    const whole = JSON.stringify(args);
    fc.pre(!whole.includes('"__proto__":'));
    const calls = [whole, whole.slice(0, 1 + (cut % (whole.length - 1)))].map((rawArgs) => ({
      id: "",
      name: "t",
      rawArgs,
    }));
    const reply = buildMessage({ parts: [], stop: "end", calls }, context);
    expect(reply.tool_calls.map(({ args }) => JSON.stringify(args))).toEqual([whole, "{}"]);
    expect(reply.tool_calls.map(({ id }) => Boolean(malformedReason(reply, id)))).toEqual([false, true]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
