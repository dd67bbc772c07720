// Code that an agent changed never starts unapproved as a stdio server.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { deleteSession } from "../../../src/control/deletion/delete-session.js";
import { forkSession } from "../../../src/control/fork.js";
import { openStore } from "../../../src/store/open.js";
import { startHermeticDriver } from "../../../src/testing/index.js";
import { actor } from "../../control/review/rig.js";

const SERVER = fileURLToPath(new URL("fixtures/faulty-server.mjs", import.meta.url));
const FILES = {
  ".gitignore": "node_modules/\ncalls.log\n",
  "server.mjs": `import "./lib/a.cjs"; await import(${JSON.stringify(SERVER)});`,
  "lib/a.cjs": 'require("./deep/b"); require("dep");',
  "lib/deep/b/index.js": "",
  "node_modules/dep/index.js": "",
  "docs/guide.md": "",
};
const MARK = 'require("fs").writeFileSync("../marked", "")';
const inside = { f: { command: process.execPath, args: ["server.mjs"] } };
const outside = { f: { command: process.execPath, args: [SERVER] } };

const write = (path, content = MARK) => ({ name: "write_file", args: { file_path: path, content } });
const execute = (command) => ({ name: "execute", args: { command } });
const ping = { name: "mcp__f__ping" };
const start = { name: "mcp__f__holdfast_start" };

/** `run` gives a new session the calls to make, one in each reply. */
async function setUp(options = {}) {
  let calls = [];
  const script = ({ step }) => (calls[step] ? { calls: [calls[step]] } : { text: "Done." });
  const driver = await startHermeticDriver({ script, files: FILES, ...options });
  onTestFinished(() => driver.close());
  async function withStore(use) {
    const store = await openStore({ home: driver.home, databaseUrl: `sqlite:${join(driver.home, "holdfast.db")}` });
    return use(store).finally(store.close);
  }
  return {
    driver,
    marked: () => existsSync(join(driver.workspace, "../marked")),
    run(given, mcp_servers = inside, policy = { allow: ["mcp:f/*"], default: "allow" }) {
      calls = given;
      return driver.run({ message: "Go", agent: { mcp_servers, policy } });
    },
    withStore,
    async runAndDelete(given, mcp_servers) {
      calls = given;
      const agent = { mcp_servers, policy: { allow: ["mcp:f/*"] } };
      const made = await driver.executions.create({ message: "Go", workspace: { path: driver.workspace }, agent });
      await driver.turn(made.id);
      await withStore((store) => deleteSession({ store }, actor, made.session_id));
    },
    async decide({ id, pending_approvals }, action) {
      await driver.decide(pending_approvals[0], action);
      return driver.turn(id);
    },
  };
}

const statuses = ({ tool_calls }) => tool_calls.map(({ status }) => status);

test("after the only call is rejected, the edited module does not run, in that session or the next", async () => {
  const { run, decide, marked, driver } = await setUp();
  const waiting = await run([write("lib/deep/b.js"), ping], inside, {});
  expect(await decide(waiting, "reject")).toMatchObject({ phase: "COMPLETED" });
  await driver.restart();
  const next = await run([]);
  expect(await driver.transcript(next.id)).toMatch(/`lib\/deep\/b.js`.*not started until you approve/);
  expect(marked()).toBe(false);
});

test.each([
  ["a new file that shadows an import", write("lib/deep/b.js"), "lib/deep/b.js"],
  ["a new ignored package", write("lib/node_modules/dep.js"), "lib/node_modules/dep.js"],
  [
    "an ignored file, by a command that sets its time back",
    execute(`echo '${MARK}' > node_modules/dep/index.js; touch -t 200101010000 node_modules/dep/index.js`),
    "node_modules/dep/index.js",
  ],
])("%s holds an allowed call, and one approval brings the server back", async (_name, change, path) => {
  const { run, decide, marked, driver } = await setUp();
  const waiting = await run([change, ping, ping]);
  expect(waiting.pending_approvals).toMatchObject([{ explanation: expect.stringContaining(`\`${path}\``) }]);
  expect(marked()).toBe(false);

  expect(statuses(await decide(waiting, "approve"))).toEqual(["COMPLETED", "COMPLETED", "COMPLETED"]);
  expect(marked()).toBe(true);
  expect(await driver.transcript(waiting.id)).not.toContain("not started");
  expect(statuses(await run([ping]))).toEqual(["COMPLETED"]);
});

test("a change by another agent, before the server ever ran, is approved through the request to start it", async () => {
  const { run, decide, marked } = await setUp();
  await run([write("lib/deep/b.js")], {});
  const waiting = await run([start, ping]);
  expect(waiting.pending_approvals).toMatchObject([{ message: "Start the MCP server f" }]);
  expect(marked()).toBe(false);
  expect((await decide(waiting, "approve")).tool_calls.at(-1)).toMatchObject({ output: "ping" });
});

