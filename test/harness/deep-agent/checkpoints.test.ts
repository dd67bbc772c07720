import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { expect, test, vi } from "vitest";
import { forkFiles } from "../../../src/harness/deep-agent/checkpoints/fork.js";
import { createDeepAgentAdapter } from "../../../src/harness/deep-agent/index.js";
import {
  ALLOW_ALL,
  checkpointFileOf,
  execute,
  lastRequestOf,
  logOf,
  read,
  start,
  task,
  textsOf,
  withTurn,
} from "./rig.js";

function inFile(path, use) {
  const db = new Database(path);
  try {
    return use(db);
  } finally {
    db.close();
  }
}

const runSql = (sql) => (path) => inFile(path, (db) => db.exec(sql));

test.each([
  ["deleted", "checkpoint_missing", (path) => rmSync(path)],
  ["emptied", "checkpoint_missing", (path) => writeFileSync(path, "")],
  ["behind the store", "checkpoint_missing", runSql("DELETE FROM checkpoints WHERE rowid > 2")],
  ["overwritten", "checkpoint_corrupt", (path) => writeFileSync(path, "x".repeat(8192))],
  ["cut short", "checkpoint_corrupt", (path) => writeFileSync(path, readFileSync(path).subarray(0, 10_000))],
  ["garbled in one row", "checkpoint_corrupt", runSql("UPDATE writes SET value = '{' WHERE channel = 'messages'")],
  ["without its first checkpoint", "checkpoint_corrupt", runSql("DELETE FROM checkpoints WHERE rowid = 1")],
  ["without its messages", "checkpoint_corrupt", runSql("DELETE FROM writes")],
])("a session whose checkpoint file is %s fails with %s and never starts over", async (_state, code, damage) => {
  const driver = await start({ script: () => "done" });
  const first = await driver.run("one");
  damage(checkpointFileOf(driver, first));
  for (const message of ["two", "three"]) {
    expect(await driver.run({ message, session_id: first.session_id })).toMatchObject({
      phase: "FAILED",
      error: { code },
    });
  }
  expect(driver.model.requests).toHaveLength(1);
});

test("a checkpoint that is lost during the very first turn is missed too", async () => {
  const shutdown = new AbortController();
  const driver = await start({ script: () => shutdown.abort() ?? { fault: "hang" } });
  const execution = await driver.submit("go");
  await expect(driver.turn(execution.id, shutdown.signal)).rejects.toThrow();
  rmSync(checkpointFileOf(driver, execution));
  expect((await driver.turn(execution.id)).error.code).toBe("checkpoint_missing");
});

test("a reply is in the file before any of its calls starts, in a sub-agent too, and the file is closed after", async () => {
  const stored = [];
  const driver = await start({
    agent: ALLOW_ALL,
    script: ({ task: asked, step }) => [{ calls: [asked === "go" ? task("sub") : execute("true")] }, "done"][step],
    harness: withTurn((turn) => ({
      call(request, engineTool) {
        const count = "SELECT count(*) FROM checkpoints WHERE instr(CAST(checkpoint AS TEXT), ?)";
        const path = join(turn.engineDir, "checkpoints.db");
        stored.push(inFile(path, (db) => db.prepare(count).pluck().get(JSON.stringify(request.args))));
        return turn.call(request, engineTool);
      },
    })),
  });
  const ended = await driver.run("go");
  expect(stored).toEqual([1, 1]);
  expect(readdirSync(dirname(checkpointFileOf(driver, ended)))).toEqual(["checkpoints.db"]);
});

test("a turn that is overtaken while the model speaks stores no reply and starts no call", async () => {
  const overtake = () => {
    runSql("UPDATE lease SET number = number + 1")(checkpointFileOf(driver, execution));
    return { calls: [execute("echo stale >> log")] };
  };
  const driver = await start({ agent: ALLOW_ALL, script: ({ attempt }) => (attempt === 0 ? overtake() : "done") });
  const execution = await driver.submit("go");
  await expect(driver.turn(execution.id)).rejects.toMatchObject({ type: "lease_lost" });
  expect(await driver.turn(execution.id)).toMatchObject({ result: "done", tool_calls: [] });
});

test("a turn cut off during a sub-agent's command is taken up there, and nothing is asked or run twice", async () => {
  const command = "echo once >> log; until [ -e go ]; do sleep 0.05; done; echo end";
  const driver = await start({
    agent: ALLOW_ALL,
    script: ({ task: asked, step, results }) =>
      step === 0 ? { calls: [asked === "go" ? task("sub") : execute(command)] } : results[0].text,
  });
  const { id } = await driver.submit("go");
  const shutdown = new AbortController();
  const cutOff = expect(driver.turn(id, shutdown.signal)).rejects.toThrow();
  await vi.waitFor(() => expect(logOf(driver)).toEqual(["once"]), 60_000);
  shutdown.abort();
  await cutOff;
  await driver.restart();
  writeFileSync(join(driver.workspace, "go"), "");
  expect((await driver.turn(id)).result).toContain("end");
  expect([logOf(driver), driver.model.requests.length]).toEqual([["once"], 4]);
});

test("running a completed execution again gives the same text without asking the model", async () => {
  const adapter = createDeepAgentAdapter();
  const runTurn = (turn) => adapter.runTurn(turn).then(() => adapter.runTurn(turn));
  const driver = await start({
    script: ["done"],
    harness: () => ({ harness: "deep-agent", adapter: { ...adapter, runTurn } }),
  });
  expect([(await driver.run("go")).result, driver.model.requests.length]).toEqual(["done", 1]);
});

