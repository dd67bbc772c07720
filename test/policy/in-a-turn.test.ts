import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { startHermeticDriver } from "../../src/testing/index.js";

async function driverOf(calls, options) {
  const driver = await startHermeticDriver({ script: [{ calls }, { text: "Done." }], ...options });
  onTestFinished(() => driver.close());
  return driver;
}

const execute = (command) => ({ name: "execute", args: { command } });

test("with git status allowed, its plain forms run and whatever rides on it is held", async () => {
  const free = ["git  status", "git status -s"];
  const held = ["git status && touch x", "git status $(touch x)", "git status > x", "git status\ntouch x"];
  const driver = await driverOf([...free, ...held].map(execute), { agent: { policy: { allow: ["git status"] } } });
  const { tool_calls, pending_approvals } = await driver.run("Look around");

  const ran = tool_calls.filter(({ status }) => status === "COMPLETED");
  expect(ran.map(({ args }) => args.command)).toEqual(free);
  expect(pending_approvals.map(({ args }) => args.command)).toEqual(held);
  expect(existsSync(join(driver.workspace, "x"))).toBe(false);
});

test("always allow stores a rule for each part, and the next commands of their kinds run", async () => {
  const script = [execute("mkdir a && ls a | wc -l"), execute("mkdir -p b/c; ls -R b* | wc"), execute("ls /")];
  const driver = await startHermeticDriver({ script: script.map((call) => ({ calls: [call] })) });
  onTestFinished(() => driver.close());
  const { id, pending_approvals } = await driver.run("Make folders");
  expect(pending_approvals[0].suggested_rules).toEqual([
    { rule: "mkdir", covers: "this command, with any further arguments" },
    { rule: "read-only:ls", covers: expect.stringContaining("only reads the workspace") },
    { rule: "read-only:wc", covers: expect.stringContaining("only reads the workspace") },
  ]);

  await driver.decide(pending_approvals[0], { action: "approve", always_allow: true });
  expect((await driver.turn(id)).pending_approvals).toMatchObject([{ args: { command: "ls /" } }]);
  expect(existsSync(join(driver.workspace, "b/c"))).toBe(true);
});

test("a file that may not be read stays unread by file tools and searches", async () => {
  const calls = [
    { name: "read_file", args: { file_path: ".env" } },
    { name: "grep", args: { pattern: "KEY" } },
  ];
  const files = { ".env": "KEY=private", "a.txt": "KEY=public" };
  const driver = await driverOf(calls, { files, agent: { policy: { deny: ["read:.env"] } } });
  const [read, search] = (await driver.run("Find the key")).tool_calls;

  expect(read.status).toBe("DENIED");
  expect(search.output).toContain("public");
  expect(search.output).not.toContain("private");
});

test("an MCP call is held, and when its server exits in mid-call the model reads an error", async () => {
  const server = fileURLToPath(new URL("../tools/mcp/fixtures/faulty-server.mjs", import.meta.url));
  const agent = { mcp_servers: { f: { command: process.execPath, args: [server], cwd: ".." } } };
  const driver = await driverOf([{ name: "mcp__f__exit" }], { agent });
  const calls = () => readFileSync(join(driver.workspace, "../calls.log"), "utf8").match(/^call .*/gm) ?? [];

  const waiting = await driver.run("Call it");
  expect(waiting.pending_approvals).toMatchObject([{ message: "Call MCP tool f/exit: {}" }]);
  expect(calls()).toEqual([]);

  await driver.decide(waiting.pending_approvals[0], "approve");
  await driver.restart();
  expect(await driver.turn(waiting.id)).toMatchObject({
    phase: "COMPLETED",
    tool_calls: [{ status: "FAILED", output: expect.stringContaining("may have had its effect") }],
  });
  expect(calls()).toEqual(["call exit"]);
});
