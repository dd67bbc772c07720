import { readdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { createProject } from "../../../src/cli/demo/project.js";
import { startScriptedModel } from "../../../src/testing/scripted-model/server.js";
import { afterThisTest } from "../../support/cleanup.js";
import { startCli } from "../../support/cli.js";
import { killProcessesIn, processesIn } from "../../support/process.js";
import { tempDir } from "../../support/temp-dir.js";
import { waitFor } from "../../support/wait-for.js";
import { holdfast, startInTerminal } from "../pseudo-terminal.js";

function startDemo(env = {}) {
  const temp = tempDir();
  afterThisTest(() => killProcessesIn(temp));
  const leftovers = () => [...readdirSync(temp), ...processesIn(temp)];
  return { demo: startCli(["demo"], { env: { TMPDIR: temp, ...env } }), temp, leftovers };
}

test("with no terminal the demo plays its three scenes, ignores the user's own settings and leaves nothing behind", async () => {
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
  expect(stdout).toMatch(/Only the model is scripted.*answers its own prompts/s);
  expect(stdout).toMatch(/│ Building….*kill -9 \d+.*│ Testing….*not ok.*exit 1.*✓ The command ran once/s);
  expect(stdout).toMatch(/was swapped.*✓ Approved.*Changed: deploy\.sh.*✗ Rejected.*The swapped script never ran/s);
  expect(stdout).not.toContain("Deployed to");
  expect(stdout).toMatch(/│ Removing notes\.md.*✓ notes\.md is back.*they pass/s);
  expect([...own.requests, ...own.refusals, ...readdirSync(home), ...leftovers()]).toEqual([]);
});

test.each([
  [
    "the stack starts",
    ({ temp }) => waitFor("the keeper", () => processesIn(temp).some(({ command }) => command.includes("keeper"))),
  ],
  ["the agent works", ({ demo }) => demo.waitForOutput("Approved")],
])("Ctrl-C while %s leaves nothing behind", async (_moment, reached) => {
  const started = startDemo();
  await reached(started);
  started.demo.signal("SIGINT");
  expect(await started.demo.finished).toMatchObject({ code: 130, stderr: "" });
  expect(started.leftovers()).toEqual([]);
});

test("in a terminal the demo obeys each answer, and claims only what happened", async () => {
  const temp = tempDir();
  afterThisTest(() => killProcessesIn(temp));
  const demo = startInTerminal(holdfast("demo"), { cwd: temp, env: { TMPDIR: temp } });
  for (const [shown, key] of [
    ["sh check.sh", "r"],
    ["Approve anyway", "y"],
    ["This is the one to reject", "y"],
    ["git clean -f", "\x03"],
  ]) {
    await demo.shows(shown, "[y] approve");
    demo.type(key);
  }
  const { code, screen } = await demo.finished;
  expect(screen).toMatch(/no command to interrupt.*Still run it.*Deployed to PRODUCTION.*only on your second/s);
  expect(screen).not.toMatch(/kill -9|never ran|Removing/);
  expect([code, ...readdirSync(temp), ...processesIn(temp)]).toEqual([130]);
});

test("without git the demo says what to install", async () => {
  await expect(createProject(tempDir(), { PATH: tempDir() })).rejects.toMatchObject({ code: "git_missing" });
});
