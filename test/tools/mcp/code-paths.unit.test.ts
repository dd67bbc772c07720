import { symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { findCodePaths } from "../../../src/tools/mcp/code-paths.js";
import { tempDir } from "../../support/index.js";

const PROGRAMS = ["node", "python3", "npx", "uvx", "uv", "docker", "make", "sh", "github-mcp-server"];

/** `<in>` stands for the workspace and `<out>` for a directory beside it. Gives the watched paths. */
function watched(line, { cwd = "<in>", env = {}, files = {} } = {}) {
  const root = tempDir({
    ...Object.fromEntries(PROGRAMS.map((name) => [`bin/${name}`, ""])),
    "bin/wrapped-mcp": "#!/bin/sh\nexec node server.js\n",
    "out/server.js": 'import "./lib.js";',
    "out/lib.js": "",
    "out/reaches-in.js": 'import "./deeper.js";',
    "out/deeper.js": 'import "../in/src/app.js";',
    "out/from-cwd.js": 'await import(join(process.cwd(), "tools.js"));',
    "in/src/app.js": "",
    "in/plugins/a.js": "",
    "in/memory.json": "{}",
    "in/setup.py": "",
    ...files,
  });
  symlinkSync(join(root, "in/src/app.js"), join(root, "out/link.js"));
  const fill = (text) => text.replace(/<(in|out)>/g, (_all, name) => join(root, name));
  const ownEnv = Object.fromEntries(Object.entries(env).map(([name, value]) => [name, fill(value)]));
  const PATH = [ownEnv.PATH, join(root, "bin")].filter(Boolean).join(":");
  const launch = { argv: line.split(" ").map(fill), cwd: fill(cwd), env: { ...ownEnv, PATH }, ownEnv };
  return findCodePaths(launch, join(root, "in")).map((path) => relative(join(root, "in"), path) || "everything");
}

test.each([
  ["node src/app.js"],
  ["node ."],
  ["./src/app.js"],
  ["node <in>/src/app.js", { cwd: "<out>" }],
  ["node <out>/link.js"],
  ["node <out>/reaches-in.js", { cwd: "<out>" }],
  ["node <out>/from-cwd.js"],
  ["node --import tsx <out>/server.js"],
  ["node <out>/server.js --plugin-dir <in>/src"],
  ["node <out>/server.js src/app.js"],
  ["node <out>/server.js --config=memory.json"],
  ["node <out>/server.js", { env: { NODE_OPTIONS: "--require dotenv/config" } }],
  ["python3 <out>/server.py", { env: { PYTHONPATH: "<out>:" } }],
  ["python3 -m my_server", { files: { "in/my_server/__main__.py": "" } }],
  ["npx tsx <out>/server.js"],
  ["npx my-mcp", { files: { "in/package.json": '{"bin":{"my-mcp":"src/app.js"}}' } }],
  ["uv run server"],
  ["uvx --from . my-mcp"],
  ["docker run -v <in>:/app image"],
  ["make serve"],
  ["wrapped-mcp"],
  ["sh -c cd\t<in>;make", { cwd: "<out>" }],
])("`%s` (%j) can load anything in the workspace", (line, options) => {
  expect(watched(line, options)).toEqual(["everything"]);
});

test.each([
  ["node <out>/server.js <in> src"],
  ["node <out>/server.js", { env: { MEMORY_FILE: "<in>/memory.json", NODE_OPTIONS: "--max-old-space-size=512" } }],
  ["<out>/server.js"],
  ["github-mcp-server stdio"],
  ["uvx mcp-server-git --repository ."],
  ["docker run -i --rm image"],
  ["make serve", { cwd: "<out>" }],
])("`%s` (%j) loads nothing from it, but what a version manager reads", (line, options) => {
  expect(watched(line, options).filter((path) => !/version|nvmrc|mise/.test(path))).toEqual([]);
});

test.each([
  ["npx -y @acme/mcp@1.2 .", {}, ["package.json", ".npmrc", "node_modules/.bin"]],
  ["npx my-mcp", { files: { "in/node_modules/my-mcp/index.js": "" } }, ["package.json", ".npmrc", "node_modules"]],
  ["python3 -u -m mcp_server_time", { files: { "in/json/__init__.py": "" } }, ["json", "setup.py"]],
  ["github-mcp-server", { env: { PATH: "<in>/bin" } }, ["bin"]],
])("`%s` (%j) depends on %j", (line, options, paths) => {
  expect(watched(line, options).filter((path) => !/version|nvmrc|mise/.test(path))).toEqual(paths);
});
