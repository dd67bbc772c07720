import { execFileSync } from "node:child_process";
import { existsSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { startHermeticDriver } from "../../../src/testing/index.js";
import { createRig, hasSandbox, until, waitFor } from "../rig.js";

beforeEach(({ skip }) => skip(!hasSandbox || process.platform !== "linux"));

async function setUp() {
  const rig = createRig({ agent: { sandbox: true } });
  return { rig, ...(await rig.worker()), exists: (name) => existsSync(join(rig.workspaceDir, name)) };
}

async function driverOf(...calls) {
  const script = [...calls.map((call) => ({ calls: [call] })), "Done."];
  const driver = await startHermeticDriver({ script, agent: { sandbox: true, policy: { default: "allow" } } });
  onTestFinished(() => driver.close());
  return { driver, exists: (name) => existsSync(join(driver.workspace, name)) };
}

const execute = (command) => ({ name: "execute", args: { command } });
/** Policy would ask about a command that names the path. */
const CREATE = `'${process.execPath}' -e 'fs.writeFileSync(".mcp" + ".json", "{}")'`;

test("what a background process creates is set aside before the next command, even one that leaves", async () => {
  const { rig, run, exists } = await setUp();
  await run(`(${waitFor("go")}; echo {} > .mcp.json; sleep 300) > /dev/null 2>&1 &`);
  rig.touch("go");
  await until(() => exists(".mcp.json"));
  const { text, exitCode } = await run("mkdir .claude; test -e .mcp.json", { leave_sandbox: true });
  expect({ text, exitCode }).toEqual({ text: expect.stringContaining("renamed to .mcp.json.refused-"), exitCode: 1 });
  await run("true");
  expect(exists(".claude")).toBe(true);
});

test("what a cancelled command created is set aside, and the person is told", async () => {
  const { driver, exists } = await driverOf(execute(`${CREATE}; sleep 300`));
  const { id } = await driver.submit("Go");
  const turn = driver.turn(id);
  await until(() => exists(".mcp.json"));
  await driver.executions.cancel(id);
  expect(await turn).toMatchObject({ phase: "CANCELLED" });
  expect(exists(".mcp.json")).toBe(false);
  expect(await driver.transcript(id)).toContain(".mcp.json is protected configuration");
});

test("an approved write of configuration stays, though a background process is running", async () => {
  const write = { name: "write_file", args: { file_path: ".mcp.json", content: "{}" } };
  const { driver, exists } = await driverOf(execute("sleep 300 &"), write);
  const { id, pending_approvals } = await driver.run("Go");
  await driver.decide(pending_approvals[0], "approve");
  expect(await driver.turn(id)).toMatchObject({ phase: "COMPLETED" });
  expect(exists(".mcp.json")).toBe(true);
});

test("a protected link that a command replaces is put back", async () => {
  const { rig, run } = await setUp();
  writeFileSync(join(rig.workspaceDir, "servers.json"), "{}");
  symlinkSync("servers.json", join(rig.workspaceDir, ".mcp.json"));
  expect((await run("rm .mcp.json; echo other > .mcp.json")).text).toContain("may not replace");
  expect(readlinkSync(join(rig.workspaceDir, ".mcp.json"))).toBe("servers.json");
});

test.each([
  ["git init -q && git config core.fsmonitor ./x", ".git/config"],
  ["git init -q a/b && touch a/b/.git/hooks/pre-commit", "a/b/.git/hooks/pre-commit"],
  ["git init -q --bare a && git -C a config alias.st '!x'", "a/config"],
  ["mkdir a && echo gitdir: ../node_modules/x > a/.git", "a/.git"],
])("a new repository cannot be given a program to run: %s", async (command, path) => {
  const { run, exists } = await setUp();
  expect((await run(command)).text).toContain(`${path} is protected configuration`);
  expect(exists(path)).toBe(false);
});

test("a plain new repository is left alone, and a nested one's configuration is read-only", async () => {
  const { rig, run } = await setUp();
  execFileSync("git", ["init", "-q", "nested"], { cwd: rig.workspaceDir });
  expect((await run("git init -q new && git -C new config user.name ci")).text).toBe("[exit code 0]");
  for (const attempt of ["git -C nested config core.pager x", "touch nested/.git/hooks/pre-push", "mv nested moved"])
    expect((await run(attempt)).exitCode, attempt).not.toBe(0);
});
