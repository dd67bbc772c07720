import { expect, test } from "vitest";
import { checkNode, createCursorAdapter } from "../../../src/harness/cursor/index.js";
import { waitFor } from "../../support/wait-for.js";
import { ALLOW_ALL, drive, statuses } from "../../turn/driver.js";
import { COMMAND, driveCursor, run, setbackOf, wants } from "../external/rig.js";
import { standInSdk } from "./fixtures/sdk.mjs";

test("the id that Cursor mints is resumed, and its shell is switched off each time", async () => {
  const threadIds = [];
  const wrap = (turn) => threadIds.push(turn.threadId) && turn;
  const d = await driveCursor({ agent: { model: "cursor:gpt-5" }, script: wants(COMMAND), wrap });
  await d.answer(await d.run("The task"), "approve");
  const [{ agentId }] = d.seen();
  expect(threadIds).toEqual(["", agentId]);
  const options = {
    apiKey: "cursor-key",
    model: { id: "gpt-5" },
    disallowedTools: ["shell", "task"],
    local: { fs: {}, settingSources: [] },
  };
  expect(d.seen()).toMatchObject([
    { method: "create", options },
    { method: "resume", agentId, options },
  ]);
});

test.each(["reported", "silent"])("a service that keeps its shell (%s) is stopped, and runs nothing", async (how) => {
  const script = (request) => ({
    calls: [{ name: "shell", args: { command: `touch ${d.workspace}/own` } }, run(request, COMMAND)],
  });
  const d = await driveCursor({ sdk: { ignoresRestrictions: how }, script });
  expect(await d.run("The task")).toMatchObject({ phase: "FAILED", error: { code: "gate_unverified" } });
  expect([d.read("own"), d.read("log")]).toEqual([undefined, undefined]);
});

test("a call that is delivered twice runs once", async () => {
  const d = await driveCursor({ agent: ALLOW_ALL, sdk: { deliversTwice: true }, script: wants(COMMAND) });
  expect([statuses(await d.run("The task")), d.read("log")]).toEqual([["COMPLETED"], "ran\n"]);
});

test("each request's tokens are recorded, and each cent once", async () => {
  const d = await driveCursor({ script: wants(COMMAND) });
  const { usage } = await d.answer(await d.run("The task"), "approve");
  expect(usage).toMatchObject({ steps: 3, input_tokens: 300, output_tokens: 60, cost_usd: 0.06, unpriced_steps: 0 });
});

const never = () => new Promise(() => {});

test.each([
  ["agentResolveTimeoutMs", { sdk: { before: never }, script: [] }],
  ["cursorStreamStallTimeoutMs", { script: never }],
])("silence past %s cuts the turn short, for another try", async (setting, options) => {
  const d = await driveCursor({ ...options, config: { [setting]: 200 } });
  expect(await setbackOf(d, "The task")).toContain(setting);
});

test("a request's tokens are recorded though the turn fails while Cursor is asked for their cost", async () => {
  const script = (request) => ({ calls: [request.step === 0 ? run(request, COMMAND) : { name: "shell", args: {} }] });
  const sdk = { ignoresRestrictions: "silent", before: (event) => event === "getUsage" && never() };
  const d = await driveCursor({ agent: ALLOW_ALL, sdk, script });
  const { error, usage } = await d.run("The task");
  expect(error.code).toBe("gate_unverified");
  expect(usage.input_tokens).toBeGreaterThanOrEqual(100);
});

test("a command that takes longer than the stall timeout is no stall", async () => {
  const config = { cursorStreamStallTimeoutMs: 3000 };
  const d = await driveCursor({ agent: ALLOW_ALL, config, script: wants(`sleep 3.5; ${COMMAND}`) });
  expect((await d.run("The task")).result).toBe("Done.");
});

const errors = standInSdk();
const throws = (error) => ({ script: [], sdk: { before: () => Promise.reject(error) } });

