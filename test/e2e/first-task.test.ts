import { execSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startScriptedModel } from "../../src/testing/index.js";
import { holdfast, startInTerminal } from "../cli/pseudo-terminal.js";
import { localHome } from "../local/local-home.js";
import { hasSandbox } from "../shell/rig.js";
import { afterThisTest, tempDir, writeFiles } from "../support/index.js";

const PROJECT = {
  ".gitignore": "node_modules\n*.log\n",
  "package.json": JSON.stringify({
    scripts: { start: "node server.js", test: "node test.js" },
    dependencies: { shout: "1.0.0" },
  }),
  "greeting.js": 'module.exports = require("shout")("hello");\n',
  "server.js": `require("node:http")
    .createServer((_, reply) => reply.end(require("./greeting.js")))
    .listen(3000, "127.0.0.1", () => console.log("listening"));`,
  "test.js": 'require("node:assert").equal(require("./greeting.js"), "WELCOME"); console.log("1 passed");',
};

const execute = (command: string) => ({ calls: [{ name: "execute", args: { command } }] });
const edit = { file_path: "greeting.js", old_string: "hello", new_string: "welcome" };

const STEPS = [
  execute("ls && git status --short && cat *.json"),
  execute("npm install 2>&1 | tail -5"),
  { calls: [{ name: "edit_file", args: edit }] },
  execute("npm start > server.log 2>&1 &\nuntil grep -q listening server.log; do sleep 0.1; done"),
  execute(`node -e 'fetch("http://127.0.0.1:3000").then((r) => r.text()).then((t) => console.log("It says", t))'`),
  execute("CI=1 npm test"),
  execute(`git add -A && git commit -m "$(cat <<'END'\nWelcome the visitor\nEND\n)"`),
  "Done.",
];

/** An npm registry with one package. */
async function startRegistry(): Promise<string> {
  const manifest = { name: "shout", version: "1.0.0" };
  const dir = tempDir({
    "package/package.json": JSON.stringify(manifest),
    "package/index.js": "module.exports = (text) => text.toUpperCase();",
  });
  const tarball = execSync("tar -czf - package", { cwd: dir });
  const server = createServer(({ url, headers }, reply) => {
    const versions = { "1.0.0": { ...manifest, dist: { tarball: `http://${headers.host}/shout.tgz` } } };
    reply.end(url === "/shout.tgz" ? tarball : JSON.stringify({ name: "shout", versions }));
  });
  afterThisTest(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}

test.runIf(hasSandbox && process.platform === "linux")(
  "in a new home, one answer lets an agent install, edit, call its server, test and commit",
  async () => {
    const { root, cwd, env } = localHome();
    const model = await startScriptedModel(STEPS);
    afterThisTest(() => model.close());
    writeFiles(cwd, PROJECT);
    writeFiles(root, {
      "user/.npmrc": `registry=${await startRegistry()}\naudit=false\nupdate-notifier=false\n`,
      "user/.gitconfig": "[user]\nname = The User\nemail = user@example.com\n",
    });
    const user = { ...env, ...model.environment(), HOME: join(root, "user") };
    const git = (args: string) => execSync(`git ${args}`, { cwd, env: { PATH: process.env.PATH, ...user } }).toString();
    git("init -q && git add . && git commit -qm first");

    const terminal = startInTerminal(`exec ${holdfast("run", "Welcome the visitor")}`, { cwd, env: user });
    await terminal.shows("[s] sandbox (recommended)");
    terminal.type("s");
    // Any further prompt would wait for ever.
    const { code, screen } = await terminal.finished;

    expect(code, screen).toBe(0);
    expect(screen).toMatch(/added 1 package.*It says WELCOME.*1 passed/s);
    expect(git("log -1 --format='%an %ae: %s'")).toBe("The User user@example.com: Welcome the visitor\n");
    expect(git("status --short")).toBe("");
    expect(readFileSync(join(cwd, "greeting.js"), "utf8")).toContain("welcome");
  },
);
