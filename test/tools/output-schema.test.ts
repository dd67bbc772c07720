import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { checkAgainstSchema } from "../../src/tools/jobs/schema.js";
import { checkOutputSchema, resultArguments } from "../../src/tools/output-schema.js";

/** Checks arguments as the pipeline does. */
async function accept(schema, args) {
  const { parse, validate } = resultArguments(schema);
  await validate(parse(args));
  return parse(args);
}

const verdict = {
  type: "object",
  properties: { level: { enum: ["low", "high"] }, on: { type: "string", format: "date" } },
  required: ["level"],
  additionalProperties: false,
};

test("a result that fits the schema is accepted unchanged, even a falsy one", async () => {
  expect(await accept(verdict, { result: { level: "low" } })).toEqual({ result: { level: "low" } });
  expect(await accept({ type: "null" }, { result: null })).toEqual({ result: null });
});

test.each([
  [{}, "under the key `result`"],
  [{ result: {} }, "required property 'level'"],
  [{ result: { level: "mid" } }, 'result/level must be equal to one of the allowed values (["low","high"])'],
  [{ result: { level: "low", extra: 1 } }, '("extra")'],
  [{ result: { level: "low", on: "soon" } }, 'result/on must match format "date"'],
])("the model is told what is wrong with %j", async (args, fault) => {
  await expect(accept(verdict, args)).rejects.toThrow(
    expect.objectContaining({ code: "invalid_arguments", message: expect.stringContaining(fault) }),
  );
});

test("a schema cannot switch validation off by calling itself asynchronous", async () => {
  await expect(accept({ $async: true, type: "string" }, { result: 1 })).rejects.toThrow("must be string");
});

test("draft 7 keeps its own meaning of items", async () => {
  const schema = { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] };
  expect(await accept(schema, { result: ["a", 1] })).toEqual({ result: ["a", 1] });
  await expect(accept(schema, { result: [1] })).rejects.toThrow("result/0 must be string");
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
])("a schema with %s is refused", async (_fault, schema) => {
  await expect(checkOutputSchema(schema)).rejects.toThrow(expect.objectContaining({ code: "invalid_request" }));
});

const WORDS = String.raw`^(\w+\s?)*$`;
const SENTENCE = "The quick brown fox jumps over the lazy dog and then it runs far away.";

test.each([
  ["pattern", { pattern: WORDS }, SENTENCE, SENTENCE.slice(0, -1), "must match pattern"],
  ["a lookahead", { pattern: `^(?=.*fox)${WORDS}` }, SENTENCE, SENTENCE.slice(0, -1), "must match pattern"],
  ["a backreference", { pattern: String.raw`^(\w)\1$` }, "ab", "aa", "must match pattern"],
  [
    "patternProperties",
    { patternProperties: { [WORDS]: true }, additionalProperties: false },
    { [SENTENCE]: 1 },
    { "two words": 1 },
    "must NOT have additional properties",
  ],
  ["a format", { format: "url" }, `http://${"a".repeat(5000)} `, "https://example.com/a", 'must match format "url"'],
  [
    "uniqueItems",
    { uniqueItems: true },
    [{ a: 1, b: 2 }, 1, { b: 2, a: 1 }],
    Array.from({ length: 50_000 }, (_, id) => ({ id })),
    "must NOT have duplicate items",
  ],
])("%s gives the right answer where a plain check could take for ever", async (_name, schema, bad, good, fault) => {
  await checkOutputSchema(schema);
  await expect(accept(schema, { result: bad })).rejects.toThrow(fault);
  await expect(accept(schema, { result: good })).resolves.toBeDefined();
});

test("a reference that goes in a circle is named as the cause", async () => {
  await expect(accept({ $ref: "#" }, { result: 1 })).rejects.toThrow("goes in a circle");
});

/** Each definition refers twice to the next. */
function doubling(last) {
  const twice = (level) => ({ allOf: Array(2).fill({ $ref: `#/$defs/${level + 1}` }) });
  return { $ref: "#/$defs/0", $defs: { ...Array.from({ length: 60 }, (_, level) => twice(level)), 60: last } };
}

test.each([
  ["time", doubling({ minimum: 0 }), { cpuSeconds: 1 }, "checking it takes over 1 s of CPU"],
  ["memory", doubling({ minimum: 2 }), { heapMb: 32, cpuSeconds: 60 }, "checking it needs over 32 MB of memory"],
])("a check that runs out of %s says so, and other checks go on meanwhile", async (_name, schema, bounds, cause) => {
  const subject = { name: "result", value: 1 };
  const endless = checkAgainstSchema({ schema, subject }, bounds);
  expect(await checkAgainstSchema({ schema: { type: "number" }, subject })).toEqual({ violations: [] });
  expect(await endless).toEqual({ unusable: cause });
});
