import { Ajv2020 } from "ajv/dist/2020.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { createToolFitter } from "../../src/models/tool-schemas.js";
import { chat, execute, refusal, serve } from "./rig.js";

function fitTools(tools, name = "m", protocol = "chat") {
  const notices = [];
  const fitted = createToolFitter((...notice) => notices.push(notice)).fit(tools, { spec: { name }, protocol });
  return { fitted, notices };
}

const withProperty = (a, more = {}) => ({
  name: "mcp__s__t",
  parameters: { type: "object", properties: { a }, ...more },
});
const $defs = { word: { type: "string" }, tree: { type: "object", properties: { child: { $ref: "#/$defs/tree" } } } };

test.each([
  ["gpt", { type: "array" }, { type: "array", items: {} }],
  ["gpt", { anyOf: [{ type: ["array", "null"] }] }, { anyOf: [{ type: ["array", "null"], items: {} }] }],
  ["gpt", { type: "array", items: [{ type: "string" }] }, { type: "array", items: { anyOf: [{ type: "string" }] } }],
  ["gpt", { type: "object", required: true }, { type: "object", properties: {} }],
  ["gpt", { type: "int", minimum: 1, exclusiveMinimum: true, description: null }, { minimum: 1 }],
  ["gpt", { type: "string", pattern: "(?!a)" }, { type: "string", description: "(Must match /(?!a)/.)" }],
  ["gpt", { $ref: "#/$defs/word" }, { $ref: "#/$defs/word" }],
  ["gpt", { $ref: "https://schemas.test/a.json" }, {}],
  ["gemini", { type: "array" }, { type: "array", items: { type: "string" } }],
  ["gemini", { type: "integer", enum: [1, 2] }, { type: "integer", description: "(One of [1,2].)" }],
  ["gemini", { type: "string", format: "uri" }, { type: "string" }],
  ["gemini", { type: "object", required: ["gone"] }, { type: "object", properties: {}, required: [] }],
  ["gemini", { $ref: "#/$defs/tree" }, { type: "object", properties: { child: { type: "object" } } }],
])("for %s, %j becomes %j", (model, given, expected) => {
  expect(fitTools([withProperty(given, { $defs })], model).fitted[0].inputSchema.properties.a).toEqual(expected);
});

test("whatever a server calls a schema becomes a valid one", () => {
  const ajv = new Ajv2020({ strict: false });
  const keyword = fc.constantFrom(
    "type",
    "items",
    "properties",
    "anyOf",
    "required",
    "enum",
    "minimum",
    "$ref",
    "$defs",
  );
  const { schema } = fc.letrec((tie) => ({
    schema: fc.dictionary(keyword, tie("value"), { maxKeys: 3 }),
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom("array", "object", "#", 1, true, null),
      tie("schema"),
      fc.array(tie("schema"), { maxLength: 2 }),
    ),
  }));
  const property = fc.property(schema, fc.constantFrom("gpt", "gemini"), (parameters, model) => {
    const [{ inputSchema }] = fitTools([{ name: "t", parameters }], model).fitted;
    expect([inputSchema.type, ajv.validateSchema(inputSchema)]).toEqual(["object", true]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each([
  ["claude-x", [withProperty({}, { properties: { "filter[a]": {} } })], 1, 'named "filter[a]"'],
  ["m", [withProperty({ anyOf: Array(5000).fill({}) })], 1, "too large"],
  ["m", Array.from({ length: 128 }, (_, n) => ({ ...withProperty({}), name: `mcp__s__${n}` })), 128, "at most 128"],
])("a tool that %s cannot be offered is left out, with the reason (%#)", (model, tools, kept, reason) => {
  const { fitted, notices } = fitTools([...tools, execute], model);
  expect([fitted.length, fitted.at(-1).name]).toEqual([kept, "execute"]);
  expect(notices).toEqual([[tools.at(-1).name, expect.stringContaining(reason)]]);
});

test.each([
  "Invalid schema for function 'mcp__s__t': no.",
  "tools.1.custom.input_schema: JSON schema is invalid",
  "GenerateContentRequest.tools[0].function_declarations[1].parameters.properties[a]: missing field",
])("a tool that the provider refuses with %j is left out, with a notice", async (message) => {
  const { step } = await serve(({ body }) =>
    body.tools.length > 1 ? refusal({ message }) : chat([{ content: "Hi." }]),
  );
  const { reply, notices } = await step("local:m", { tools: [execute, withProperty({})] });
  expect([reply.text, notices]).toEqual([
    "Hi.",
    [expect.stringMatching(/^The tool mcp__s__t is left out: the provider/)],
  ]);
});
