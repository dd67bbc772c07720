import fc from "fast-check";
import { expect, test } from "vitest";
import { formatJsonLines } from "../../src/server/http/json-lines.js";

test("any values come out as JSON.stringify writes them, one to a line", () => {
  const entry = fc.record({ details: fc.jsonValue(), absent: fc.constant(undefined) });
  fc.assert(
    fc.property(fc.array(entry), (values) => {
      expect([...formatJsonLines(values)].join("")).toBe(values.map((it) => `${JSON.stringify(it)}\n`).join(""));
    }),
    { seed: 16 },
  );
});

test("a long text comes in small chunks, and reads back whole wherever it is cut", () => {
  const value = { texts: ['😀"\n\0'.repeat(200_000)] };
  const chunks = [...formatJsonLines([value])].map((chunk) => Buffer.from(chunk));
  expect(Math.max(...chunks.map(({ length }) => length))).toBeLessThan(300_000);
  expect(JSON.parse(Buffer.concat(chunks).toString())).toEqual(value);
});
