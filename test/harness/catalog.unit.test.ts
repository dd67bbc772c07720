import { join } from "node:path";
import { expect, test } from "vitest";
import { loadOperatorFile } from "../../src/config/operator-file.js";
import { chooseHarness, loadCatalog } from "../../src/harness/catalog.js";
import { findMissingDependency } from "../../src/harness/plugin-package.js";
import { tempDir } from "../support/index.js";
import { pluginFiles } from "./plugin-packages.js";

const pluginIds = ({ declarations }) => declarations.filter(({ plugin }) => plugin).map(({ id }) => id);
const MANIFEST = "plugins/node_modules/bad/package.json";
const harnessNamed = (id) => ({ id, activity: `Run-${id}`, thread_id: "session", module: "./adapter.js" });
const bad = (harness) => pluginFiles("bad", { harness });

test.each([
  ["is not installed", {}, "harness_not_installed", /run `npm install --prefix \S+\/plugins bad`/],
  ["has a package.json that is not JSON", { [MANIFEST]: "{" }, "invalid_plugin", /package\.json:1:\d+/],
  ["is some other package", { [MANIFEST]: '{"name":"bad"}' }, "invalid_plugin", /bad is not a Holdfast plugin/],
  [
    "is written for a later API",
    pluginFiles("bad", { holdfast: { api: 2, harnesses: "another shape" } }),
    "plugin_incompatible",
    /bad 1\.2\.3 is written for harness API 2.*upgrade Holdfast/,
  ],
  ["misspells a key", bad({ model: [] }), "invalid_plugin", /package\.json:\d+:\d+: .*the nearest is "models"/],
  ["names a module that it lacks", bad({ module: "./dist/a.js" }), "invalid_plugin", /holds no \.\/dist\/a\.js/],
  [
    "names a module outside itself",
    bad({ module: "./../first/adapter.js" }),
    "invalid_plugin",
    /a path in the package/,
  ],
  ["repeats an id", bad({ id: "First" }), "invalid_plugin", /id First is already taken by the plugin first/],
  ["repeats an activity", bad({ activity: "Execute-first" }), "invalid_plugin", /taken by the harness first/],
  ["claims a built-in id", bad({ id: "deep-agent" }), "invalid_plugin", /deep-agent is built in/],
  ["claims a built-in activity", bad({ activity: "ExecuteDeepAgent" }), "invalid_plugin", /by the harness deep-agent/],
  ["claims a built-in model", bad({ models: ["OpenAI:gpt-*"] }), "invalid_plugin", /belongs to the built-in/],
  ["claims every model", bad({ models: ["*"] }), "invalid_plugin", /Use provider:name/],
  ["claims an activity of the worker's", bad({ activity: "NextStep" }), "invalid_plugin", /NextStep is reserved/],
  [
    "has one good harness and one clash",
    pluginFiles("bad", { holdfast: { harnesses: [harnessNamed("good"), harnessNamed("first")] } }),
    "invalid_plugin",
    /id first is already taken/,
  ],
])("a plugin that %s is refused, and those around it are taken", async (_, files, code, message) => {
  const home = tempDir({ ...pluginFiles("first"), ...files, ...pluginFiles("last") });
  const catalog = await loadCatalog(home, ["first", "bad", "last"]);
  expect(pluginIds(catalog)).toEqual(["first", "last"]);
  expect(catalog.refused).toEqual([{ plugin: "bad", error: { code, message: expect.stringMatching(message) } }]);
});

test("a plugin's code does not run until its harness is created", async () => {
  const home = tempDir(pluginFiles("acme", { code: 'throw new Error("It ran.")' }));
  const catalog = await loadCatalog(home, ["acme", "acme"]);
  expect(catalog.refused).toEqual([]);
  await expect(catalog.declarations.at(-1).create()).rejects.toThrow("It ran.");
});

