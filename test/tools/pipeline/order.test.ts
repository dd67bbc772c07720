import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { driveAcp, driveCursor } from "../../harness/external/rig.js";
import { heard, toolOf } from "../../harness/external/script.js";
import { waitFor } from "../../support/index.js";
import { ALLOW_ALL, drive, sh, statuses } from "../../turn/driver.js";

const write = (file_path: string, content: string) => ({ name: "write_file", args: { file_path, content } });
const read = (file_path: string) => ({ name: "read_file", args: { file_path } });
const task = (description: string) => ({ name: "task", args: { description, subagent_type: "general-purpose" } });

const BACKUP = {
  files: { config: "old", other: "x" },
  script: [{ calls: [read("config"), sh("cp config config.bak"), write("config", "new"), read("other")] }, "Done."],
};

test("a write waits for the held command before it, and a read does not", async () => {
  const d = await drive(BACKUP);
  const held = await d.run("Back up");
  expect(statuses(held)).toEqual(["COMPLETED", "WAITING_APPROVAL", "PENDING", "COMPLETED"]);
  expect(d.read("config")).toBe("old");
  expect((await d.answer(held, "approve")).phase).toBe("COMPLETED");
  expect([d.read("config.bak"), d.read("config")]).toEqual(["old", "new"]);
});

test("a read or search of what a waiting write changes waits with it, and finds the new content", async () => {
  const grep = { name: "grep", args: { pattern: "two" } };
  const calls = [sh("true"), write("src/a", "one\ntwo\n"), read("src/a"), grep, read("other"), sh("false")];
  const d = await drive({ files: { other: "x" }, script: [{ calls }, "Done."] });
  const held = await d.run("Write");
  expect(statuses(held).slice(1, 5)).toEqual(["PENDING", "PENDING", "PENDING", "COMPLETED"]);
  expect(held.pending_approvals[1].exhibits[0].text).toContain("Write file: src/a\n  content:\n    one\n    two\n");
  await d.answer(held, "approve", "skip");
  expect(d.lastResults().slice(2, 4)).toEqual([expect.stringContaining("two"), "src/a:2:two"]);
});

test.each(["skip", "reject"])("after a %s the write does not run, and the model is told why", async (action) => {
  const d = await drive(BACKUP);
  expect((await d.answer(await d.run("Back up"), action)).phase).toBe("COMPLETED");
  expect(d.read("config")).toBe("old");
  expect(d.lastResults()[2]).toMatch(/did not run.*cp config config\.bak.*Decide again/);
});

test("a change behind a denied call does not run, and does once the model asks again", async () => {
  const script = [{ calls: [sh("cp a b"), write("new", "1")] }, { calls: [write("new", "2")] }, "Done."];
  const d = await drive({ agent: { policy: { deny: ["cp"] } }, script });
  expect(statuses(await d.run("Work"))).toEqual(["DENIED", "FAILED", "COMPLETED"]);
  expect(d.read("new")).toBe("2");
});

test("an edit that does not apply stops the commands behind it, and not the other writes", async () => {
  const edit = { name: "edit_file", args: { file_path: "missing", old_string: "a", new_string: "b" } };
  const d = await drive({ agent: ALLOW_ALL, script: [{ calls: [edit, write("a", "1"), sh("touch b")] }, "Done."] });
  expect(statuses(await d.run("Work"))).toEqual(["FAILED", "COMPLETED", "FAILED"]);
});

test("allowed commands and writes take effect in the order asked", async () => {
  const calls = [sh("sleep 0.2; ls > first"), write("a", "1"), sh("cat a > second")];
  const d = await drive({ agent: ALLOW_ALL, script: [{ calls }, "Done."] });
  await d.run("Work");
  expect([d.read("first"), d.read("second")]).toEqual(["first\n", "1"]);
});

const INTERLEAVED = [{ calls: [sh("mkdir out"), write("run.sh", "echo ran > out/log"), sh("sh run.sh")] }, "Done."];

test("the approver of a later call sees the writes that run before it", async () => {
  const d = await drive({ script: INTERLEAVED });
  const held = await d.run("Work");
  expect(held.pending_approvals.map(({ exhibits }) => exhibits?.[0]?.text)).toEqual([
    undefined,
    expect.stringMatching(/Write file: run\.sh.*echo ran/s),
  ]);
  await d.answer(held, "approve", "approve");
  expect(d.read("out/log")).toBe("ran\n");
});

test("an approved call does not run without a write that its approver was shown", async () => {
  const d = await drive({ script: INTERLEAVED });
  expect(statuses(await d.answer(await d.run("Work"), "reject", "approve"))).toEqual(["REJECTED", "FAILED", "FAILED"]);
});

test("a write keeps its place when the worker is lost during the command before it", async () => {
  const calls = [sh("touch began; until [ -e go ]; do sleep 0.05; done; ls > seen"), write("late", "1")];
  const d = await drive({ script: [{ calls }, "Done."] });
  const held = await d.run("Work");
  await d.decide(held.pending_approvals[0], "approve");
  const worker = new AbortController();
  const lost = d.turn(held.id, worker.signal).catch(() => {});
  await waitFor("the command", () => d.read("began") !== undefined);
  worker.abort();
  await lost;
  await d.restart();
  const turn = d.turn(held.id);
  writeFileSync(join(d.workspace, "go"), "");
  expect(statuses(await turn)).toEqual(["COMPLETED", "COMPLETED"]);
  expect([d.read("seen"), d.read("late")]).toEqual(["began\ngo\nseen\n", "1"]);
});

