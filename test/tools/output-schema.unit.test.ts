import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { checkOutputSchema, resultArguments } from "../../src/tools/output-schema.js";

const verdict = {
  type: "object",
  properties: { level: { enum: ["low", "high"] }, on: { type: "string", format: "date" } },
  required: ["level"],
  additionalProperties: false,
};

test("a result that fits the schema is accepted unchanged, even a falsy one", () => {
  expect(resultArguments(verdict).parse({ result: { level: "low" } })).toEqual({ result: { level: "low" } });
  expect(resultArguments({ type: "null" }).parse({ result: null })).toEqual({ result: null });
});

test.each([
  [{}, "under the key `result`"],
  [{ result: {} }, "required property 'level'"],
  [{ result: { level: "mid" } }, 'result/level must be equal to one of the allowed values (["low","high"])'],
  [{ result: { level: "low", extra: 1 } }, '("extra")'],
  [{ result: { level: "low", on: "soon" } }, 'result/on must match format "date"'],
])("the model is told what is wrong with %j", (args, fault) => {
  expect(() => resultArguments(verdict).parse(args)).toThrow(
    expect.objectContaining({ code: "invalid_arguments", message: expect.stringContaining(fault) }),
  );
});

test("a schema cannot switch validation off by calling itself asynchronous", () => {
  expect(() => resultArguments({ $async: true, type: "string" }).parse({ result: 1 })).toThrow("must be string");
});

test("draft 7 keeps its own meaning of items", () => {
  const tool = resultArguments({ $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] });
  expect(tool.parse({ result: ["a", 1] })).toEqual({ result: ["a", 1] });
  expect(() => tool.parse({ result: [1] })).toThrow("result/0 must be string");
});

test("references still resolve in the schema that the model is shown", () => {
  const { inputSchema } = resultArguments({
    type: "object",
    properties: { name: { $ref: "#/$defs/name" }, children: { type: "array", items: { $ref: "#" } } },
    $defs: { name: { type: "string" } },
  });
  const fits = new Ajv2020().compile(inputSchema);
  expect(fits({ result: { name: "a", children: [{ name: "b" }] } })).toBe(true);
  expect(fits({ result: { name: "a", children: [{ name: 1 }] } })).toBe(false);
});

test.each([
  ["an unknown type", { type: "text" }],
  ["a broken pattern", { pattern: "(" }],
  ["a reference to another document", { $ref: "other.json" }],
  ["an unknown dialect", { $schema: "draft-03" }],
  ["too much text", { description: "x".repeat(100_000) }],
])("a schema with %s is refused", (_fault, schema) => {
  expect(() => checkOutputSchema(schema)).toThrow(expect.objectContaining({ code: "invalid_request" }));
});
