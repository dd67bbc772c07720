import { expect, test } from "vitest";
import { arm, read, sharedTemporal, TRIPWIRE_ENV } from "../e2e/support.js";
import { waitFor } from "../support/index.js";
import {
  call,
  extension,
  FREELY,
  manage,
  outputsOf,
  processesOf,
  query,
  saying,
  shownIn,
  startStack,
  statusesOf,
} from "./fixtures.js";

const temporal = sharedTemporal();
const onLinux = process.platform === "linux";
const agent = { extensions: true, ...FREELY };

test("an agent writes a tool, fixes it, has it approved, and calls that revision after every process restarts", async () => {
  const stack = await startStack({ files: { "a.txt": "two words\n" } });
  const counter = (trim) =>
    extension(
      `export const count = async ({ path }, { workspace }) => (await workspace.read(path))${trim}.split(/\\s+/).length;`,
      { rights: { workspace: "read" } },
      {
        "count.test.js": `import assert from "node:assert/strict";
          export async function counts({ call }) { assert.equal(await call("count", { path: "a.txt" }), 2); }`,
      },
    );
  const [broken, fixed] = [counter(""), counter(".trim()")];
  const count = call("count", { path: "a.txt" });
  const { id } = await stack.begin(
    { agent: { extensions: true } },
    ...[broken.define, broken.test, fixed.define, fixed.test, fixed.activate, count],
    call("invoke_tool", { name: "count", input: count.args }),
  );
  const waiting = await stack.approveUntil(id, ({ pending_approvals: [offer] }) => offer?.tool === "invoke_tool");
  await stack.restartAll();
  const [offer] = await stack.waitForApprovals(id);
  expect([offer, shownIn(offer)]).toEqual([waiting.pending_approvals[0], expect.stringContaining(fixed.revision)]);

  const outputs = outputsOf(await stack.approveUntil(id));
  expect(outputs[1]).toMatch(/FAIL count\.test\.js: counts.*3 !== 2.*0 passed, 1 failed/s);
  expect([outputs[3], ...outputs.slice(5)]).toEqual(["PASS count.test.js: counts\n1 passed, 0 failed.", "2", "2"]);
  expect((await stack.client.extensions.sets(id)).items).toMatchObject([
    { call_id: null, members: [] },
    { call_id: waiting.tool_calls[4].id, members: [{ id: "text.tools", revision: fixed.revision }] },
  ]);

  expect(outputsOf(await stack.work({ agent }, count))).toEqual([expect.stringContaining('no tool named "count"')]);
  expect((await stack.cli(["extensions"])).stdout).toMatch(
    /text\.tools +ses_\w+ +active +\w{12} +read workspace +count/,
  );
  expect((await stack.cli(["extensions", "show", "text.tools"])).stdout).toContain(".trim().split");
}, 240_000);

test.runIf(onLinux)(
  "a call's processes die with its worker, and the call is unknown and not repeated",
  async () => {
    const stack = await startStack({ temporal: temporal(), files: { log: "" } });
    const busy = extension(
      `export const spin = async (_, { workspace }) => {
      await workspace.write("log", (await workspace.read("log")) + "x");
      for (;;);
    };`,
      { rights: { workspace: "write" }, limits: { cpu_seconds: 300, wall_seconds: 600 } },
    );
    const { id } = await stack.begin({ agent }, busy.define, busy.activate, call("spin"));
    await stack.approveUntil(id, () => read(stack, "log") === "x");
    expect(processesOf(stack.home)).not.toEqual([]);
    await stack.worker.kill();
    await waitFor("the extension's processes to go", () => processesOf(stack.home).length === 0);

    await stack.worker.start();
    const [offer] = await stack.waitForApprovals(id);
    expect(offer).toMatchObject({ reason: "outcome_unknown", tool: "spin" });
    await stack.decide(offer, "skip");
    expect([statusesOf(await stack.waitForPhase(id, "COMPLETED"))[2], read(stack, "log")]).toEqual(["UNKNOWN", "x"]);
  },
  240_000,
);

test("an activation that a crash cuts off has happened wholly or not at all", async () => {
  const stack = await startStack({ temporal: temporal(), workerEnv: TRIPWIRE_ENV });
  const [one, two] = [saying("one"), saying("two")];
  const say = call("say");
  const activateOne = manage("activate", { revision: one.revision, config: { mark: 1 } });
  const { id } = await stack.begin({ agent }, one.define, activateOne, say, two.define, two.activate, say);
  async function approveAndCrash(afterValue) {
    const [offer] = await stack.waitForApprovals(id);
    const trip = arm(stack, { signal: "SIGKILL", afterValue: afterValue(offer) });
    await stack.decide(offer);
    await waitFor("the crash", trip.hasTripped);
    await stack.worker.restart();
  }
  // Just after the first one's transaction, and just after the second has registered its health check.
  await approveAndCrash(() => '{"mark":1}');
  await approveAndCrash(({ call_id }) => `${call_id}-1`);

  const outputs = outputsOf(await stack.waitForPhase(id, "COMPLETED"));
  expect(outputs.slice(1, 3)).toEqual([expect.stringContaining("is active"), "one"]);
  expect(outputs.slice(4)).toEqual([expect.stringContaining("nothing changed"), "one"]);
  expect(query(stack.home, "select count(*) from extension_sets")).toEqual([2]);
}, 240_000);

test.runIf(onLinux)(
  "deleting a session takes its extensions and their processes, and leaves the copy that was promoted",
  async () => {
    const files = { log: "", "agent.yaml": JSON.stringify({ name: "maker", ...agent }) };
    const stack = await startStack({ temporal: temporal(), files });
    const succeeds = async (...args) => expect(await stack.cli(args)).toMatchObject({ code: 0 });
    const busy = extension(
      `export const say = () => "kept";
      export const linger = (_, { workspace }) => workspace.write("log", "x").then(() => new Promise(() => setInterval(() => {}, 1000)));`,
      { rights: { workspace: "write" }, limits: { wall_seconds: 600 } },
    );
    const { id, session_id } = await stack.begin({ agent }, busy.define, busy.activate, call("linger"));
    await stack.approveUntil(id, () => read(stack, "log") === "x");
    await succeeds("agents", "create", "agent.yaml");
    await succeeds("extensions", "promote", "text.tools", "maker");
    await succeeds("cancel", id);
    await stack.waitForPhase(id, "CANCELLED");
    await succeeds("delete", session_id);

    await waitFor("the session to go", () => query(stack.home, "select id from sessions").length === 0);
    const owners = ["revisions", "bindings", "leases", "runs"].map((table) =>
      query(stack.home, `select substr(owner_id, 1, 3) from extension_${table}`),
    );
    expect([owners, processesOf(stack.home)]).toEqual([[["agt"], ["agt"], [], []], []]);
    expect(outputsOf(await stack.work({ agent: "maker" }, call("say")))).toEqual(["kept"]);
  },
  240_000,
);
