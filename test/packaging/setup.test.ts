import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { startProcess, tempDir } from "../support/index.js";

const setUp = (env) => startProcess(process.execPath, [packagePath("scripts/setup.mjs")], { env }).finished;

test("setup links a working command in the user's home, and says when the PATH lacks it", async () => {
  const HOME = tempDir();
  expect(await setUp({ HOME })).toMatchObject({ code: 0, stdout: expect.stringContaining("export PATH=") });

  const PATH = `${HOME}/.local/bin/:${process.env.PATH}`;
  expect(await setUp({ HOME, PATH })).toMatchObject({ code: 0, stdout: expect.not.stringContaining("PATH") });
  const { stdout } = await startProcess(join(HOME, ".local/bin/holdfast"), ["--help"]).finished;
  expect(stdout).toContain("Usage: holdfast");
});

test("setup does not replace another program of the same name", async () => {
  const HOME = tempDir({ ".local/bin/holdfast": "mine" });
  expect(await setUp({ HOME })).toMatchObject({ code: 1, stderr: expect.stringContaining("another program") });
  expect(readFileSync(join(HOME, ".local/bin/holdfast"), "utf8")).toBe("mine");
});
