import assert from "node:assert/strict";
import { test } from "node:test";
import { split } from "../src/split.js";

// The line that failed is all that these tests need of a stack trace.
Error.stackTraceLimit = 1;

test("an even bill gives equal shares", () => {
  assert.deepEqual(split(9000, 3), [3000, 3000, 3000]);
});

test("no cent is lost when the bill does not divide", () => {
  const [first, second, third] = split(10000, 3);
  assert.equal(first + second + third, 10000);
});

test("a bill needs someone to pay it", () => {
  assert.throws(() => split(9000, 0), RangeError);
});
