import { expect, test } from "vitest";
import { checkPackage, RESERVED_NAMES } from "../../src/extensions/package.js";
import { tempDir } from "../support/index.js";
import {
  call,
  databaseOf,
  extension,
  FREELY,
  manage,
  outputsOf,
  query,
  saying,
  startSession,
  statusesOf,
} from "./fixtures.js";

const [one, two, three] = ["one", "two", "three"].map((word) => saying(word));
const say = call("say");
const REVISIONS = "select revision from extension_revisions order by 1";
const sorted = (...extensions) => extensions.map(({ revision }) => revision).sort();

test("only an agent that enables extensions has their tools, and not while it plans", async () => {
  const offered = [];
  for (const agent of [{}, { extensions: false }, { mode: "plan" }]) {
    const session = await startSession(agent);
    await session.work();
    offered.push(session.toolsOnOffer().filter((name) => /extension|invoke/.test(name)));
  }
  expect(offered).toEqual([["define_extension", "test_extension", "manage_extension", "invoke_tool"], [], []]);
});

test("no extension can take the name of a tool that the agent has", async () => {
  const session = await startSession();
  await session.work();
  expect(session.toolsOnOffer()).toEqual(expect.arrayContaining(["execute", "task", "invoke_tool"]));
  for (const name of session.toolsOnOffer()) {
    expect(() => checkPackage(saying("x", { tools: [{ name, description: "x" }] }).content)).toThrow("built-in tool");
  }
});

