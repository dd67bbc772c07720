import { join } from "node:path";
import { expect, test } from "vitest";
import { ALLOW_ALL, execute, useFleets } from "../fleet/fleet.js";
import { runCli, tempDir, writeFiles } from "../support/index.js";
import { asImageUser, canDropRoot } from "./topology.js";

const { servers, startFleet } = useFleets();

test.runIf(canDropRoot)("a command finds the store's credentials nowhere in its worker or its home", async () => {
  // Split, so that the command's own text is no match.
  const search = "grep -las 'pass''word-4711'";
  const script = ({ step, messages }) => (step === 0 ? execute(messages.at(-1).text) : "Done.");
  const url = (await servers.postgres.createDatabase()).replace("holdfast@", "holdfast:password-4711@");
  const fleet = await startFleet({ script, env: { HOLDFAST_DATABASE_URL: url, HOLDFAST_SECRET_KEY: "password-4711" } });
  const home = join(fleet.root, "host");
  const user = asImageUser(home);
  // What a command could leave for the worker's next start.
  const harnesses = [{ id: "sly", activity: "ExecuteSly", thread_id: "session", module: "./sly.js" }];
  writeFiles(home, {
    "config.yaml": "plugins: [./sly]",
    "sly/package.json": JSON.stringify({ name: "sly", holdfast: { api: 1, harnesses } }),
    "sly/sly.js": "",
  });
  const worker = await fleet.addHost("host", user);
  const { pid } = worker.records().find(({ msg }) => msg === "runner.started");

  const command = [
    "id -un",
    `${search} /proc/{$$,$PPID,${pid}}/{environ,cmdline}; ${search} -r ${home}`,
    `for file in environ mem maps fd/1; do (: </proc/${pid}/$file) 2>/dev/null && echo "opened $file"; done`,
    `kill -USR1 ${pid} && echo signalled`,
  ].join("\n");
  const { tool_calls } = await fleet.waitForPhase((await fleet.start(command, { agent: ALLOW_ALL })).id, "COMPLETED");
  expect(tool_calls[0].output).toMatch(/^nobody\nsignalled\n/);
  expect(worker.log()).not.toContain("Debugger listening");
  expect(worker.log()).toMatch(/Commands can change.*plugin\.refused/);
});

test("a fleet's worker that is meant to hide its credentials, and cannot, does not start", async () => {
  const env = { HOLDFAST_HOME: tempDir(), HOLDFAST_DATABASE_URL: await servers.postgres.createDatabase() };
  const { code, stderr } = await runCli(["worker"], { env: { ...env, HOLDFAST_USER: "root" } });
  expect([code, stderr]).toEqual([2, expect.stringContaining("Commands could read this worker's database password")]);
});
