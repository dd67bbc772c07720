import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { History } from "../../../src/cli/conversation/history.js";
import { afterThisTest } from "../../support/cleanup.js";
import { tempDir } from "../../support/temp-dir.js";

const filesIn = (home: string) => readdirSync(join(home, "history")).map((name) => join(home, "history", name));

test("a directory's messages come back once each, the latest last, from files that only their owner reads", () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  afterThisTest(() => vi.useRealTimers());
  const home = tempDir();
  const history = new History(home, "/shop");
  for (const typed of ["ses_b one", "ses_a two", "ses_b three", "ses_a one"]) {
    history.add(...typed.split(" "));
    vi.advanceTimersByTime(1);
  }
  new History(home, "/blog").add("ses_c", "elsewhere");
  expect(history.read()).toEqual(["two", "three", "one"]);
  expect(filesIn(home).map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600, 0o600]);
});

test.each(['[{"text": "cut o', "{}", "[null, 1]"])("the damaged history %s counts as none", (content) => {
  const home = tempDir();
  const history = new History(home, "/shop");
  history.add("ses_a", "old");
  writeFileSync(filesIn(home)[0], content);
  history.add("ses_a", "new");
  expect(history.read()).toEqual(["new"]);
});
