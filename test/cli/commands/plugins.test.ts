import { expect, test } from "vitest";
import { pluginFiles } from "../../harness/plugin-packages.js";
import { runCli, tempDir } from "../../support/index.js";

const FILES = {
  ...pluginFiles("acme", { harness: { models: ["acme:*"] } }),
  ...pluginFiles("broken", { code: 'setInterval(() => {}, 1000); throw new Error("No licence.\\u001b[2J")' }),
};
const plugins = (config, ...args) =>
  runCli(["plugins", ...args], { env: { HOLDFAST_HOME: tempDir({ ...FILES, "config.yaml": config }) } });

test("plugins names each harness's activity, and says why a listed plugin is not there", async () => {
  const { code, stdout } = await plugins("plugins: [acme, absent]");
  expect(code).toBe(0);
  expect(stdout).toMatch(/^deep-agent +ExecuteDeepAgent +present +built in +anthropic:\* openai:\*$/m);
  expect(stdout).toMatch(/^acme +Execute-acme +present +acme 1\.2\.3 +acme:\*$/m);
  expect(stdout).toMatch(/^harness_not_installed: The plugin absent is not installed; run `npm install --prefix/m);
});

test("plugins --check boots each harness, and fails for one that does not load", async () => {
  const { code, stdout } = await plugins("plugins: [acme, broken]", "--check");
  expect(code).toBe(1);
  expect(stdout).toMatch(/^acme +Execute-acme +boots /m);
  expect(stdout).toContain("plugin_load_failed: The harness broken failed to load (No licence.⟨ESC⟩[2J)");
});

test("plugins --json runs no plugin's code, and lists a required harness that is missing", async () => {
  const report = JSON.parse((await plugins("plugins: [broken]\nrequired_harnesses: [other]", "--json")).stdout);
  expect(report.harnesses.at(-1)).toEqual({
    id: "broken",
    activity: "Execute-broken",
    thread_id: "session",
    models: [],
    plugin: { name: "broken", version: "1.2.3" },
    status: "present",
    error: null,
  });
  expect(report).toMatchObject({ refused: [], missing: [{ id: "other", error: { code: "harness_not_installed" } }] });
});
