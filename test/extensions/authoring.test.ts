import { expect, test } from "vitest";
import { extension, outputsOf, startSession } from "./fixtures.js";

const SAY = "export const say = () => 1;";

test("a syntax error is reported with its file and line, wherever in the package it is", async () => {
  const session = await startSession();
  const slip = "\nexport const sum = (1 +;\n";
  const inEntry = extension(SAY, {}, { "index.js": slip });
  const inImport = extension(`import "./lib/sum.js";\n${SAY}`, {}, { "lib/sum.js": slip });
  const inTest = extension(SAY, {}, { "a.test.js": slip });
  const execution = await session.work(
    [inEntry.define, inImport.define, inTest.define],
    [inEntry.activate, inImport.activate, inTest.test],
  );
  expect(outputsOf(execution).slice(3)).toEqual(
    ["index.js", "lib/sum.js", "a.test.js"].map((file) =>
      expect.stringMatching(new RegExp(`^${file}:2\nexport const sum = \\(1 \\+;$`, "m")),
    ),
  );
});

test("a test file that exports nothing is sent back before a person is asked", async () => {
  const session = await startSession();
  const tested = extension(SAY, {}, { "a.test.js": 'import test from "node:test";\ntest("passes", () => {});' });
  const execution = await session.begin(tested.define, tested.test);
  expect([execution.phase, outputsOf(execution)[1]]).toEqual([
    "COMPLETED",
    expect.stringContaining("a.test.js exports nothing"),
  ]);
});
