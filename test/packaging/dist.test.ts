import { readFileSync, realpathSync } from "node:fs";
import { basename } from "node:path";
import { expect, test } from "vitest";
import { filesUnder } from "../../scripts/build/step.mjs";
import { distPath, packagePath } from "../../src/config/dist.js";
import { readBuildRecord } from "../../src/config/manifest.js";
import { runCli, startProcess } from "../support/index.js";

const read = (path) => readFileSync(path, "utf8");
const declared = JSON.parse(read(packagePath("package.json")));
const code = () => filesUnder(distPath("")).filter((path) => path.endsWith(".js"));

test("whatever runs in Node is loaded from a declared dependency, where audits and overrides reach it", () => {
  // esbuild heads each module's code with its path.
  const headed = code().flatMap((path) => read(path).match(/^\/\/ (src|node_modules)\/.*/gm) ?? []);
  expect(headed).toContain("// src/cli/main.ts");
  expect(headed.filter((heading) => heading.includes("node_modules"))).toEqual([]);

  const { externals } = readBuildRecord();
  expect(externals).toContain("deepagents");
  expect(externals.filter((name) => !(name in { ...declared.dependencies, ...declared.peerDependencies }))).toEqual([]);
});

test("the manifest of the real build names what the bundles hold and what is installed", async () => {
  const { packages, externals } = JSON.parse((await runCli(["manifest", "--json"])).stdout);
  const pinned = (name) => ({ name, version: { ...declared.dependencies, ...declared.devDependencies }[name] });
  expect(packages).toEqual(expect.arrayContaining(["preact", "@temporalio/workflow"].map(pinned)));
  expect(externals).toEqual(
    expect.arrayContaining(["deepagents", "zod", "better-sqlite3", "@temporalio/worker"].map(pinned)),
  );
  expect(externals).toContainEqual({ name: "pg-protocol", version: expect.any(String) });
  expect(packages.filter(({ name }) => /^(better-sqlite3|vitest|esbuild|@cursor\/sdk)$/.test(name))).toEqual([]);

  const notices = read(distPath("THIRD-PARTY-NOTICES.txt"));
  expect(packages.filter(({ name, version }) => !notices.includes(`\n${name} ${version} (`))).toEqual([]);
});

test("nothing in dist/ names a path of the machine that built it", () => {
  // A checkout at a short path such as /app would match by chance, so each is looked for with what would follow it.
  const places = ["src", "node_modules"].map((name) => `${realpathSync(packagePath(name))}/`);
  const withMaps = (text) => text + atob(/sourceMappingURL=data:[^,]*,([\w+/=]+)\s*$/.exec(text)?.[1] ?? "");
  const leaking = filesUnder(distPath("")).filter((path) => places.some((it) => withMaps(read(path)).includes(it)));
  expect(leaking).toEqual([]);
});

test("the supervisor is one file that needs only Node", () => {
  const imported = [...read(distPath("supervisor.js")).matchAll(/^import .*?"([^"]+)"/gm)].map(([, name]) => name);
  expect(imported).toContain("node:child_process");
  expect(imported.filter((name) => !name.startsWith("node:"))).toEqual([]);
});

test("the command starts from a small part of the code", () => {
  const loaded = new Set([distPath("cli.js")]);
  for (const path of loaded) {
    for (const [, name] of read(path).matchAll(/^(?:import|\} from) .*?"(\.\/[^"]+)";$/gm)) loaded.add(distPath(name));
  }
  const sizes = [...loaded].map((path) => [basename(path), read(path).length]);
  expect(read(distPath("cli.js"))).toContain("Start with: holdfast run");
  expect(
    sizes.reduce((sum, [, size]) => sum + size, 0),
    JSON.stringify(sizes),
  ).toBeLessThan(250_000);
});

test("the library's entries share one HoldfastError", async () => {
  const script = `
    const [main, client] = await Promise.all(["", "/client"].map((entry) => import("${declared.name}" + entry)));
    console.log(main.HoldfastError.name, main.HoldfastError === client.HoldfastError);`;
  const { finished } = startProcess(process.execPath, ["--input-type=module", "-e", script], { cwd: packagePath("") });
  expect(await finished).toMatchObject({ stdout: "HoldfastError true\n" });
});
