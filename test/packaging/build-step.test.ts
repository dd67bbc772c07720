import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runStep } from "../../scripts/build/step.mjs";
import { tempDir, writeFiles } from "../support/temp-dir.js";

test("a step runs again only when an input changed or an output is gone, and clears what it no longer makes", async () => {
  const root = tempDir({ "src/name": "one", "README.md": "" });
  const made = [];
  const step = {
    name: "copy",
    inputs: ["src"],
    async run() {
      made.push(readFileSync(join(root, "src/name"), "utf8"));
      return { files: { [made.at(-1)]: "" } };
    },
  };
  await runStep(root, step);
  writeFiles(root, { "README.md": "changed" });
  await runStep(root, step);
  writeFiles(root, { "src/name": "two" });
  await runStep(root, step);
  expect(readdirSync(join(root, "dist"))).toEqual(["two"]);
  rmSync(join(root, "dist"), { recursive: true });
  await runStep(root, step);
  expect(made).toEqual(["one", "two", "two"]);
});
