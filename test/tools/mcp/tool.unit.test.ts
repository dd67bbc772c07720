import { expect, test } from "vitest";
import { readResult } from "../../../src/tools/mcp/tool.js";

const text = (value) => ({ type: "text", text: value });
const base64 = (value) => Buffer.from(value).toString("base64");
const image = { type: "image", mimeType: "image/png", data: base64("png") };

test.each([
  ["a caption", [text("Found 1 row.")], { rows: [7] }, 'Found 1 row.\n{"rows":[7]}'],
  ["no content", [], { rows: [] }, '{"rows":[]}'],
  ["an empty text", [text("")], [1, 2], "[1,2]"],
  ["other JSON", [text('{"page":1}')], { page: 1, rows: [7] }, '{"page":1}\n{"page":1,"rows":[7]}'],
  ["a value without its name", [text("22")], { celsius: 22 }, '22\n{"celsius":22}'],
  ["the same JSON", [text('{ "b": 2, "a": 1 }')], { a: 1, b: 2 }, '{ "b": 2, "a": 1 }'],
  ["the text that it wraps", [text("hello")], { result: "hello" }, "hello"],
  ["the items that it lists", [text("1"), text("2")], { result: [1, 2] }, "1\n2"],
  ["the image that it wraps", [image], { content: [image] }, "[image 1]"],
])("structured content beside %s reaches the model once", (_name, content, structuredContent, expected) => {
  expect(readResult({ content, structuredContent }).text).toBe(expected);
});

test("an error's structured content is shown too", () => {
  const result = readResult({ content: [text("Refused.")], structuredContent: { retry_after: 5 }, isError: true });
  expect(result).toMatchObject({ failed: true, text: 'Refused.\n{"retry_after":5}' });
});

test("resources keep their address, and whatever cannot be shown is named", () => {
  const resource = (uri, rest) => ({ type: "resource", resource: { uri, ...rest } });
  const result = readResult({
    content: [
      resource("file:///a", { text: "plain" }),
      resource("file:///b", { mimeType: "application/json; charset=utf-8", blob: base64('{"é":1}') }),
      resource("file:///c", { mimeType: "image/JPG", blob: base64("jpeg") }),
      resource("file:///d", { blob: base64("??") }),
      { type: "resource_link", name: "e", uri: "file:///e", description: "The log." },
      { type: "audio", mimeType: "audio/wav", data: base64("wav") },
      { ...image, data: "" },
    ],
  });
  expect(result.media).toEqual([{ mediaType: "image/jpeg", base64: base64("jpeg") }]);
  expect(result.text.split("\n")).toEqual([
    ...["[resource file:///a]", "plain", "[resource file:///b]", '{"é":1}', "[resource file:///c]", "[image 1]"],
    "[resource file:///d]",
    "[binary content of 2 bytes left out: only text and images can be shown]",
    "[resource e: file:///e] The log.",
    "[audio/wav content of 3 bytes left out: only text and images can be shown]",
    expect.stringContaining("image/png content of 0 bytes left out"),
  ]);
});
