import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createLog } from "../../../src/local/keeper/launch.js";
import { tempDir } from "../../support/temp-dir.js";

test("a log keeps its latest lines in two files of bounded size", () => {
  const directory = tempDir();
  const log = createLog(join(directory, "worker.log"), 10);
  for (let line = 100; line < 199; line++) log(`${line}\n`);
  const files = readdirSync(directory).map((name) => [name, readFileSync(join(directory, name), "utf8")]);
  expect(Object.fromEntries(files)).toEqual({ "worker.log.1": "196\n197\n", "worker.log": "198\n" });
});
