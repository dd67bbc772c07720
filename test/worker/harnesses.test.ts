import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { installExample, pluginFiles } from "../harness/plugin-packages.js";
import { runCli, startTemporal, startTestStack, type TestTemporal, tempDir, writeFiles } from "../support/index.js";
import { sh } from "../turn/driver.js";

const BROKEN = pluginFiles("broken", {
  code: 'Promise.reject(new Error("Dropped.")); setInterval(() => {}, 1000); export default () => import("acme-sdk");',
});

const AS_NODE_20 = "--import data:text/javascript,Object.defineProperty(process.versions,`node`,{value:`20.3.0`})";

let temporal: TestTemporal;
beforeAll(async () => {
  temporal = await startTemporal();
});
afterAll(() => temporal.close());

test("a plugin installed from its tarball runs behind the gate beside broken ones, until it is taken away", async () => {
  const script = [{ calls: [sh("echo x >> log")] }, "Done."];
  const stack = await startTestStack({ temporal, script, provider: "openai", worker: false });
  await installExample(join(stack.home, "plugins"));
  writeFiles(stack.home, { ...BROKEN, "config.yaml": "plugins: [absent, broken, holdfast-harness-mini]\n" });
  await Promise.all([stack.server.restart(), stack.worker.start()]);
  expect(stack.worker.records()).toContainEqual(expect.objectContaining({ msg: "plugin.refused", plugin: "absent" }));

  await expect(stack.submit("Work", { agent: { harness: "mimi" } })).rejects.toMatchObject({ code: "unknown_harness" });
  const doomed = await stack.submit("Work", { agent: { harness: "broken" } });
  expect((await stack.waitForPhase(doomed.id, "FAILED")).error).toEqual({
    code: "plugin_load_failed",
    message: expect.stringMatching(/Cannot find package 'acme-sdk'.*reinstall broken 1\.2\.3/),
  });

  const { id, harness, session_id } = await stack.submit("Work", { model: "mini:small" });
  expect(harness).toBe("mini");
  await stack.decide((await stack.waitForApprovals(id))[0]);
  expect((await stack.waitForPhase(id, "COMPLETED")).result).toBe("Done.");
  expect(readFileSync(join(stack.workspace, "log"), "utf8")).toBe("x\n");
  expect(stack.model.requests.map(({ model }) => model)).toEqual(["small", "small"]);

  await stack.worker.stop();
  const orphan = await stack.submit("More", { session_id });
  writeFiles(stack.home, { "config.yaml": "" });
  await stack.worker.start();
  expect((await stack.waitForPhase(orphan.id, "FAILED")).error).toEqual({
    code: "harness_gone",
    message: expect.stringContaining("the harness mini, which is no longer there"),
  });
});

test.each([
  ["is not listed", "required_harnesses: [acme]", {}, /acme is required.*list its plugin/],
  ["is not installed", "plugins: [acme]", { HOLDFAST_REQUIRED_HARNESSES: "deep-agent, acme" }, /npm install --prefix/],
  ["does not load", "plugins: [broken]\nrequired_harnesses: [broken]", {}, /harness broken failed to load/],
  ["cannot run on this Node", "required_harnesses: [cursor]", { NODE_OPTIONS: AS_NODE_20 }, /cursor needs Node 22/],
])("a worker does not start when a harness that it requires %s", async (_, config, env, message) => {
  const home = tempDir({ ...BROKEN, "config.yaml": config });
  const worker = await runCli(["worker"], { env: { HOLDFAST_HOME: home, TEMPORAL_ADDRESS: temporal.address, ...env } });
  expect(worker).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
  expect(worker.stdout).not.toContain("runner.started");
});

test("a worker that runs only deep-agent imports no other engine and no plugin", async () => {
  const imports = join(tempDir(), "imports");
  const stack = await startTestStack({
    temporal,
    homeFiles: { ...pluginFiles("acme"), "config.yaml": "plugins: [acme]" },
    workerEnv: {
      IMPORTS_FILE: imports,
      NODE_OPTIONS: `--import ${new URL("fixtures/record-imports.mjs", import.meta.url)}`,
    },
  });
  // A bundle heads each module in it with that module's path.
  const modulesOf = (url: string) =>
    /\/dist\/chunk-\w+\.js$/.test(url) ? (readFileSync(fileURLToPath(url), "utf8").match(/^\/\/ \S+$/gm) ?? []) : [url];
  const ENGINE =
    /src\/harness\/(deep-agent|acp|cursor|external|bridge)\/|node_modules\/(acme|@cursor|@agentclientprotocol)\//;
  const enginesLoaded = () => {
    const modules = readFileSync(imports, "utf8").split("\n").flatMap(modulesOf);
    return [...new Set(modules.flatMap((path) => ENGINE.exec(path)?.slice(1).filter(Boolean) ?? []))].sort();
  };

  await stack.waitForPhase((await stack.submit("Work")).id, "COMPLETED");
  expect(enginesLoaded()).toEqual(["deep-agent"]);

  await stack.waitForPhase((await stack.submit("Work", { agent: { harness: "acme" } })).id, "COMPLETED");
  expect(enginesLoaded()).toEqual(["acme", "deep-agent"]);

  // No ACP agent has this name, so nothing is started; but the harness has to be loaded to find that out.
  const unlisted = await stack.submit("Work", { agent: { harness: "acp", acp: { agent: "unlisted" } } });
  await stack.waitForPhase(unlisted.id, "FAILED");
  expect(enginesLoaded()).toEqual(["@agentclientprotocol", "acme", "acp", "bridge", "deep-agent", "external"]);
});
