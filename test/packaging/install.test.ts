import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { expectMainJobOnEachProtocol } from "../real-models/three-protocols.js";
import { afterThisTest, killProcessesIn, processesIn, startProcess, tempDir, writeFiles } from "../support/index.js";

const NOT_IN_A_CLONE = new Set(["node_modules", "dist", ".cache", ".git"]);
const TIMEOUT_MS = 600_000;

const CONSUMER = `
import { createDeepAgentAdapter, createHarnessActivities, HoldfastError } from "@holdfast/runner";
import { createClient } from "@holdfast/runner/client";
import { startScriptedModel } from "@holdfast/runner/testing";

// @ts-expect-error A client needs a token.
export const tokenless = () => createClient({ url: "http://127.0.0.1" });
const exported = [createDeepAgentAdapter, createHarnessActivities, HoldfastError, createClient, startScriptedModel];
console.log(exported.map((it) => typeof it).join(" "));
`;

async function run(cwd, command, args, env = {}) {
  const { code, stdout, stderr } = await startProcess(command, args, { cwd, env }).finished;
  expect(code, `${command} ${args.join(" ")}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
}

/**
 * The developer's own environment, for its registry and proxy. Install scripts do run, but better-sqlite3's is
 * handed the checkout's binary as its prebuilt one: compiling it again would take minutes each time.
 */
async function npmEnvironment() {
  const sqlite = packagePath("node_modules/better-sqlite3");
  const { version } = JSON.parse(readFileSync(join(sqlite, "package.json"), "utf8"));
  const prebuilds = tempDir();
  const name = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`;
  await run(sqlite, "tar", ["-czf", join(prebuilds, name), "build/Release/better_sqlite3.node"]);
  return {
    ...Object.fromEntries(
      Object.entries(process.env).filter(([key]) => !/^(npm_(package|lifecycle)|NODE_ENV)/.test(key)),
    ),
    npm_config_local_prefix: undefined,
    npm_config_better_sqlite3_local_prebuilds: prebuilds,
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
  };
}

async function repositoryOfThisCheckout() {
  const repository = tempDir();
  for (const name of readdirSync(packagePath("")).filter((it) => !NOT_IN_A_CLONE.has(it))) {
    cpSync(packagePath(name), join(repository, name), { recursive: true, verbatimSymlinks: true });
  }
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "All"]]) await run(repository, "git", args);
  return repository;
}

// One test, so that the second install finds the dependencies of the first in place.
test("the package installs outside the checkout, from its tarball and from a git URL", {
  timeout: TIMEOUT_MS,
}, async () => {
  const env = await npmEnvironment();
  const project = tempDir({ "package.json": '{ "type": "module" }', "use.ts": CONSUMER, "tmp/.keep": "" });
  afterThisTest(() => killProcessesIn(project));
  const holdfast = (...args) => run(project, "node_modules/.bin/holdfast", args, { TMPDIR: join(project, "tmp") });

  const packed = await run(packagePath(""), "npm", ["pack", "--json", "--pack-destination", project], env);
  const [{ filename, files }] = JSON.parse(packed);
  expect(files.filter(({ path }) => /^(src|test|scripts)\//.test(path))).toEqual([]);
  await run(project, "npm", ["install", `./${filename}`], env);

  expect(await holdfast("demo")).toContain("they pass");
  expect(processesIn(project)).toEqual([]);
  expect(readdirSync(join(project, "tmp")).filter((name) => name.startsWith("holdfast"))).toEqual([]);

  await expectMainJobOnEachProtocol(join(project, "node_modules/.bin/holdfast"), join(project, "main-job"));

  const typeRoots = [packagePath("node_modules/@types")];
  const compilerOptions = { module: "nodenext", strict: true, types: ["node"], typeRoots };
  writeFiles(project, { "tsconfig.json": JSON.stringify({ compilerOptions, files: ["use.ts"] }) });
  await run(project, packagePath("node_modules/.bin/tsc"), []);
  expect(await run(project, process.execPath, ["use.js"])).toBe(`${Array(5).fill("function").join(" ")}\n`);

  const fromTarball = JSON.parse(await holdfast("manifest", "--json"));
  const repository = await repositoryOfThisCheckout();
  writeFiles(project, { "node_modules/@holdfast/runner/from-tarball": "" });
  await run(project, "npm", ["install", `@holdfast/runner@git+file://${repository}`], env);
  expect(existsSync(join(project, "node_modules/@holdfast/runner/from-tarball"))).toBe(false);
  expect(JSON.parse(await holdfast("manifest", "--json"))).toEqual({ ...fromTarball, build: expect.any(String) });
});
