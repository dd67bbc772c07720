import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { checkSandbox } from "../../src/shell/sandbox/sandbox.js";
import { afterThisTest, machineHas } from "../support/index.js";
import { call, extension, FREELY, outputsOf, saying, shownIn, startSession, statusesOf } from "./fixtures.js";

vi.mock("../../src/shell/sandbox/sandbox.js", { spy: true });
const hasSandbox = machineHas((await checkSandbox()).available);
const loseSandbox = () => vi.mocked(checkSandbox).mockResolvedValue({ available: false, reason: "There is none." });
afterEach(() => void vi.mocked(checkSandbox).mockReset());

const containing = (...texts) => texts.map((text) => expect.stringContaining(text));
const callsTo = ({ content }) => content.manifest.tools.map(({ name }) => call(name));

describe.each(hasSandbox ? ["in the sandbox", "without a sandbox"] : ["without a sandbox"])("%s", (where) => {
  const start = (...args) => {
    if (where === "without a sandbox") loseSandbox();
    return startSession(...args);
  };

  test("a crash, a loop or a flood fails that call alone, and leaves nothing", async () => {
    const session = await start(FREELY);
    const unruly = extension(
      `export const crash = () => process.exit(3);
      export const spin = () => { for (;;); };
      export const hoard = () => { for (const all = []; ; ) all.push(new Array(1e6).fill(1)); };
      export const chatter = () => new Promise(() => setInterval(() => console.log("x".repeat(500_000))));
      export const boast = () => "x".repeat(2_000_000);
      export const forget = () => new Promise(() => {});
      export const fine = () => { console.log("A note"); return { ok: true }; };`,
      { limits: { cpu_seconds: 2, heap_mb: 32 } },
    );
    const execution = await session.work(unruly.define, unruly.activate, callsTo(unruly));
    expect(outputsOf(execution).slice(2)).toEqual([
      ...containing("exited with code 3", "more than 2 s of CPU", "32 MB of heap", "printed over", "return less"),
      ...[expect.stringContaining("never happens"), '{"ok":true}\n[It printed:]\nA note'],
    ]);
    expect(readdirSync(join(session.driver.home, "sessions", execution.session_id, "extensions"))).toEqual([]);
    expect(session.query("select id from extension_runs")).toEqual([]);
  });

  test("calls, tests and health checks all have a read-only package, an empty directory and nothing else", async () => {
    const session = await start(FREELY, { files: { "own.txt": "Mine" } });
    const source = `import assert from "node:assert/strict";
      import { execFileSync } from "node:child_process";
      import fs from "node:fs";
      export const look = () => {
        assert.deepEqual(fs.readdirSync("."), []);
        fs.writeFileSync("scratch.txt", "x");
        assert.throws(() => fs.writeFileSync(new URL("new.js", import.meta.url), ""));
        assert.throws(() => fs.readFileSync(${JSON.stringify(join(session.driver.workspace, "own.txt"))}));
        assert.throws(() => execFileSync("/bin/true"));
        assert.deepEqual(Object.keys(process.env).filter((name) => /KEY|HOLDFAST|SSH/.test(name)), []);
        return "Confined";
      };
      export { look as healthCheck };`;
    const prober = extension(source, {}, { "a.test.js": 'export { look } from "./index.js";' });
    const execution = await session.work(prober.define, prober.test, prober.activate, call("look"));
    expect(outputsOf(execution).slice(1)).toEqual(containing("1 passed, 0 failed", "is active", "Confined"));
  });
});

test("a run is stopped at the agent's command timeout, if that comes before its own", async () => {
  const session = await startSession({ limits: { command_timeout_seconds: 1 } });
  const slow = extension("export const say = 1;\nawait new Promise((done) => setTimeout(done, 50_000));");
  expect(outputsOf(await session.work(slow.define, slow.activate))[1]).toContain("took longer than 1 s");
});

test("an extension has in the workspace what its rights ask for, and no more than the file tools have unasked", async () => {
  const session = await startSession(
    { policy: { ...FREELY.policy, deny: ["read:.env"], ask: ["write:locked.txt"] } },
    { files: { "a.txt": "\uFEFFText", ".env": "KEY=1", ".git/config": "" }, homeFiles: { "outside.txt": "Out" } },
  );
  const { workspace, home } = session.driver;
  symlinkSync(".env", join(workspace, "alias.txt"));
  symlinkSync(join(home, "outside.txt"), join(workspace, "exit.txt"));
  const source = `export const touch = async ({ requests }, { workspace }) => {
    const results = await Promise.allSettled(requests.map(([method, ...args]) => workspace[method](...args)));
    return results.map(({ value = null, reason }) => reason?.message ?? value);
  };`;
  async function resultsWith(right, ...requests) {
    const made = extension(source, { rights: { workspace: right } });
    return JSON.parse(outputsOf(await session.work(made.define, made.activate, call("touch", { requests }))).at(-1));
  }

  expect(await resultsWith("none", ["read", "a.txt"])).toEqual(containing('"workspace": "read"'));
  const paths = ["a.txt", ".env", "alias.txt", "exit.txt", "../home/outside.txt"];
  expect(await resultsWith("read", ...paths.map((path) => ["read", path]), ["write", "b.txt", ""], ["list"])).toEqual([
    "Text",
    ...containing("deny rule", "deny rule", "outside the workspace", "outside the workspace", '"workspace": "write"'),
    expect.not.arrayContaining([".env"]),
  ]);
  const writes = ["new/b.txt", "locked.txt", ".git/config", "exit.txt"].map((path) => ["write", path, "New"]);
  expect(await resultsWith("write", ...writes)).toEqual([null, ...containing("ask rule", "protected", "outside")]);
  expect([readFileSync(join(workspace, "new/b.txt"), "utf8"), existsSync(join(workspace, "locked.txt"))]).toEqual([
    "New",
    false,
  ]);
});

test.runIf(hasSandbox)("the network takes the right, which an agent without a network cannot give", async () => {
  const server = createServer((_, response) => response.end("Reached"));
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  afterThisTest(() => void server.close());
  const source = `export const get = async () => (await fetch("http://127.0.0.1:${server.address().port}")).text();`;
  const [closed, open] = [extension(source), extension(source, { rights: { network: true } })];

  const session = await startSession(FREELY);
  const execution = await session.work(...[closed, open].flatMap((one) => [one.define, one.activate, call("get")]));
  expect([outputsOf(execution)[2], outputsOf(execution)[5]]).toEqual(containing("fetch failed", "Reached"));

  const confined = await startSession(FREELY, { homeFiles: { "policy.yaml": "require_sandbox: true" } });
  expect(outputsOf(await confined.work(open.define))).toEqual(containing("sandbox does not have"));
});

test.runIf(hasSandbox)(
  "what was approved for the sandbox does not run without one, and the next offer says so",
  async () => {
    const session = await startSession();
    const one = saying("one");
    const first = await session.begin(one.define, one.activate, one.activate);
    expect(shownIn(first.pending_approvals[0])).toContain("It runs in the sandbox");
    loseSandbox();
    const second = await session.answer(first);
    expect(statusesOf(second)).toEqual(["COMPLETED", "FAILED", "WAITING_APPROVAL"]);
    expect(shownIn(second.pending_approvals[0])).toMatch(/NOT BLOCKED.*NO SANDBOX/s);
    expect(second.pending_approvals[0].explanation).toContain("this host has no sandbox");
  },
);
