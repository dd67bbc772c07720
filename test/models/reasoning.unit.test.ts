// Reasoning comes in a different form from each provider, and must go back in that form.
import { expect, test } from "vitest";
import { listToolCalls } from "../../src/harness/deep-agent/conversation.js";
import { chat, chatCall, messagesStream, refusal, responsesStream, serve, thinkingBlock, toolBlock } from "./rig.js";

/** Has the first model reply with `events`, then sends the stored reply and its results to the second. */
async function converse(events, first, second = first) {
  const { step, requests } = await serve(() => events);
  const heard = await step(first);
  await step(second);
  return { ...heard, first: requests[0], sent: requests[1].body };
}

const thinking = messagesStream([
  thinkingBlock("Hm."),
  toolBlock("a", "ls"),
  [{ type: "redacted_thinking", data: "opaque" }],
  [{ type: "tool_use", id: "b", name: "execute", input: {} }],
]);

test("Anthropic gets its signed thinking back, unchanged and in its place", async () => {
  const { sent, usages, texts } = await converse(thinking, "anthropic:a");
  expect(sent.messages[1].content).toEqual([
    { type: "thinking", thinking: "Hm.", signature: "sig" },
    { type: "tool_use", id: "a", name: "execute", input: { command: "ls" } },
    { type: "redacted_thinking", data: "opaque" },
    { type: "tool_use", id: "b", name: "execute", input: {} },
  ]);
  expect(usages[0]).toMatchObject({ inputTokens: 25, cacheReadTokens: 20, outputTokens: 9 });
  expect(texts).toEqual([]);
});

test("another model gets the calls without the thinking", async () => {
  const { sent } = await converse(thinking, "anthropic:a", "anthropic:b");
  expect(sent.messages[1].content.map(({ type }) => type)).toEqual(["tool_use", "tool_use"]);
});

const noted = messagesStream([
  thinkingBlock(""),
  thinkingBlock("The build is stale."),
  toolBlock("a", "rm -r build"),
  thinkingBlock("Then the tests."),
  toolBlock("b", "npm test"),
]);

test("Claude is asked for its notes between calls, and each becomes its call's reason", async () => {
  const { first, reply, texts, sent } = await converse(noted, "anthropic:claude-sonnet-5-5");
  expect(first.body.thinking).toEqual({ type: "adaptive", display: "updates" });
  expect(first.headers["anthropic-beta"]).toBe("thinking-display-updates-2026-08-18");
  expect(listToolCalls(reply).map(({ request }) => request.rationale)).toEqual([
    "The build is stale.",
    "Then the tests.",
  ]);
  expect(texts.join("")).toBe("The build is stale.\n\nThen the tests.");
  expect(sent.messages[1].content[0]).toEqual({ type: "thinking", thinking: "", signature: "sig" });
});

test("behind a gateway that drops the beta, the notes come from the summarised thinking", async () => {
  const unknown = refusal({ message: "thinking.adaptive.display: Input should be 'summarized' or 'omitted'" });
  const { step, requests } = await serve(({ body }) => (body.thinking.display === "updates" ? unknown : noted));
  const { reply, texts } = await step("anthropic:claude-opus-5-5");
  expect([requests[1].body.thinking.display, requests[1].headers["anthropic-beta"]]).toEqual(["summarized", undefined]);
  expect([listToolCalls(reply)[0].request.rationale, texts]).toEqual(["The build is stale.", []]);
});

test.each(["claude-haiku-4-5", "claude-sonnet-4-6", "glm-5"])("%s is not asked for notes", async (name) => {
  const { first } = await converse(thinking, `anthropic:${name}`);
  expect([first.body.thinking, first.headers["anthropic-beta"]]).toEqual([undefined, undefined]);
});

const reasoningItem = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "opaque" };
const callItem = { type: "function_call", call_id: "a", name: "execute", arguments: '{"command":"ls"}' };
const said = {
  type: "message",
  id: "msg_1",
  phase: "commentary",
  content: [{ type: "output_text", text: "Looking." }],
};
const encrypted = responsesStream([reasoningItem, said, { ...callItem, id: "fc_1" }]);

