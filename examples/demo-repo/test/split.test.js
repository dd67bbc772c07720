import assert from "node:assert/strict";
import { test } from "node:test";
import { split } from "../src/split.js";

test("an even bill gives equal shares", () => {
  assert.deepEqual(split(9000, 3), [3000, 3000, 3000]);
});

test("no cent is lost when the bill does not divide", () => {
  assert.deepEqual(split(10000, 3), [3334, 3333, 3333]);
});

test("a bill needs someone to pay it", () => {
  assert.throws(() => split(9000, 0), RangeError);
});