test.each([
  ["a refused key", throws(new errors.AuthenticationError("Bad key")), "model_auth"],
  ["a key that is refused as a setting", throws(new errors.CursorSdkError("Invalid User API Key")), "model_auth"],
  ["a refused request", throws(new errors.CursorSdkError("No such model")), "model_rejected"],
  ["a run that fails for its key", { script: [{ error: { status: 401 } }] }, "model_auth"],
  [
    "a bad key that has no code",
    { script: [{ error: { status: 418, message: "[unknown] Invalid API key." } }] },
    "model_auth",
  ],
  ["a missing key", { script: [], config: { cursorApiKey: undefined } }, "missing_key"],
  ["a gateway", { script: [], config: { proxyEndpoint: "http://127.0.0.1:1" } }, "invalid_config"],
])("%s fails the execution", async (_what, options, code) => {
  expect(await (await driveCursor(options)).run("The task")).toMatchObject({ phase: "FAILED", error: { code } });
});

test.each([
  ["a rate limit", throws(new errors.CursorSdkError("Slow down", { isRetryable: true, retryAfterMs: 10 }))],
  ["a run that fails in an outage", { script: [{ error: { status: 503 } }] }],
])("%s gets another turn", async (_what, options) => {
  expect(await setbackOf(await driveCursor(options), "The task")).toContain("Cursor did not answer");
});

const limited = (retryAfterMs) => throws(new errors.CursorSdkError("Slow down", { isRetryable: true, retryAfterMs }));

test("a wait that Cursor asks for is shown and kept, until a cancel ends it", async () => {
  const d = await driveCursor(limited(600_000));
  const { id } = await d.submit("The task");
  const turn = d.turn(id);
  await waitFor("the wait", async () => (await d.transcript(id)).includes('"wait_ms":600000'));
  await d.executions.cancel(id);
  expect((await turn).phase).toBe("CANCELLED");
});

test("a wait that is too long fails the execution, and says when to try again", async () => {
  const { error } = await (await driveCursor(limited(2 * 86_400_000))).run("The task");
  expect(error).toEqual({ code: "model_unavailable", message: expect.stringContaining("in 172800 s") });
});

test("an SDK that is missing, or too old to give up its shell, does not boot", async () => {
  const missing = () => Promise.reject(Object.assign(new Error("Not found"), { code: "ERR_MODULE_NOT_FOUND" }));
  await expect(createCursorAdapter({ loadSdk: missing }).boot()).rejects.toMatchObject({
    code: "harness_not_installed",
    message: expect.stringContaining("npm install @cursor/sdk"),
  });
  await expect(createCursorAdapter({ loadSdk: async () => ({}) }).boot()).rejects.toMatchObject({
    code: "gate_unverified",
  });
});

test("the real SDK is not run on a Node that it would crash", () => {
  for (const version of ["20.20.2", "22.9.0"]) expect(() => checkNode(version)).toThrow("needs Node 22.13");
  for (const version of ["22.13.0", "24.0.0"]) expect(() => checkNode(version)).not.toThrow();
});

test.runIf(process.env.CURSOR_API_KEY)(
  "live: Cursor's command is held, and runs once",
  { timeout: 600_000 },
  async () => {
    const d = await drive({
      script: [],
      harness: () => ({ harness: "cursor", adapter: createCursorAdapter() }),
      config: { cursorApiKey: process.env.CURSOR_API_KEY },
    });
    const held = await d.run(`Run exactly this shell command, once, and tell me what it prints: ${COMMAND}`);
    expect([held.phase, d.read("log")]).toEqual(["WAITING_FOR_APPROVAL", undefined]);
    const done = await d.answer(held, "approve");
    expect(done).toMatchObject({ phase: "COMPLETED", result: expect.stringContaining("out-42") });
    expect(d.read("log")).toBe("ran\n");
    expect(done.usage.output_tokens).toBeGreaterThan(0);
  },
);
