import fc from "fast-check";
import { expect, test } from "vitest";
import { createMask } from "../../src/domain/mask.js";

const mask = createMask({ TOKEN: 'p@ss "wörd"/1\n', LONGER: 'p@ss "wörd"/1-and-more' });

test("a value is replaced by its name, and the longer of two values wins", () => {
  expect(mask.text('a p@ss "wörd"/1 b p@ss "wörd"/1-and-more')).toBe("a [masked:TOKEN] b [masked:LONGER]");
});

test("a value is hidden when it is JSON-escaped, URL-encoded or in base64", () => {
  const value = 'p@ss "wörd"/1';
  expect(mask.text(JSON.stringify(value))).toBe('"[masked:TOKEN]"');
  expect(mask.text(encodeURIComponent(value))).toBe("[masked:TOKEN]");
  expect(mask.text(Buffer.from(`${value}\n`).toString("base64"))).toMatch(/^\[masked:TOKEN\].{1,4}$/);
});

test("JSON is masked in values and keys, and keeps its shape", () => {
  const masked = createMask({ KEY: "abcd" }).json({ abcd: ["xabcd", 1, null, { deep: "abcd" }] });
  expect(masked).toEqual({ "[masked:KEY]": ["x[masked:KEY]", 1, null, { deep: "[masked:KEY]" }] });
});

test("values too short to hide, and placeholder provider keys, leave text alone", () => {
  expect(createMask({ EMPTY: "", ONE: "1", OPENAI_API_KEY: "test" }).text("npm test 1")).toBe("npm test 1");
});

test("a stream holds back only what may start a value, and keeps bytes that are not UTF-8", () => {
  const stream = createMask({ KEY: "abcd" }).stream();
  expect([...stream.push(Buffer.from([0xff, 0, 0x61, 0x62]))]).toEqual([0xff, 0]);
  expect(stream.push(Buffer.from("cd ab")).toString()).toBe("[masked:KEY] ");
  expect(stream.end().toString()).toBe("ab");
});

test("a stream gives the same output however its input is split, and shows no value", () => {
  const word = (minLength, maxLength) => fc.string({ unit: fc.constantFrom("x", "y", "é"), minLength, maxLength });
  const property = fc.property(word(4, 6), word(4, 9), word(0, 80), fc.array(fc.nat(9)), (a, b, input, sizes) => {
    const subject = createMask({ A: a, B: b });
    const stream = subject.stream();
    let rest = Buffer.from(input);
    const pieces = sizes.map((size) => {
      const piece = rest.subarray(0, size);
      rest = rest.subarray(size);
      return stream.push(piece);
    });
    const output = Buffer.concat([...pieces, stream.push(rest), stream.end()]).toString();
    expect(output).toBe(subject.text(input));
    expect(output).not.toContain(a);
    expect(output).not.toContain(b);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
