// `npm start` installs with the real npm. Here it does so for a project of one package, from registries that fail.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { satisfies } from "semver";
import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { findOnPath } from "../../src/os/programs.js";
import { afterThisTest, startProcess, tempDir } from "../support/index.js";

const INSTALL = `(await import(${JSON.stringify(packagePath("scripts/install.mjs"))})).ensureInstalled(process.cwd())`;
const PYTHON = execFileSync("python3", ["-c", "import sys; print(sys.executable)"], { encoding: "utf8" }).trim();
const dependencies = { needed: "1.0.0" };

/** The last line of an install that fails. With no `status`, the server hangs up on every request. */
async function advice({ status, files, programs = [] }) {
  const server = createServer((_, reply) => (status ? reply.writeHead(status).end("{}") : reply.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  afterThisTest(() => server.close());
  const url = `http://127.0.0.1:${server.address().port}`;
  const cwd = tempDir({ ...files, "bin/.keep": "" });
  for (const program of [...["node", "npm", "sh"].map((name) => findOnPath(name, process.env)), ...programs])
    symlinkSync(program, join(cwd, "bin", basename(program)));
  const env = {
    PATH: join(cwd, "bin"),
    HOME: cwd,
    npm_config_registry: url,
    npm_config_fetch_retries: "0",
    npm_config_update_notifier: "false",
    NODEJS_ORG_MIRROR: url,
  };
  const args = [
    "-i",
    ...Object.entries(env).map((pair) => pair.join("=")),
    "node",
    "--input-type=module",
    "-e",
    INSTALL,
  ];
  const { code, stderr } = await startProcess("env", args, { cwd }).finished;
  expect(code).toBe(1);
  return stderr.trim().split("\n").at(-1);
}

const project = (manifest, packages = {}) => ({
  "package.json": JSON.stringify({ name: "project", ...manifest }),
  "package-lock.json": JSON.stringify({ lockfileVersion: 3, packages: { "": manifest, ...packages } }),
});
const NEEDS_REGISTRY = project({ dependencies }, { "node_modules/needed": { version: "1.0.0" } });
const NEEDS_COMPILER = {
  ...project({}),
  "binding.gyp": '{ "targets": [{ "target_name": "a", "sources": ["a.cc"] }] }',
};

test.each([
  ["a registry that hangs up", { files: NEEDS_REGISTRY }, "did not answer"],
  ["a registry that wants a login", { files: NEEDS_REGISTRY, status: 401 }, "your login"],
  ["a mirror without the package", { files: NEEDS_REGISTRY, status: 404 }, "lacks a package"],
  ["a missing lock file", { files: { "package.json": "{}" } }, "package-lock.json"],
  ["a machine without Python", { files: NEEDS_COMPILER }, "install python3"],
  ["headers that cannot be fetched", { files: NEEDS_COMPILER, programs: [PYTHON] }, "npm_config_nodedir="],
])("an install that fails on %s says what helps", async (_, machine, expected) => {
  expect(await advice(machine)).toContain(expected);
});

test("no package that is installed warns of its engine on a current Node 20", () => {
  const { packages } = JSON.parse(readFileSync(packagePath("package-lock.json"), "utf8"));
  const warning = Object.entries(packages).filter(([, { engines }]) => !satisfies("20.19.0", engines?.node ?? "*"));
  expect(warning.map(([path]) => path)).toEqual([]);
});
