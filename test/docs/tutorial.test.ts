import { chmodSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { holdfast, startInTerminal } from "../cli/pseudo-terminal.js";
import { localHome } from "../local/local-home.js";
import { startProcess, writeFiles } from "../support/index.js";
import { blocksWith } from "./pages.js";

test("the tutorial's steps work in order, in a new home", async () => {
  const { root, env } = localHome();
  const model = startProcess(process.execPath, [packagePath("examples/tutorial/model.mjs")]);
  const steps = blocksWith(/^sh tutorial$/).map(({ text }) => text);
  writeFiles(root, {
    ".npmrc": "update-notifier=false\n",
    "bin/holdfast": `#!/bin/sh\nexec ${holdfast()} "$@"\n`,
    "tutorial.sh": [await model.waitForOutput(/^export .*\n/), ...steps].join("\n"),
  });
  chmodSync(join(root, "bin/holdfast"), 0o755);
  const PATH = [join(root, "bin"), process.env.PATH].join(delimiter);
  const reader = { ...env, HOME: root, PATH, PAGER: "cat" };
  const terminal = startInTerminal('bash -eu "$HOME/tutorial.sh"', { cwd: packagePath(""), env: reader });

  await terminal.shows("What may an agent run without asking you?", "[a] ask");
  terminal.type("a");
  await terminal.shows("Run this command?", "[y] approve");
  terminal.type("y");
  await terminal.shows("Now the tests again.", "[y] approve");
  terminal.type("\x03");
  await terminal.shows("[d] detach");
  terminal.type("d");
  await terminal.shows("Detached.", "[y]");
  terminal.type("y");

  const { code, screen } = await terminal.finished;
  expect(code, screen).toBe(0);
  expect(screen).toMatch(/fail 1.*Detached.*fail 0.*now add up to the bill.*^\+.*totalCents % people/ms);
  expect(readFileSync(join(root, "split-bill/src/split.js"), "utf8")).toContain("totalCents % people");
});
