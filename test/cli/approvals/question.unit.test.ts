import { expect, test } from "vitest";
import { resolveAnswer } from "../../../src/cli/approvals/question.js";
import { LIMITS } from "../../../src/domain/limits.js";
import { markOptions } from "../../../src/domain/question.js";

test.each([
  [["Postgres", "SQLite"], " 2 ", "SQLite"],
  [["Postgres", "SQLite"], "3", "3"],
  [["Postgres", "SQLite"], "b", "b"],
  [["2", "4", "8"], "3", "3"],
  [["2 workers", "4 workers"], "2", "2"],
  [["v2", "v1"], "1", "1"],
  [["2", "4", "8"], "C", "8"],
  [["1", "c", "a"], "a", "a"],
  [null, "1", "1"],
])("among %j, typing %j answers %j", (options, typed, answer) => {
  expect(resolveAnswer({ args: { question: "Which?", options } }, typed)).toBe(answer);
});

test("no two options have the same letters", () => {
  const options = Array.from({ length: LIMITS.questions.options }, (_, index) => String(index));
  expect(new Set(markOptions(options)).size).toBe(options.length);
});
