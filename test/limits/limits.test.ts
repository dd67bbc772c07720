// vitest.config.ts runs this file with a cap on the heap. A test's timeout is the cap on time.
import { readFileSync } from "node:fs";
import { getHeapStatistics } from "node:v8";
import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { LIMITS } from "../../src/domain/limits.js";
import { TESTED_ELSEWHERE } from "./elsewhere.js";
import { APPROVALS } from "./trials/approvals.js";
import { COMMANDS } from "./trials/commands.js";
import { ENGINES } from "./trials/engines.js";
import { EXTENSIONS } from "./trials/extensions.js";
import { REQUESTS } from "./trials/requests.js";
import { STREAMS } from "./trials/streams.js";
import { TOOLS } from "./trials/tools.js";
import { USER_FILES } from "./trials/user-files.js";
import { VIEWS } from "./trials/views.js";
import { UNTRIED } from "./untried.js";

const TRIALS = {
  ...USER_FILES,
  ...REQUESTS,
  ...COMMANDS,
  ...TOOLS,
  ...ENGINES,
  ...EXTENSIONS,
  ...VIEWS,
  ...APPROVALS,
  ...STREAMS,
};

const VALUES = new Map(
  Object.entries(LIMITS).flatMap(([group, limits]) =>
    Object.entries(limits).map(([name, value]) => [`${group}.${name}`, value]),
  ),
);

test("every limit has a trial, a test elsewhere or a place among the untried, and only one of them", () => {
  const untried = Object.entries(UNTRIED).flatMap(([group, names]) => names.map((name) => `${group}.${name}`));
  expect([...Object.keys(TRIALS), ...Object.keys(TESTED_ELSEWHERE), ...untried].sort()).toEqual(
    [...VALUES.keys()].sort(),
  );
});

test("each test that is named for a limit exists, and refers to it", () => {
  const wrong = Object.entries(TESTED_ELSEWHERE).filter(([name, [file, title, mark = name.split(".")[1]]]) => {
    const tests = readFileSync(packagePath(`test/${file}.test.ts`), "utf8").split(/^ *test[.(]/m);
    return !tests.some((source) => source.includes(title) && source.includes(mark));
  });
  expect(wrong).toEqual([]);
});

test("the trials run under a cap on the heap", () => {
  expect(getHeapStatistics().heap_size_limit).toBeLessThan(512 * 2 ** 20);
});

test.for(Object.keys(TRIALS))("%s holds just below and far above", async (name) => {
  await TRIALS[name](VALUES.get(name));
});
