import { copyFileSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { LIMITS } from "../../src/domain/limits.js";
import { createDeepAgentAdapter } from "../../src/harness/deep-agent/index.js";
import { createCallTracker } from "../../src/harness/external/calls.js";
import { drive, sh, statuses } from "../turn/driver.js";
import { checkpointFileOf, task } from "./deep-agent/rig.js";
import { driveAcp, driveCursor } from "./external/rig.js";
import { toolOf } from "./external/script.js";

const { argumentDepth, callsPerReply } = LIMITS.executions;
const TOO_DEEP = `nested more than ${argumentDepth} levels deep`;

/** Arguments of this many levels in all. */
const nested = (levels) => `{"result":${"[".repeat(levels - 1)}1${"]".repeat(levels - 1)}}`;

test.each([
  ["the built-in engine", drive, [48, 60, 100_000]],
  // The stand-ins encode their conversation, which bounds its depth.
  ["Cursor", driveCursor, [48, 60, 1000]],
  ["an ACP agent", (options) => driveAcp("profiled", options), [48, 60, 1000]],
])("on %s, calls that nest too deeply are refused and the session goes on", async (_engine, start, depths) => {
  const d = await start({
    script: [
      (request) => ({ calls: depths.map((levels) => ({ name: toolOf(request, "ls"), rawArgs: nested(levels) })) }),
      ({ results }) => results.map(({ text }) => text.includes(TOO_DEEP)).join(),
      "Again.",
    ],
  });
  const first = await d.run("go");
  expect(first).toMatchObject({ phase: "COMPLETED", result: "true,true,true" });
  await d.restart();
  expect(await d.run({ message: "more", session_id: first.session_id })).toMatchObject({ result: "Again." });
});

test("an external engine that hands over arguments of any depth gets a refusal", async () => {
  const args = JSON.parse(nested(100_000));
  const ask = async (turn) => {
    const calls = createCallTracker(turn, 0, { told: [], wasCutOff: false, interrupted: {} });
    return { kind: "completed", text: (await calls.make({ tool: "ls", args }, undefined)).result.text };
  };
  const harness = () => ({ harness: "deep-agent", adapter: { ...createDeepAgentAdapter(), runTurn: ask } });
  expect((await (await drive({ harness, script: [] })).run("go")).result).toContain(TOO_DEEP);
});

test("a sub-agent's call that nests too deeply is refused, and its held neighbour resumes", async () => {
  const calls = [sh("echo ran >> log"), { name: "ls", rawArgs: nested(60) }];
  const d = await drive({
    script: ({ task: asked, step, results }) =>
      step === 0 ? { calls: asked === "go" ? [task("sub")] : calls } : results.at(-1).text,
  });
  const ended = await d.answer(await d.run("go"), "approve");
  expect(ended).toMatchObject({ phase: "COMPLETED", result: expect.stringContaining(TOO_DEEP) });
  expect(d.read("log")).toBe("ran\n");
});

test("the deepest result that is taken, and one with odd keys and characters, come back from a checkpoint", async () => {
  const odd = { lc: "1", constructor: 1, toJSON: 1, lc_serializable: true, lc_id: [], "\0": "\0\ud800" };
  const deepest = JSON.parse(nested(argumentDepth)).result;
  const submit = (result) => ({ name: "submit_result", args: { result } });
  const d = await drive({ script: [{ calls: [submit(deepest), sh("touch a"), submit(odd)] }, "Done."] });
  const ended = await d.answer(await d.run({ message: "go", output_schema: {} }), "approve");
  expect(statuses(ended)).toEqual(["COMPLETED", "COMPLETED", "COMPLETED"]);
  expect(JSON.stringify(ended.output)).toBe(JSON.stringify(odd));
});

test("arguments that a checkpoint would give back changed are refused", async () => {
  const values = ['{"__proto__":1}', '{"lc":2}', '{"lg_name":"Send"}', '{"__lc_escaped__":1}', "1e999"];
  const calls = values.map((value) => ({ name: "submit_result", rawArgs: `{"result":${value}}` }));
  const d = await drive({ script: [{ calls }, { calls: [sh("touch a")] }] });
  await d.run({ message: "go", output_schema: {} });
  expect(d.lastResults()).toEqual(values.map(() => expect.stringContaining("The arguments cannot hold")));
});

test("an edit that nests too deeply is refused, and the session goes on", async () => {
  const d = await drive({
    agent: { policy: { ask: ["write:*"] } },
    script: [{ calls: [{ name: "write_file", args: { file_path: "a", content: "a" } }] }, "Done."],
  });
  const ended = await d.answer(await d.run("go"), { action: "approve", args: JSON.parse(nested(60)) });
  expect(ended.phase).toBe("COMPLETED");
  expect(d.lastResults()).toEqual([expect.stringContaining(TOO_DEEP)]);
});

// Version 0.1 wrote this file: a call 60 levels deep, and a held command. Never record it again.
test("a conversation that version 0.1 stored and could not read goes on", async () => {
  const d = await drive({ script: ({ step }) => `Step ${step}.` });
  const execution = await d.submit("go");
  mkdirSync(dirname(checkpointFileOf(d, execution)), { recursive: true });
  copyFileSync(new URL("deep-agent/fixtures/too-deep-0.1.db", import.meta.url), checkpointFileOf(d, execution));
  expect(await d.answer(await d.turn(execution.id), "approve")).toMatchObject({ result: "Step 1." });
  expect(await d.run({ message: "more", session_id: execution.session_id })).toMatchObject({ result: "Step 2." });
});

describe("a reply with too many calls", () => {
  const script = (count) => [
    (request) => ({
      calls: Array.from({ length: count }, (_, at) => ({ name: toolOf(request, "ls"), args: { path: `${at}` } })),
    }),
    "Done.",
  ];
  const refusals = (d) => d.lastResults().filter((text) => text.includes(`can make ${callsPerReply} calls`));

  test("is cut, and the model is told", async () => {
    const d = await drive({ script: script(3000) });
    expect((await d.run("go")).result).toBe("Done.");
    expect([d.lastResults().length, refusals(d).length]).toEqual([callsPerReply + 1, 1]);
  });

  test("has the rest refused on an external engine", async () => {
    const d = await driveCursor({ script: script(callsPerReply + 5) });
    expect((await d.run("go")).result).toBe("Done.");
    expect(refusals(d)).toHaveLength(5);
  });
});

test.each([
  ["agent_message_chunk", "a message of over"],
  ["agent_thought_chunk", "in one step, and was stopped"],
])("an ACP agent that sends %s without end is stopped", async (ENDLESS, cause) => {
  const d = await driveAcp("listed", { env: { ENDLESS }, script: [] });
  expect(await d.run("go")).toMatchObject({ phase: "FAILED", error: { message: expect.stringContaining(cause) } });
});
