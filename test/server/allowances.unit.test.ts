import fc from "fast-check";
import { expect, test } from "vitest";
import { LIMITS } from "../../src/domain/limits.js";
import { createRateLimit } from "../../src/server/http/allowances.js";
import { createShapeMeter } from "../../src/server/http/json-shape.js";

test("a key gets its burst at once, then its rate, and a refusal costs it nothing", () => {
  let nowMs = 0;
  const take = createRateLimit(10, 3, () => nowMs);
  expect(["a", "a", "a", "a", "a", "b"].map(take)).toEqual([0, 0, 0, 100, 100, 0]);
  nowMs = 100;
  expect(["a", "a"].map(take)).toEqual([0, 100]);
  nowMs = 60_000;
  expect(["a", "a", "a", "a"].map(take)).toEqual([0, 0, 0, 100]);
});

test("among very many keys the quiet ones are forgotten, and a busy one is not", () => {
  const take = createRateLimit(1, 1, () => 0);
  take("quiet");
  for (let index = 0; index < LIMITS.rates.rememberedClients; index++) {
    take(`${index}`);
    take("busy");
  }
  expect(["quiet", "busy"].map(take)).toEqual([0, 1000]);
});

test("JSON text is measured as its value would be, wherever it is split", () => {
  const measureValue = (value: unknown): { values: number; depth: number } => {
    if (typeof value !== "object" || value === null) return { values: 1, depth: 0 };
    const inner = Object.values(value).map(measureValue);
    const values = inner.reduce((sum, it) => sum + it.values, 0) || 1;
    return { values: 1 + values, depth: 1 + Math.max(0, ...inner.map((it) => it.depth)) };
  };
  const json = fc.jsonValue({ stringUnit: fc.constantFrom(...'"\\,[]{}é') });
  const property = fc.property(json, fc.nat(40), (value, at) => {
    const [bytes, measure] = [Buffer.from(JSON.stringify(value)), createShapeMeter()];
    measure(bytes.subarray(0, at));
    expect(measure(bytes.subarray(at))).toEqual(measureValue(value));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
