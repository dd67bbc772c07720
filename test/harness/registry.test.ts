import { expect, test, vi } from "vitest";
import { resolveConfig } from "../../src/config/runner-config.js";
import { HoldfastError } from "../../src/domain/errors.js";
import { silentLogger } from "../../src/domain/logger.js";
import { createRegistry } from "../../src/harness/registry.js";
import { createHarnessActivities } from "../../src/index.js";
import { tempDir, waitFor } from "../support/index.js";
import { drive } from "../turn/driver.js";

const DONE = { kind: "completed", text: "Done." };
const never = () => new Promise(() => {});
const failing = (message) => async () => {
  throw new Error(message);
};

function gate() {
  let open = (_?: unknown) => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

const adapterOf = (parts = {}) => ({
  capabilities: { threadId: "session", subagents: "none" },
  boot: vi.fn(async () => {}),
  runTurn: vi.fn(async () => DONE),
  releaseSession: vi.fn(async () => {}),
  shutdown: vi.fn(async () => {}),
  ...parts,
});

function registryOf(creators, options?) {
  const declarations = Object.entries(creators).map(([id, create]) => ({
    id,
    activity: `Execute-${id}`,
    threadId: "session",
    create: async () => create(),
  }));
  return createRegistry({ declarations, refused: [] }, resolveConfig(), options);
}

const turnOf = (sessionId, signal = new AbortController().signal) => ({ sessionId, signal, log: silentLogger });

test("an adapter is created and booted once, on first use, however many turns ask at once", async () => {
  const adapter = adapterOf();
  const [create, unused] = [vi.fn(() => adapter), vi.fn()];
  const registry = registryOf({ a: create, b: unused });
  expect(create).not.toHaveBeenCalled();
  const got = await Promise.all(Array.from({ length: 10 }, () => registry.adapter("a")));
  await registry.shutdown();
  expect(new Set(got).size).toBe(1);
  expect([create, adapter.boot, adapter.shutdown, unused].map(({ mock }) => mock.calls.length)).toEqual([1, 1, 1, 0]);
});

test("an adapter that fails to boot is shut down, spares the others, and is tried again at its next use", async () => {
  const broken = adapterOf({ boot: failing("No licence.") });
  const registry = registryOf({ a: vi.fn(adapterOf).mockReturnValueOnce(broken), b: adapterOf });
  await expect(registry.adapter("a")).rejects.toMatchObject({
    code: "plugin_load_failed",
    message: expect.stringContaining("The harness a failed to load (No licence)"),
  });
  expect(broken.shutdown).toHaveBeenCalledOnce();
  for (const id of ["a", "b"]) expect(await (await registry.adapter(id)).runTurn(turnOf("s"))).toEqual(DONE);
});

test.each([
  ["is nothing", () => undefined, "invalid_plugin", /is not valid/],
  ["lacks a method", () => adapterOf({ shutdown: undefined }), "invalid_plugin", /shutdown: Must be a function/],
  [
    "contradicts its declaration",
    () => adapterOf({ capabilities: { threadId: "engine", subagents: "none" } }),
    "invalid_plugin",
    /declared with thread_id "session", and its adapter says "engine"/,
  ],
  [
    "has ungated sub-agents",
    () => adapterOf({ capabilities: { threadId: "session", subagents: "free" } }),
    "invalid_plugin",
    /subagents: Expected "gated" or "none"/,
  ],
  [
    "names its own fault",
    () => adapterOf({ boot: () => Promise.reject(new HoldfastError("harness_not_installed", "Install it.")) }),
    "harness_not_installed",
    /^Install it\.$/,
  ],
])("an adapter that %s is refused with a typed error", async (_, create, code, message) => {
  await expect(registryOf({ a: create }).adapter("a")).rejects.toMatchObject({
    code,
    message: expect.stringMatching(message),
  });
});

test("an adapter that boots too late is refused, and shut down when it comes", async () => {
  const { open, opened } = gate();
  const late = adapterOf({ boot: () => opened });
  await expect(registryOf({ a: () => late }, { loadMs: 10 }).adapter("a")).rejects.toThrow("took more than 0.01 s");
  open();
  await waitFor("its shutdown", () => late.shutdown.mock.calls.length === 1);
});

test("shutdown goes on past adapters that fail or hang, reports them together, and closes the registry", async () => {
  const sound = adapterOf();
  const registry = registryOf(
    { a: () => adapterOf({ shutdown: failing("Stuck.") }), b: () => adapterOf({ shutdown: never }), c: () => sound },
    { stopMs: 10 },
  );
  await Promise.all(["a", "b", "c"].map(registry.adapter));
  const error = await registry.shutdown().catch((thrown) => thrown);
  expect(error.message).toContain("a (Stuck), b (it took more than 0.01 s).");
  expect(error.cause.errors).toHaveLength(2);
  await expect(registry.shutdown()).rejects.toBe(error);
  expect(sound.shutdown).toHaveBeenCalledOnce();
  await expect(registry.adapter("c")).rejects.toMatchObject({ code: "registry_closed" });
});

test("an adapter that is booting as the registry closes is shut down and never handed out", async () => {
  const { open, opened } = gate();
  const adapter = adapterOf({ boot: () => opened });
  const registry = registryOf({ a: () => adapter });
  const [asked, closing] = [registry.adapter("a").catch(({ code }) => code), registry.shutdown()];
  open();
  await closing;
  expect(await asked).toBe("registry_closed");
  expect(adapter.shutdown).toHaveBeenCalledOnce();
});

test("a session is released when the last of its turns returns, and a failure of that spoils nothing", async () => {
  const { open, opened } = gate();
  const runTurn = vi.fn(async () => DONE).mockReturnValueOnce(opened);
  const adapter = adapterOf({ runTurn, releaseSession: vi.fn(failing("Busy.")) });
  const guarded = await registryOf({ a: () => adapter }).adapter("a");
  const overtaken = guarded.runTurn(turnOf("s1"));
  await Promise.all(["s1", "s2"].map((session) => guarded.runTurn(turnOf(session))));
  expect(adapter.releaseSession.mock.calls).toEqual([["s2"]]);
  open(DONE);
  expect(await overtaken).toEqual(DONE);
  expect(adapter.releaseSession.mock.calls).toEqual([["s2"], ["s1"]]);
});

test("an adapter that ignores an abort does not hold its turn for ever", async () => {
  const guarded = await registryOf({ a: () => adapterOf({ runTurn: never }) }, { stopMs: 10 }).adapter("a");
  const controller = new AbortController();
  const outcome = guarded.runTurn(turnOf("s", controller.signal));
  controller.abort();
  expect(await outcome).toEqual({ kind: "suspended" });
});

test("an adapter may be an instance of a class", async () => {
  class Adapter {
    #text = "unbooted";
    capabilities = { threadId: "session", subagents: "none" };
    async boot() {
      this.#text = "Done.";
    }
    async runTurn() {
      return { kind: "completed", text: this.#text };
    }
    async releaseSession() {}
    async shutdown() {}
  }
  expect(await (await registryOf({ a: () => new Adapter() }).adapter("a")).runTurn(turnOf("s"))).toEqual(DONE);
});

test.each([
  ["rejects", (turn) => Promise.reject(new Error(`Bad key ${turn.providers.ANTHROPIC_API_KEY}`)), /threw .*Bad key/],
  ["returns nonsense", async () => ({ kind: "completed" }), /returned no outcome \(text: This key is missing/],
  [
    "fails with a code of its own",
    async () => ({ kind: "failed", error: { code: "acme_42", message: "Out of credit." }, retryable: false }),
    /^Out of credit\.$/,
  ],
])("an adapter that %s fails its execution at once and says why", async (_, runTurn, message) => {
  const d = await drive({
    script: [],
    harness: () => ({ harness: "acme", activity: "ExecuteAcme", adapter: adapterOf({ runTurn }) }),
  });
  const { phase, error } = await d.run("Work");
  expect({ phase, ...error }).toEqual({
    phase: "FAILED",
    code: "engine_failed",
    message: expect.stringMatching(message),
  });
  expect(error.message).not.toContain(d.model.environment().ANTHROPIC_API_KEY);
});

test.each([
  [[{ harness: "deep-agent" }, { harness: "deep-agent", activity: "Other" }], /harness id deep-agent is already taken/],
  [[{ harness: "deep-agent" }, { harness: "acme", activity: "ExecuteDeepAgent" }], /taken by the harness deep-agent/],
  ...["EnsureThread", "NextStep", "EndExecution", "close"].map((activity) => [
    [{ harness: "a", activity }],
    /reserved/,
  ]),
  [[{ harness: "acme" }], /give its activity a name/],
  [[{ harness: "acme", activity: "__proto__" }], /Use a name like ExecuteAcme/],
])("the library refuses to bind %j", async (bindings, message) => {
  const bound = bindings.map((binding) => ({ ...binding, adapter: adapterOf() }));
  await expect(createHarnessActivities(bound, { home: tempDir() })).rejects.toMatchObject({
    code: "invalid_config",
    message: expect.stringMatching(message),
  });
});

test("closing the library's activities shuts down an adapter that no turn has used", async () => {
  const adapter = adapterOf();
  await (await createHarnessActivities([{ harness: "deep-agent", adapter }], { home: tempDir() })).close();
  expect(adapter.shutdown).toHaveBeenCalledOnce();
});
