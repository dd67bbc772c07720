import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { checkSandbox } from "../../src/shell/sandbox/index.js";
import { startProcess } from "../support/index.js";

test("with the sandbox preset, a fix of 30 commands asks twice", { timeout: 300_000 }, async ({ skip }) => {
  skip(!process.env.CI && !(await checkSandbox()).available, "this machine has no sandbox");
  const env = { HOLDFAST_TEMPORAL_CLI: process.env.HOLDFAST_TEMPORAL_CLI };
  const example = startProcess(process.execPath, [packagePath("examples/sandboxed-fix/run.mjs")], { env });
  expect(await example.finished).toMatchObject({
    code: 0,
    stdout: [
      "Prompt 1: Execute command: git commit -m 'Give the odd cents to the first people'",
      "Prompt 2: Execute command outside the sandbox: git push origin keep-every-cent",
      "30 commands ran, with 2 prompts.",
      "The tests pass on the pushed branch.\n",
    ].join("\n"),
  });
});
