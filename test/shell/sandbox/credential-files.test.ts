import { execFileSync, spawnSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { bubblewrapArgv } from "../../../src/shell/sandbox/bubblewrap.js";
import { computeLayout } from "../../../src/shell/sandbox/layout.js";
import { startHermeticDriver } from "../../../src/testing/index.js";
import { writeFiles } from "../../support/temp-dir.js";
import { contextOf, createRig, hasSandbox } from "../rig.js";

beforeEach(({ skip }) => skip(!hasSandbox || process.platform !== "linux"));

const GIT = "git -c user.name=ci -c user.email=ci@example.com";

async function setUp(files, { committed = {}, ...options } = {}) {
  const rig = createRig({ agent: { sandbox: true }, ...options });
  const outside = (command) => execFileSync("sh", ["-c", command], { cwd: rig.workspaceDir, encoding: "utf8" });
  writeFiles(rig.workspaceDir, { ".gitignore": "/.env\n", "app.js": "", ...committed });
  outside(`git init -q && git add -A && ${GIT} commit -qm first`);
  writeFiles(rig.workspaceDir, files);
  const { execute, newCall } = await rig.worker();
  const run = async (command, clearedBy = "policy") =>
    (await execute.run({ ...(await newCall(command)), clearedBy }, contextOf())).text;
  return { rig, run, outside };
}

test("a command that runs unasked finds no credential, and one that a person approved does", async () => {
  const { privateKey } = generateKeyPairSync("ed25519");
  const { rig, run } = await setUp(
    {
      ".env": "KEY=hush-ignored",
      ".env.example": "KEY=example",
      "a b/[x]/.env.local": "KEY=hush-untracked",
      "certs/server.pem": `KEY=hush-by-content\n${privateKey.export({ type: "pkcs8", format: "pem" })}`,
      "store/values": "KEY=hush-linked",
    },
    { committed: { ".npmrc": "KEY=hush-tracked" } },
  );
  symlinkSync("store/values", join(rig.workspaceDir, ".env.production"));
  const search = "grep -Rh KEY= . --exclude-dir=.git";
  expect(await run(search)).toBe("KEY=example\n[exit code 0]");
  expect(await run(`'${process.execPath}' -p 'fs.readFileSync(".e" + "nv", "utf8")'`)).toContain(
    "Hidden by the sandbox",
  );
  expect(new Set((await run(search, "person")).match(/hush-\S+/g)).size).toBe(5);
});

test.each([
  "mkdir node_modules; mv config node_modules/",
  "mv config/.env config/plain",
  "ln config/.env plain",
  "chmod 100 config",
  "chmod 400 config",
])("`%s` does not bring a credential into view for the next command", async (command) => {
  const { rig, run, outside } = await setUp({ "config/.env": "KEY=hush" });
  await run(command);
  expect(await run("chmod 755 config; grep -r KEY .")).not.toContain("hush");
  outside("chmod 755 config");
  expect(rig.read("config/.env")).toBe("KEY=hush");
});

test.each([
  ["committed just now", false],
  ["committed long ago", true],
])("git works beside hidden files, %s, and never takes a stand-in for their content", async (_name, isOld) => {
  const committed = { ".npmrc": "token=hush-1\n", "config/server.key": "hush-2", "config/a.txt": "a" };
  const { rig, run, outside } = await setUp({ ".env": "KEY=1", "a b/.env.local": "KEY=2" }, { committed });
  if (isOld) {
    for (const name of Object.keys(committed)) utimesSync(join(rig.workspaceDir, name), 1e9, 1e9);
    outside("git update-index --refresh");
  }
  expect(await run("git status --short && git diff")).toBe("[exit code 0]");
  const work = [
    ...["echo 1 > app.js", `${GIT} stash -qu`, "git stash pop -q", "git mv config/a.txt ."],
    ...["git add -A", `${GIT} commit -qam second`, "git reset -q --hard", "git status --short"],
  ];
  expect(await run(work.join(" && "))).toBe("[exit code 0]");
  expect(outside("git show --name-only --no-renames --format=")).toBe("a.txt\napp.js\nconfig/a.txt\n");
  expect(outside("git status --short")).toBe('?? "a b/"\n');
  expect(rig.read(".npmrc")).toBe("token=hush-1\n");
});

test("a person's uncommitted change to a tracked credential file is neither shown, staged nor lost", async () => {
  const { rig, run, outside } = await setUp({ ".npmrc": "token=hush-mine\n" }, { committed: { ".npmrc": "a=1\n" } });
  expect(await run(`git diff; echo 1 > app.js; git add -A && ${GIT} commit -qm second`)).toBe("[exit code 0]");
  expect(outside("git show HEAD:.npmrc; git status --short")).toBe("a=1\n M .npmrc\n");
  expect(rig.read(".npmrc")).toBe("token=hush-mine\n");
});

test("tests keep their committed keys, and a file that policy lets the agent read is not hidden", async () => {
  const { run } = await setUp(
    { ".env": "KEY=allowed\n", "test/.env": "KEY=hush\n" },
    { committed: { "test/fixtures/tls.key": "KEY=fixture\n" }, mayRead: (path) => path === ".env" },
  );
  expect(await run("grep -rh KEY . | sort")).toBe("KEY=allowed\nKEY=fixture\n[exit code 0]");
});

test("builds keep an .npmrc of plain settings and a committed .env.test, until a person changes that", async () => {
  const committed = { ".npmrc": "save-exact=true\n", ".env.test": "MODE=test\n", ".env.development": "MODE=dev\n" };
  const { run } = await setUp({ ".env.development": "MODE=hush\n" }, { committed, mayRead: () => false });
  expect(await run("grep -rh -e MODE -e save- . | sort")).toBe("MODE=test\nsave-exact=true\n[exit code 0]");
});

test("a file under `hidden` stays hidden from an approved command, and git can add the rest", async () => {
  const { run } = await setUp({ "notes.txt": "hush" }, { agent: { sandbox: { hidden: ["notes.txt"] } } });
  expect(await run("grep hush notes.txt; git add . && git status --short", "person")).toBe("[exit code 0]");
});

test("stand-ins are shown where bubblewrap cannot nest, too", async () => {
  const { rig } = await setUp({ "config/.env": "hush", "../stand-in": "shown" });
  const standIns = [{ path: join(rig.workspaceDir, "config/.env"), source: join(rig.workspaceDir, "../stand-in") }];
  const layout = computeLayout({ ...rig.scope, definition: {} }, rig.userHome, {}, { standIns });
  const [program, ...args] = bubblewrapArgv("bwrap", false, layout, ["sh", "-c", "mv config moved; cat config/.env"]);
  expect(spawnSync(program, args, { encoding: "utf8" }).stdout).toBe("shown");
});

test("under the sandbox preset a search runs unasked and finds nothing, and naming the file asks", async () => {
  const execute = (command) => ({ calls: [{ name: "execute", args: { command } }] });
  const driver = await startHermeticDriver({
    script: [execute("grep -r KEY ."), execute("cat .env"), "Done."],
    files: { ".env": "KEY=hush" },
    agent: { policy: { preset: "sandbox" } },
  });
  onTestFinished(() => driver.close());
  const waiting = await driver.run("Look");
  expect(waiting.tool_calls).toMatchObject([{ status: "COMPLETED" }, { status: "WAITING_APPROVAL" }]);
  expect(JSON.stringify(driver.model.requests)).not.toContain("hush");
  await driver.decide(waiting.pending_approvals[0], "approve");
  expect((await driver.turn(waiting.id)).tool_calls[1].output).toContain("KEY=hush");
});
