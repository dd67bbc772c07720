import { expect, test } from "vitest";
import { LIMITS } from "../../src/domain/limits.js";
import { readReplyMetadata } from "../../src/models/reply-metadata.js";
import { chat, chatCall, malformedReason, messagesStream, responsesStream, serve, sse } from "./rig.js";

const nested = (levels) => `{"a":${"[".repeat(levels)}${"]".repeat(levels)}}`;

/** `JSON.stringify` cannot write such a value, so it is put into the text. */
const withValue = (events, levels) => ({ body: sse(events).replaceAll('"DEEP"', nested(levels)) });

const gemini = [
  { candidates: [{ content: { parts: [{ functionCall: { name: "execute", args: "DEEP" } }] }, finishReason: "STOP" }] },
];

test.each([
  ["local:m", chat([{ tool_calls: [chatCall("a", "DEEP")] }])],
  ["messages:m", messagesStream([[{ type: "tool_use", id: "a", name: "execute", input: "DEEP" }]])],
  ["responses:m", responsesStream([{ type: "function_call", call_id: "a", name: "execute", arguments: "DEEP" }])],
  ["gemini:gemini-3-pro", gemini],
])("%s: arguments that come as an object of any depth are refused", async (model, events) => {
  const { step } = await serve((_request, count) => withValue(events, [48, 100_000][count]));
  for (let round = 0; round < 2; round++) {
    const { reply } = await step(model, { providers: { GEMINI_API_KEY: "key" } });
    expect(malformedReason(reply, reply.tool_calls[0].id)).toContain("nested more than");
  }
});

test("a provider's metadata that nests too deeply is left out of a good reply", async () => {
  const events = chat([{ content: "Hello.", reasoning_details: [{ type: "other", data: "DEEP" }] }]);
  const { reply } = await (await serve(() => withValue(events, 100_000))).step("local:m");
  expect([reply.text, readReplyMetadata(reply).replay]).toEqual(["Hello.", undefined]);
});

test("arguments with too many values are refused, and not stored", async () => {
  const args = JSON.stringify({ a: Array(LIMITS.executions.argumentValues).fill(0) });
  const { reply } = await (await serve(() => chat([{ tool_calls: [chatCall("a", args)] }]))).step("local:m");
  expect([reply.tool_calls[0].args, malformedReason(reply, "a")]).toEqual([{}, expect.stringContaining("values")]);
});

test.each([
  ["one line", "x".repeat(65_536), "a reply of over 64 MiB"],
  [
    "pieces of one call",
    sse([{ choices: [{ delta: { tool_calls: [chatCall("a", `{"a":${" ".repeat(2000)}{}`)] } }] }]),
    "a reply of over 64 MiB",
  ],
  ["lines that are no events", "y\n".repeat(1000), "lines that are not events"],
])("a server that sends %s without end is given up on", async (_what, chunk, cause) => {
  const { step } = await serve((_request, _count, response) => {
    const fill = () => {
      while (response.write(chunk));
    };
    response.writeHead(200, { "content-type": "text/event-stream" }).on("drain", fill);
    fill();
  });
  await expect(step("local:m")).rejects.toThrow(cause);
});
