import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { checkSandbox } from "../../src/shell/sandbox/sandbox.js";
import { machineHas, startProcess } from "../support/index.js";

test("with the sandbox preset, a fix of 30 commands asks twice", { timeout: 300_000 }, async ({ skip }) => {
  skip(!machineHas((await checkSandbox()).available), "this machine has no sandbox");
  const example = startProcess(process.execPath, [packagePath("examples/sandboxed-fix/run.mjs")]);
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