test("a plugin may be a directory, named from the home or in full, and its package.json may have a BOM and CRLF", async () => {
  const files = { ...pluginFiles("near"), ...pluginFiles("bad") };
  const home = tempDir({ ...files, [MANIFEST]: `\ufeff${files[MANIFEST].replaceAll("\n", "\r\n")}` });
  const catalog = await loadCatalog(home, ["./plugins/node_modules/near", join(home, MANIFEST, ".."), "./none"]);
  expect(pluginIds(catalog)).toEqual(["near", "bad"]);
  expect(catalog.refused).toMatchObject([{ plugin: "./none", error: { code: "harness_not_installed" } }]);
});

test("a package beside Holdfast is found, as a plugin and as a harness's need", async () => {
  expect((await loadCatalog(tempDir(), ["zod"])).refused[0].error.message).toMatch(/^zod is not a Holdfast plugin/);
  expect(findMissingDependency({ id: "acme", needs: { name: "zod" } })).toBeUndefined();
  expect(findMissingDependency({ id: "acme", needs: { name: "@acme/sdk", version: "2.0.0" } }).message).toContain(
    "`npm install @acme/sdk@2.0.0`",
  );
});

test.each(["acme@1.0.0", "acme; rm x", "--global", "a/../b"])("the operator's file refuses the plugin %j", (name) =>
  expect(loadOperatorFile(tempDir({ "config.json": JSON.stringify({ plugins: [name] }) }))).rejects.toThrow(
    /config\.json:1:\d+: plugins\[0\]: Use a package's name/,
  ),
);

test("an agent gets the harness it names, else its session's, else the first listed that claims its model", async () => {
  const home = tempDir({
    ...pluginFiles("wide", { harness: { models: ["acme:*"] } }),
    ...pluginFiles("narrow", { harness: { models: ["acme:large", "other:v1-*"] } }),
  });
  const [catalog, reversed] = [
    await loadCatalog(home, ["wide", "narrow"]),
    await loadCatalog(home, ["narrow", "wide"]),
  ];
  const harnessFor = (model, from = catalog) => chooseHarness(from, { model });
  expect(["acme:large", "ACME:small", "other:v1-x"].map((model) => harnessFor(model))).toEqual([
    "wide",
    "wide",
    "narrow",
  ]);
  expect(["acme:large", "acme:larger"].map((model) => harnessFor(model, reversed))).toEqual(["narrow", "wide"]);
  for (const model of [undefined, "openai:gpt-4.1", "other:v2"]) expect(harnessFor(model)).toBe("deep-agent");
  expect(harnessFor("cursor:composer-2")).toBe("cursor");
  expect(chooseHarness(catalog, { harness: "narrow", model: "acme:small" })).toBe("narrow");
  expect(chooseHarness(catalog, { sessionHarness: "narrow", model: "acme:small" })).toBe("narrow");
});

test("a harness that is not there is refused with those that are, and the plugins that might have brought it", async () => {
  const catalog = await loadCatalog(tempDir(), ["acme-plugin"]);
  const message = expect.stringMatching(/acme.*the harnesses are deep-agent.*says why acme-plugin cannot be used/);
  expect(() => chooseHarness(catalog, { harness: "acme" })).toThrow(
    expect.objectContaining({ code: "unknown_harness", message }),
  );
  expect(() => chooseHarness(catalog, { sessionHarness: "acme" })).toThrow(
    expect.objectContaining({ code: "harness_gone", message }),
  );
});

test("an ACP agent that is named as a harness is refused with the lines to write", async () => {
  const catalog = await loadCatalog(tempDir());
  expect(() => chooseHarness(catalog, { harness: "opencode" })).toThrow("`acp: {agent: opencode}`");
});

test("Cursor is unavailable on a Node that cannot run its SDK", async () => {
  const cursor = (await loadCatalog(tempDir())).declarations.find(({ id }) => id === "cursor");
  expect(["20.20.2", "22.9.0", "22.13.0"].map((node) => findMissingDependency(cursor, node)?.code)).toEqual([
    "unsupported_platform",
    "unsupported_platform",
    "harness_not_installed",
  ]);
});
