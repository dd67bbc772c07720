import { readFileSync, realpathSync } from "node:fs";
import { basename } from "node:path";
import { expect, test } from "vitest";
import { filesUnder } from "../../scripts/build/step.mjs";
import { distPath, packagePath } from "../../src/config/dist.js";
import { runCli, startProcess } from "../support/index.js";

const read = (path) => readFileSync(path, "utf8");
const declared = JSON.parse(read(packagePath("package.json")));
const code = () => filesUnder(distPath("")).filter((path) => path.endsWith(".js"));

test("the manifest of the real build names every package that the bundles say they hold", async () => {
  const { packages, externals } = JSON.parse((await runCli(["manifest", "--json"])).stdout);
  // esbuild heads each module's code with its path: a second witness, apart from the metafile.
  const heading = /^\/\/ .*node_modules\/((?:@[^/]+\/)?[^/]+)\/.*\n(?!\n)/gm;
  const headed = new Set(code().flatMap((path) => [...read(path).matchAll(heading)].map(([, name]) => name)));
  expect(headed).toContain("deepagents");
  expect(packages.map(({ name }) => name)).toEqual(expect.arrayContaining([...headed]));

  const pinned = (name) => ({ name, version: { ...declared.dependencies, ...declared.devDependencies }[name] });
  expect(packages).toEqual(expect.arrayContaining(["deepagents", "zod", "@temporalio/workflow"].map(pinned)));
  expect(externals).toEqual(expect.arrayContaining(["better-sqlite3", "@temporalio/worker"].map(pinned)));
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
  const loaded = new Set([distPath("command.js")]);
  for (const path of loaded) {
    for (const [, name] of read(path).matchAll(/^(?:import|\} from) .*?"(\.\/[^"]+)";$/gm)) loaded.add(distPath(name));
  }
  const sizes = [...loaded].map((path) => [basename(path), read(path).length]);
  expect(sizes.length).toBeGreaterThan(1);
  expect(
    sizes.reduce((sum, [, size]) => sum + size, 0),
    JSON.stringify(sizes),
  ).toBeLessThan(250_000);
});

test.each(["--help", "--version"])("the bin answers %s as the command itself does", async (flag) => {
  const direct = await startProcess(process.execPath, [distPath("command.js"), flag]).finished;
  expect(direct.stdout).toContain(flag === "--help" ? "Usage: holdfast" : declared.version);
  expect(await runCli([flag])).toEqual(direct);
});

test("the library's entries share one HoldfastError", async () => {
  const script = `
    const [main, client] = await Promise.all(["", "/client"].map((entry) => import("${declared.name}" + entry)));
    console.log(main.HoldfastError.name, main.HoldfastError === client.HoldfastError);`;
  const { finished } = startProcess(process.execPath, ["--input-type=module", "-e", script], { cwd: packagePath("") });
  expect(await finished).toMatchObject({ stdout: "HoldfastError true\n" });
});
