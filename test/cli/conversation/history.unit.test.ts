import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { addToHistory, readHistory } from "../../../src/cli/conversation/history.js";
import { tempDir } from "../../support/temp-dir.js";

test("each message is kept once, the latest last, in a file that only its owner reads", () => {
  const path = join(tempDir(), "history", "a");
  for (const text of ["one", "two", "one"]) addToHistory(path, { text });
  expect(readHistory(path)).toEqual([{ text: "two" }, { text: "one" }]);
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test.each(['[{"text": "cut o', "{}", "[null, 1]"])("the damaged history %s counts as none", (content) => {
  const path = join(tempDir({ a: content }), "a");
  addToHistory(path, { text: "new" });
  expect(readHistory(path)).toEqual([{ text: "new" }]);
});
