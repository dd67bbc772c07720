import { readdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startScriptedModel } from "../../../src/testing/scripted-model/server.js";
import { afterThisTest } from "../../support/cleanup.js";
import { startCli } from "../../support/cli.js";
import { killProcessesIn, processesIn } from "../../support/process.js";
import { tempDir } from "../../support/temp-dir.js";
import { waitFor } from "../../support/wait-for.js";

function startDemo(env = {}) {
  const temp = tempDir();
  afterThisTest(() => killProcessesIn(temp));
  const leftovers = () => [...readdirSync(temp), ...processesIn(temp)];
  return { demo: startCli(["demo"], { env: { TMPDIR: temp, ...env } }), temp, leftovers };
}

test("with no terminal the demo fixes the bug, ignores the user's own settings and leaves nothing behind", async () => {
  const own = await startScriptedModel([]);
  onTestFinished(() => own.close());
  const home = tempDir();
  const { demo, leftovers } = startDemo({
    ...own.environment("openai"),
    HOLDFAST_HOME: home,
    HOLDFAST_URL: own.url,
    HOLDFAST_PROXY_ENDPOINT: own.url,
    TEMPORAL_ADDRESS: new URL(own.url).host,
  });
  const { code, stdout, stderr } = await demo.finished;
  expect({ code, stderr }, stdout).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(/Only the model is scripted.*approves its own commands.*fail 1.*fail 0.*they pass/s);
  expect([...own.requests, ...own.refusals, ...readdirSync(home), ...leftovers()]).toEqual([]);
});

test.each([
  [
    "the stack starts",
    ({ temp }) => waitFor("the keeper", () => processesIn(temp).some(({ command }) => command.includes("keeper"))),
  ],
  ["the agent works", ({ demo }) => demo.waitForOutput("node --test")],
])("Ctrl-C while %s leaves nothing behind", async (_moment, reached) => {
  const started = startDemo();
  await reached(started);
  started.demo.signal("SIGINT");
  expect(await started.demo.finished).toMatchObject({ code: 130, stderr: "" });
  expect(started.leftovers()).toEqual([]);
});