test.each([
  ["before", [sh("ls > seen"), task("Sub")], [write("late", "1")]],
  ["inside", [task("Sub"), write("late", "1")], [sh("ls > seen")]],
])("a write waits for a held command %s a delegation", async (_where, main, sub) => {
  const script = ({ task, step }) => (step > 0 ? "Done." : { calls: task === "Sub" ? sub : main });
  for (const [action, expected] of [
    ["approve", ["seen\n", "1"]],
    ["reject", [undefined, undefined]],
  ]) {
    const d = await drive({ script });
    expect((await d.answer(await d.run("Work"), action)).phase).toBe("COMPLETED");
    expect([d.read("seen"), d.read("late")]).toEqual(expected);
  }
});

test("a waiting deletion that can no longer be undone is held when its turn comes", async () => {
  const calls = [sh("truncate -s 65M out/big"), { name: "delete", args: { file_path: "out" } }];
  const d = await drive({ files: { "out/small": "1" }, script: [{ calls }, "Done."] });
  const held = await d.answer(await d.run("Work"), "approve");
  expect(held.pending_approvals).toMatchObject([{ tool: "delete", can_approve_all: false }]);
  expect(statuses(await d.answer(held, "approve"))).toEqual(["COMPLETED", "COMPLETED"]);
});

test("a sub-agent that was told of a denied call before its task can go on", async () => {
  const main = [{ calls: [sh("cp a b"), task("Sub")] }, "Done."];
  const sub = [{ calls: [write("new", "1")] }, { calls: [write("new", "2")] }, "Reported."];
  const d = await drive({
    agent: { policy: { deny: ["cp"] } },
    script: ({ task, step }) => (task === "Sub" ? sub : main)[step],
  });
  expect(statuses(await d.run("Work"))).toEqual(["DENIED", "COMPLETED", "FAILED", "COMPLETED"]);
  expect(d.read("new")).toBe("2");
});

test.each([
  ["Cursor", driveCursor],
  ["an ACP agent", (options) => driveAcp("profiled", options)],
])("with %s, a write behind a rejected command does not run", async (_name, driveEngine) => {
  const script = (request) => {
    const calls = [sh("touch a"), write("b", "1")].map(({ name, args }) => ({ name: toolOf(request, name), args }));
    return /End your turn now|rejected/.test(heard(request)) && request.step > 0 ? "Done." : { calls };
  };
  const d = await driveEngine({ script });
  const held = await d.run("Work");
  expect(statuses(held)).toEqual(["WAITING_APPROVAL", "PENDING"]);
  expect(statuses(await d.answer(held, "reject"))).toEqual(["REJECTED", "FAILED"]);
  expect(heard(d.model.requests.at(-1))).toContain("Decide again");
});

test("an engine that names no replies gets the same order", async () => {
  const runTurn = async (turn) => {
    const first = await turn.call({ key: "1", tool: "execute", args: { command: "touch a" } });
    await turn.call({ key: "2", tool: "write_file", args: write("b", "1").args });
    return first.kind === "suspended" ? first : { kind: "completed", text: "Done." };
  };
  const nothing = async () => {};
  const capabilities = { threadId: "session", subagents: "none" } as const;
  const adapter = { capabilities, runTurn, boot: nothing, releaseSession: nothing, shutdown: nothing };
  const d = await drive({ script: [], harness: () => ({ harness: "plain", activity: "ExecutePlain", adapter }) });
  expect(statuses(await d.answer(await d.run("Work"), "reject"))).toEqual(["REJECTED", "FAILED"]);
});

test("whatever is allowed, denied, approved or rejected, commands run in order and never blind", async () => {
  const fates = fc.array(fc.constantFrom("allow", "allow", "approve", "approve", "reject", "deny"), {
    minLength: 2,
    maxLength: 5,
  });
  const plans = fc.sample(fates, { seed: 14, numRuns: 12 });
  const program = { allow: "free", deny: "never", approve: "gated", reject: "gated" };
  const d = await drive({
    files: Object.fromEntries(Object.values(program).map((name) => [name, 'echo "$2" >> "log$1"'])),
    agent: { policy: { allow: ["sh free"], deny: ["sh never"] } },
    script: ({ task, step }) =>
      step > 0 ? "Done." : { calls: plans[task].map((fate, at) => sh(`sh ${program[fate]} ${task} ${at}`)) },
  });
  for (const [index, plan] of plans.entries()) {
    const execution = await d.run(`${index}`);
    const decisions = plan.filter((fate) => fate === "approve" || fate === "reject");
    if (decisions.length > 0) await d.answer(execution, ...decisions);

    const stop = plan.findIndex((fate) => fate === "reject" || fate === "deny");
    const waitedAndStopped = (at: number) => plan[at] === "allow" && at > stop && !plan.slice(0, at).includes("deny");
    const runs = (fate: string, at: number) =>
      stop < 0 || at < stop || (fate === "approve" && !plan.slice(0, at).some((_fate, each) => waitedAndStopped(each)));
    const expected = plan.flatMap((fate, at) => (runs(fate, at) ? `${at}\n` : []));
    expect({ plan, log: d.read(`log${index}`) ?? "" }).toEqual({ plan, log: expected.join("") });
  }
});