test("after a cancel, the next execution is told the truth about each call that was open", async () => {
  const driver = await start({
    files: { a: "the contents" },
    script: [{ calls: [execute("echo x >> log"), read("a")] }, "ok", "ok again"],
  });
  const { id, session_id } = await driver.run("go");
  await driver.executions.cancel(id);
  await driver.turn(id);
  await driver.run({ message: "something else", session_id });
  expect((await driver.run({ message: "and more", session_id })).result).toBe("ok again");
  expect(textsOf(lastRequestOf(driver))).toEqual([
    "go",
    "",
    expect.stringContaining("did not run"),
    expect.stringContaining("the contents"),
    expect.stringMatching(/was stopped.*something else$/s),
    "ok",
    "and more",
  ]);
  expect(logOf(driver)).toEqual([]);
});

test("the memory checkpointer stores nothing, and carries on from the session's requests and answers", async () => {
  const driver = await start({ script: ["first", "second"], config: { checkpointerType: "memory" } });
  const first = await driver.run("one");
  await driver.run({ message: "two", session_id: first.session_id });
  expect(textsOf(lastRequestOf(driver))).toEqual(["one", "first", "two"]);
  expect(existsSync(checkpointFileOf(driver, first))).toBe(false);
});

test("a fork holds the conversation up to the end of the execution chosen, and the source goes on apart", async () => {
  const turns = [];
  let forked: unknown;
  const driver = await start({
    script: ({ messages }) => `re: ${messages.at(-1).text}`,
    harness: withTurn((turn) => (turns.push(turn) && turn.message === "fork" ? { state: forked } : {})),
  });
  const first = await driver.run("one");
  await driver.run({ message: "two", session_id: first.session_id });
  const fork = await driver.submit("fork");
  const to = { engineDir: dirname(checkpointFileOf(driver, fork)), threadId: `thread-${fork.session_id}` };
  forked = forkFiles({ state: turns[1].state, from: turns[1], to, executionIds: [first.id] });

  await driver.turn(fork.id);
  expect(textsOf(lastRequestOf(driver))).toEqual(["one", "re: one", "fork"]);
  await driver.run({ message: "three", session_id: first.session_id });
  expect(textsOf(lastRequestOf(driver))).toEqual(["one", "re: one", "two", "re: two", "three"]);
});

// Users' files look like this one. Never record it again: add another beside it when the format changes.
test("a checkpoint file of format 1, held at a gate inside a sub-agent, resumes", async () => {
  const fixture = (extension) => new URL(`fixtures/held-format-1.${extension}`, import.meta.url);
  const driver = await start({
    script: ({ results }) => results.map(({ text }) => text).join(" + "),
    harness: withTurn(() => JSON.parse(readFileSync(fixture("json"), "utf8"))),
  });
  const execution = await driver.submit("go");
  mkdirSync(dirname(checkpointFileOf(driver, execution)), { recursive: true });
  copyFileSync(fixture("db"), checkpointFileOf(driver, execution));

  const [approval] = (await driver.turn(execution.id)).pending_approvals;
  expect([approval.args, driver.model.requests]).toEqual([{ command: "echo held | tee -a log" }, []]);
  await driver.decide(approval, "approve");
  expect((await driver.turn(execution.id)).result).toMatch(/the contents.* \+ .*held/s);
});

test("neither a gate nor a new execution stores the conversation again", async () => {
  const gated = { calls: [execute("true"), read("a")] };
  const driver = await start({
    files: { a: "only-once" },
    script: [gated, { calls: [execute("true")] }, "done", "again"],
  });
  let execution = await driver.run("go");
  while (execution.phase === "WAITING_FOR_APPROVAL") {
    await driver.decide(execution.pending_approvals[0], "skip");
    execution = await driver.turn(execution.id);
  }
  await driver.run({ message: "more", session_id: execution.session_id });
  const rows = inFile(checkpointFileOf(driver, execution), (db) =>
    db.prepare("SELECT checkpoint FROM checkpoints UNION ALL SELECT value FROM writes").pluck().all(),
  );
  expect(rows.filter((row) => row.includes("only-once"))).toHaveLength(1);
});

/** The size of the checkpoint file after so many reads of 2 KB. The window fills every 25 steps, as a real one would. */
async function bytesAfter(steps, message) {
  let taken = 0;
  const driver = await start({
    files: { lines: `${"x".repeat(63)}\n`.repeat(steps + 32) },
    script: ({ task: asked, step, tools }) => {
      if (tools.length === 0) return "notes";
      if (asked === "delegate") return [{ calls: [task("work")] }, "done"][step];
      if (taken++ === steps) return "done";
      const calls = [{ name: "read_file", args: { file_path: "lines", offset: taken, limit: 32 } }];
      return { calls, usage: { inputTokens: taken % 25 === 0 ? 990_000 : 100, outputTokens: 0 } };
    },
  });
  const ended = await driver.run(message);
  expect([ended.result, taken]).toEqual(["done", steps + 1]);
  return statSync(checkpointFileOf(driver, ended)).size;
}

test.each([
  [200, "the main agent", "work"],
  [100, "a sub-agent", "delegate"],
])(
  "%i steps of %s with 2 KB of output each take linear space, under 10 KB a step",
  async (steps, _who, message) => {
    const [tenth, whole] = [await bytesAfter(steps / 10, message), await bytesAfter(steps, message)];
    expect(whole).toBeGreaterThan(steps * 2048);
    expect(whole).toBeLessThan(Math.min(tenth * 12, steps * 10_000));
  },
  300_000,
);