test("a failed activation leaves the previous revision running, and a rollback restores revision and configuration", async () => {
  const session = await startSession(FREELY);
  const greeter = extension("export const say = (_, { config }) => config.word;");
  const sick = extension(
    'export const say = () => "sick";\nexport function healthCheck() { throw new Error("Unwell"); }',
  );
  const execution = await session.work(
    ...[greeter.define, manage("activate", { revision: greeter.revision, config: { word: "hello" } }), say],
    ...[sick.define, sick.activate, say],
    ...[manage("configure", { config: { word: "hi" } }), say],
    ...[two.define, two.activate, say],
    ...[manage("rollback"), call("invoke_tool", { name: "say" })],
  );
  const said = execution.tool_calls.filter(({ tool }) => !tool.endsWith("_extension")).map(({ output }) => output);
  expect(said).toEqual(["hello", "hello", "hi", "two", "hi"]);
  expect(execution.tool_calls[4]).toMatchObject({
    status: "FAILED",
    output: expect.stringMatching(/health check failed.*Unwell\n +at .*\(index\.js:2:/s),
  });
  const digests = session.query("select digest from extension_sets order by position");
  expect([digests.length, new Set(digests).size, digests[4]]).toEqual([5, 4, digests[2]]);
});

test("revisions are kept while an execution leases them, and then only if something binds them", async () => {
  const session = await startSession();
  const four = saying("four");
  const waiting = await session.begin(
    ...[one.define, two.define, three.define, four.define],
    ...[one.activate, two.activate],
  );
  expect(session.query(REVISIONS)).toEqual(sorted(one, two, three, four));
  await session.finish(waiting);
  expect(session.query(REVISIONS)).toEqual(sorted(one, two, four));

  expect(statusesOf(await session.work(manage("delete"), say))).toEqual(["COMPLETED", "FAILED"]);
  expect(session.query("select 1 from extension_revisions union select 1 from extension_leases")).toEqual([]);
});

test("a stopped extension stays off in later executions until it is activated again", async () => {
  const session = await startSession(FREELY);
  await session.work(one.define, one.activate, manage("stop"));
  expect(session.toolsOnOffer()).not.toContain("say");
  const later = await session.work(call("invoke_tool", { name: "say" }), one.activate, say);
  expect(outputsOf(later)).toEqual([expect.stringContaining("activate one first"), expect.any(String), "one"]);
});

test("a revision is made from another by giving only what changes, and can be read back", async () => {
  const session = await startSession();
  const first = extension('export const say = () => "one";\n', {}, { "notes.txt": "Old" });
  const change = call("define_extension", { base: first.revision, files: two.content.files, remove: ["notes.txt"] });
  const [, stored, shown] = outputsOf(await session.work(first.define, change, manage("inspect")));
  expect(stored).toContain(two.revision);
  expect(shown).toContain('--- index.js\nexport const say = () => "two";');
});

test("an extension is invisible to another session, and goes with its own", async () => {
  const session = await startSession(FREELY);
  const { session_id } = await session.work(one.define, one.activate);
  const stranger = await session.driver.run(
    session.task(
      say,
      one.activate,
      call("define_extension", { base: one.revision }),
      manage("inspect", { id: undefined }),
    ),
  );
  expect(statusesOf(stranger)).toEqual(["FAILED", "FAILED", "FAILED", "COMPLETED"]);
  expect(outputsOf(stranger).at(-1)).toBe("This session has no extensions.");

  // On a copy, since the driver still looks for its executions when it closes.
  const copy = tempDir();
  session.query(`vacuum into '${databaseOf(copy)}'`);
  const counts = () =>
    ["revisions", "bindings", "sets"].map((table) => query(copy, `select count(*) from extension_${table}`)[0]);
  expect(counts()).toEqual([1, 1, 3]);
  query(copy, `delete from sessions where id = '${session_id}'`);
  expect(counts()).toEqual([0, 0, 1]);
});

test("bad input gets an error that names the cause, and stores nothing", async () => {
  const session = await startSession();
  const cases = [
    [saying("x", { id: "../up" }).define, "id: Use lower-case words"],
    [saying("x", { colour: "red" }).define, "colour"],
    [saying("x", { tools: [{ name: "execute", description: "x" }] }).define, "belongs to a built-in tool"],
    [extension("export const say = 1", {}, { "../out.js": "" }).define, "not a path inside the package"],
    [extension("export const say = 1", {}, { "big.txt": "x".repeat(300_000) }).define, "make it smaller"],
    [call("define_extension"), "Give a manifest"],
    [one.test, "define one first"],
    [manage("activate", { revision: "abc" }), "whole hash"],
    [manage("rollback", { revision: one.revision }), "rollback takes no revision"],
  ];
  const execution = await session.begin(cases.map(([request]) => request));
  expect(outputsOf(execution)).toEqual(cases.map(([, message]) => expect.stringContaining(message)));
  expect(session.query("select 1 from extension_revisions union select 1 from extension_bindings")).toEqual([]);
});

test("input, configuration and tool names are checked before a person is asked", async () => {
  const session = await startSession();
  const schema = { type: "object", properties: { count: { type: "integer" } } };
  const typed = saying("x", {
    tools: [{ name: "say", description: "x", input_schema: schema }],
    config_schema: schema,
  });
  const rival = saying("y", { id: "rival" });
  await session.work(typed.define, typed.activate, rival.define);
  const bad = { count: "many" };
  const execution = await session.begin([
    ...[call("say", bad), call("invoke_tool", { name: "say", input: bad })],
    ...[manage("configure", { config: bad }), rival.activate, typed.test],
  ]);
  const causes = ["input/count must be integer", "input/count must be", "config/count", "rename yours", "has no tests"];
  expect(outputsOf(execution)).toEqual(causes.map((cause) => expect.stringContaining(cause)));
});

test("a stored tool whose name a built-in one has taken since is offered once, and still works", async () => {
  const session = await startSession(FREELY);
  const older = extension('export const wait = () => "its own";');
  RESERVED_NAMES.delete("wait");
  await session.work(older.define).finally(() => RESERVED_NAMES.add("wait"));
  const execution = await session.work(older.activate, call("invoke_tool", { name: "wait" }));
  expect(outputsOf(execution).at(-1)).toBe("its own");
  expect(session.toolsOnOffer().filter((name) => name === "wait")).toEqual(["wait"]);
});