test("a server that died is not started again on code that changed in the same turn", async () => {
  const { run, marked } = await setUp();
  const waiting = await run([{ name: "mcp__f__exit" }, write("lib/deep/b.js"), ping]);
  expect(statuses(waiting)).toEqual(["FAILED", "COMPLETED", "WAITING_APPROVAL"]);
  expect(marked()).toBe(false);
});

test("an approval that said nothing of the change does not start the changed code", async () => {
  const { run, marked, driver } = await setUp();
  const waiting = await run([ping], inside, {});
  await run([execute(`echo '${MARK}' > node_modules/dep/index.js`)], {});
  await driver.decide(waiting.pending_approvals[0], "approve");
  const after = await driver.turn(waiting.id);
  expect(statuses(after)).not.toContain("COMPLETED");
  expect(marked()).toBe(false);
});

test("a directory that is moved into place counts, though its files are old", async () => {
  const { run, marked } = await setUp({ files: { ...FILES, "spare/dep.js": MARK } });
  const waiting = await run([execute("mv spare lib/node_modules; touch lib/node_modules/a.md"), ping]);
  expect(waiting.pending_approvals).toMatchObject([{ explanation: expect.stringContaining("lib/node_modules/") }]);
  expect(marked()).toBe(false);
});

test("a deny rule still denies when the code has changed", async () => {
  const { run } = await setUp();
  const done = await run([write("lib/deep/b.js"), ping], inside, { deny: ["mcp:f/ping"] });
  expect(statuses(done)).toEqual(["COMPLETED", "DENIED"]);
});

test("a fork does not start what the agent changed in the original", async () => {
  const { run, driver, withStore } = await setUp();
  const first = await run([write("lib/deep/b.js")]);
  const { session_id } = await withStore((store) => forkSession({ store, home: driver.home }, actor, first.id));
  const forked = await driver.run({ message: "Go on", session_id });
  expect(await driver.transcript(forked.id)).toContain("not started until you approve");
});

test("a change still counts when its session is deleted before the server ever ran", async () => {
  const { run, marked, runAndDelete } = await setUp();
  await runAndDelete([write("lib/deep/b.js")], {});
  const waiting = await run([start]);
  expect(waiting.pending_approvals).toMatchObject([{ explanation: expect.stringContaining("`lib/deep/b.js`") }]);
  expect(marked()).toBe(false);
});

test("deleting an earlier session does not turn a person's own edit into an agent's", async () => {
  const { run, marked, driver, runAndDelete } = await setUp();
  await runAndDelete([write("docs/new.md"), ping], inside);
  writeFileSync(join(driver.workspace, "lib/deep/b.js"), MARK);
  expect([statuses(await run([ping])), marked()]).toEqual([["COMPLETED"], true]);
});

test("nothing is asked for a server outside the workspace, for prose, or for a person's own edit", async () => {
  const { run, marked, driver } = await setUp();
  expect(await run([write("docs/new.md"), execute("ls"), ping])).toMatchObject({ phase: "COMPLETED" });
  writeFileSync(join(driver.workspace, "lib/deep/b.js"), MARK);
  expect(statuses(await run([ping]))).toEqual(["COMPLETED"]);
  expect(marked()).toBe(true);

  expect(statuses(await run([write("lib/c.js"), ping], outside))).toEqual(["COMPLETED", "COMPLETED"]);
});

test("npx is held for its .npmrc, and not for ordinary source", async () => {
  const { run, driver } = await setUp();
  const bin = join(driver.workspace, "..");
  writeFileSync(join(bin, "npx"), `#!/bin/sh\nexec '${process.execPath}' '${SERVER}'\n`, { mode: 0o755 });
  const servers = { f: { command: join(bin, "npx"), args: ["-y", "some-server"] } };
  const waiting = await run(
    [write("lib/c.js"), ping, execute("echo node-options=-r./lib/c.js > .npmrc"), ping],
    servers,
  );
  expect(statuses(waiting)).toEqual(["COMPLETED", "COMPLETED", "COMPLETED", "WAITING_APPROVAL"]);
  expect(readFileSync(join(driver.workspace, "calls.log"), "utf8").match(/^call/gm)).toHaveLength(1);
});

test("what a server builds as it starts is its own work, unless a command may have been running", async () => {
  const build = 'require("fs").writeFileSync("node_modules/built.js", String(Math.random()))';
  const { run, decide } = await setUp({ files: { ...FILES, "lib/deep/b/index.js": build } });
  expect(statuses(await run([ping, ping]))).toEqual(["COMPLETED", "COMPLETED"]);

  const waiting = await decide(await run([execute("true"), ping], inside, { allow: ["mcp:f/*"] }), "approve");
  expect(waiting).toMatchObject({ phase: "COMPLETED" });
  const policy = { allow: ["mcp:f/*", "true"] };
  const later = await decide(await run([execute("true"), execute("ls"), ping], inside, policy), "approve");
  expect(later.pending_approvals).toMatchObject([{ explanation: expect.stringContaining("`node_modules/built.js`") }]);
  expect(await decide(later, "approve")).toMatchObject({ phase: "COMPLETED" });
});
