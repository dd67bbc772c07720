import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { bundle } from "../../scripts/build/bundle.mjs";
import { writeManifest } from "../../scripts/build/manifest.mjs";
import { runStep } from "../../scripts/build/step.mjs";
import { listInstalled } from "../../src/config/manifest.js";
import { tempDir } from "../support/temp-dir.js";

const packageAt = (directory, name, version, code, more = {}) => ({
  [`${directory}/package.json`]: JSON.stringify({ name, version, license: "MIT", type: "module", ...more }),
  [`${directory}/index.js`]: code,
  [`${directory}/LICENSE`]: `Terms of ${name} ${version}`,
});

const project = (main) => ({
  "package.json": JSON.stringify({ name: "app", version: "3.0.0", dependencies: { native: "2.0.0" } }),
  "node_modules/.keep": "",
  "src/main.js": main,
});

async function build(files, links = {}) {
  const root = tempDir(files);
  for (const [link, target] of Object.entries(links)) {
    mkdirSync(dirname(join(root, link)), { recursive: true });
    symlinkSync(join(root, target), join(root, link));
  }
  const options = { entryPoints: ["src/main.js"], platform: "node", external: ["native"] };
  writeManifest(root, [await runStep(root, { name: "app", inputs: ["src"], run: () => bundle(root, options) })]);
  const read = (name) => readFileSync(join(root, "dist", name), "utf8");
  return { manifest: JSON.parse(read("manifest.json")), notices: read("THIRD-PARTY-NOTICES.txt") };
}

const MAIN = 'import "node:fs"; import "native/sub"; import "@scope/top"; import "shared"; import { x } from "unused";';
const top = (at) => packageAt(at, "@scope/top", "1.0.0", 'import "shared"; import "deep"; console.log("top");');
const shared = (at, version) => packageAt(at, "shared", version, `console.log("${version}");`);
const deep = (at) => packageAt(at, "deep", "0.1.0", 'console.log("deep");');
const unused = (at) => packageAt(at, "unused", "1.0.0", "export const x = 1;");

const NPM_LAYOUT = {
  ...project(MAIN),
  ...top("node_modules/@scope/top"),
  ...shared("node_modules/shared", "10.0.0"),
  ...shared("node_modules/@scope/top/node_modules/shared", "9.0.0"),
  ...deep("node_modules/deep"),
  ...unused("node_modules/unused"),
};

test("the manifest lists, in order, the packages whose bytes are bundled, and the externals apart", async () => {
  const { manifest, notices } = await build(NPM_LAYOUT);
  expect(manifest).toEqual({
    version: "3.0.0",
    build: expect.stringMatching(/^[0-9a-f]{16}$/),
    packages: [
      { name: "@scope/top", version: "1.0.0" },
      { name: "deep", version: "0.1.0" },
      { name: "shared", version: "9.0.0" },
      { name: "shared", version: "10.0.0" },
    ],
    externals: ["native"],
  });
  expect(notices.match(/Terms of .*/g)).toEqual(manifest.packages.map((it) => `Terms of ${it.name} ${it.version}`));
});

test("the lists are the same under pnpm's layout as under npm's", async () => {
  const stored = (id, name) => `node_modules/.pnpm/${id}/node_modules/${name}`;
  const { manifest } = await build(
    {
      ...project(MAIN),
      ...top(stored("@scope+top@1.0.0", "@scope/top")),
      ...shared(stored("shared@10.0.0", "shared"), "10.0.0"),
      ...shared(stored("shared@9.0.0", "shared"), "9.0.0"),
      ...deep(stored("deep@0.1.0", "deep")),
      ...unused(stored("unused@1.0.0", "unused")),
    },
    {
      "node_modules/@scope/top": stored("@scope+top@1.0.0", "@scope/top"),
      "node_modules/shared": stored("shared@10.0.0", "shared"),
      "node_modules/unused": stored("unused@1.0.0", "unused"),
      [stored("@scope+top@1.0.0", "shared")]: stored("shared@9.0.0", "shared"),
      [stored("@scope+top@1.0.0", "deep")]: stored("deep@0.1.0", "deep"),
    },
  );
  expect(manifest).toEqual({ ...(await build(NPM_LAYOUT)).manifest, build: manifest.build });
});

test("a package.json inside a package does not rename it, and a copy that it ships is listed too", async () => {
  const copy = "dist/node_modules/.pnpm/@in+side@2.1.0_peer@1.0.0/node_modules/@in/side/index.js";
  const { manifest } = await build({
    ...project('import "outer";'),
    ...packageAt("node_modules/outer", "outer", "1.0.0", `import "./esm/part.js"; import "./${copy}";`),
    "node_modules/outer/esm/package.json": JSON.stringify({ name: "outer-esm", version: "0.0.0" }),
    "node_modules/outer/esm/part.js": "console.log(1);",
    [`node_modules/outer/${copy}`]: "console.log(2);",
  });
  expect(manifest.packages).toEqual([
    { name: "@in/side", version: "2.1.0" },
    { name: "outer", version: "1.0.0" },
  ]);
});

test("the externals include what they depend on, in every installed version", () => {
  const root = tempDir({
    ...packageAt("node_modules/native", "native", "2.0.0", "", { peerDependencies: { old: "1", absent: "1" } }),
    ...packageAt("node_modules/old", "old", "1.0.0", "", { dependencies: { native: "1" } }),
    ...packageAt("node_modules/old/node_modules/native", "native", "1.0.0", "", { dependencies: { old: "1" } }),
    ...unused("node_modules/unused"),
  });
  expect(listInstalled(["optional", "native"], join(root, "main.js"))).toEqual([
    { name: "native", version: "1.0.0" },
    { name: "native", version: "2.0.0" },
    { name: "old", version: "1.0.0" },
    { name: "optional", version: null },
  ]);
});

test("a linked workspace package is credited under its own name", async () => {
  const files = { ...project('import "deep";'), ...deep("packages/deep") };
  const { manifest } = await build(files, { "node_modules/deep": "packages/deep" });
  expect(manifest.packages).toEqual([{ name: "deep", version: "0.1.0" }]);
});

test.each([
  ["an installed package without a package.json", { "node_modules/bare/index.js": "console.log(1);" }, {}],
  ["a package without a version", packageAt("node_modules/bare", "bare", undefined, "console.log(1);"), {}],
  [
    "a linked package whose nearest package.json is the project's",
    { "packages/bare/index.js": "console.log(1);" },
    { "node_modules/bare": "packages/bare" },
  ],
  [
    "a linked package whose nearest package.json is another linked package's",
    { ...deep("packages/deep"), "packages/deep/bare/index.js": "console.log(1);" },
    { "node_modules/deep": "packages/deep", "node_modules/bare": "packages/deep/bare" },
  ],
])("%s fails the build", async (_, files, links) => {
  await expect(build({ ...project('import "bare";'), ...files }, links)).rejects.toThrow(
    /bare\/index\.js is bundled, but its package has no package\.json of its own with a name and a version/,
  );
});
