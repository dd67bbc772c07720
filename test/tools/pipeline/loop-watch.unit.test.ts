import { expect, test } from "vitest";
import { repeatsAtEnd } from "../../../src/tools/pipeline/pipeline.js";

test.each([
  ["", 0],
  ["abc", 1],
  ["baaa", 3],
  ["aaab", 1],
  ["xababab", 3],
  ["cabcabc", 2],
  ["abcdabcd", 1],
])("the calls %j end in %i repeats", (calls, repeats) => {
  expect(repeatsAtEnd([...calls])).toBe(repeats);
});