test.each(["openai:gpt-6.1-sol", "azure:my-deployment"])(
  "%s stores nothing, and gets its encrypted reasoning and its phases back",
  async (id) => {
    const { sent } = await converse(encrypted, id);
    expect(sent).toMatchObject({ store: false, include: ["reasoning.encrypted_content"] });
    expect(sent.input.slice(1, 4)).toEqual([reasoningItem, { ...said, id: undefined, role: "assistant" }, callItem]);
  },
);

test.each([
  ["anthropic:a", thinking, { message: "messages.1.content.0: Invalid `signature` in `thinking` block." }],
  ["openai:gpt-6.1-sol", encrypted, { code: "invalid_encrypted_content", message: "It could not be verified." }],
])(
  "reasoning that %s no longer accepts is left out for good, and later reasoning is kept",
  async (id, events, error) => {
    const { step, requests } = await serve((_request, serial) => (serial === 1 ? refusal(error) : events));
    for (let steps = 0; steps < 4; steps++) await step(id);
    expect(requests.map(({ body }) => JSON.stringify(body).split('"opaque"').length - 1)).toEqual([0, 1, 0, 1, 2]);
  },
);

test.each(["reasoning_content", "reasoning"])("reasoning that came in %s goes back in that field", async (field) => {
  const events = chat([{ [field]: "H" }, { [field]: "m." }, { tool_calls: [chatCall("a", "{}")] }]);
  const { sent } = await converse(events, "local:m");
  expect(sent.messages[1]).toEqual({
    role: "assistant",
    content: null,
    tool_calls: [expect.anything()],
    [field]: "Hm.",
  });
});

test("a server that sends reasoning and refuses it back gets none", async () => {
  const events = chat([{ reasoning_content: "Hm.", tool_calls: [chatCall("a", "{}")] }]);
  const unsupported = refusal({ message: "'messages.1': property 'reasoning_content' is unsupported" });
  const { step } = await serve(({ body }) => (body.messages[1]?.reasoning_content ? unsupported : events));
  await step("local:m");
  expect((await step("local:m")).reply.tool_calls).toHaveLength(1);
});

test.each(["openrouter:anthropic/claude-sonnet-5.5", "openai:any"])(
  "%s gets its reasoning_details back, each block in one piece",
  async (id) => {
    const block = { type: "reasoning.text", format: "anthropic-claude-v1", index: 0 };
    const sealed = { type: "reasoning.encrypted", data: "opaque", id: "a", index: 0 };
    const pieces = [
      { ...block, text: "H", signature: "" },
      { ...block, text: "m." },
      { ...block, signature: "sig" },
      sealed,
    ];
    const deltas = pieces.map((piece) => ({ reasoning: piece.text, reasoning_details: [piece] }));
    const { sent } = await converse(chat([...deltas, { tool_calls: [chatCall("a", "{}")] }]), id);
    expect(sent.messages[1].reasoning_details).toEqual([{ ...block, text: "Hm.", signature: "sig" }, sealed]);
  },
);

test("Gemini gets the signature of each call back over Chat Completions", async () => {
  const extra_content = { google: { thought_signature: "sig" } };
  const events = chat([{ tool_calls: [chatCall("a", "{}", { extra_content }), chatCall("b", "{}")] }]);
  const { sent } = await converse(events, "local:gemini");
  expect(sent.messages[1].tool_calls.map((call) => call.extra_content)).toEqual([extra_content, undefined]);
  expect(sent.messages[1]).not.toHaveProperty("reasoning_content");
});

test("Gemini gets the signature of each call back over its own protocol", async () => {
  const parts = [{ functionCall: { name: "execute", args: { command: "ls" } }, thoughtSignature: "sig" }];
  const { sent } = await converse(
    [{ candidates: [{ content: { parts }, finishReason: "STOP" }] }],
    "gemini:gemini-3.8-flash",
  );
  expect(sent.contents[1]).toMatchObject({ role: "model", parts });
  expect(sent.contents[2].parts[0].functionResponse.name).toBe("execute");
});
