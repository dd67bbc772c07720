import { cpSync, readdirSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { engineDirectory } from "../../../src/config/home.js";
import { tempDir } from "../../support/temp-dir.js";
import { waitFor } from "../../support/wait-for.js";
import { ALLOW_ALL, statuses } from "../../turn/driver.js";
import { COMMAND, cutOff, driveAcp, driveCursor, release, run, SLOW_COMMAND, wants } from "./rig.js";
import { heard, lastHeard } from "./script.js";

const count = (text, part) => text.split(part).length - 1;

describe.each([
  ["Cursor", driveCursor],
  ["an ACP agent with a profile", (options) => driveAcp("profiled", options)],
  ["a listed ACP agent", (options) => driveAcp("listed", options)],
])("with %s", (_name, driveEngine) => {
  test("a command is held with its reason, runs once when approved, and its result is the next prompt", async () => {
    const d = await driveEngine({ script: wants(COMMAND) });
    const held = await d.run("The task");
    expect(held).toMatchObject({ phase: "WAITING_FOR_APPROVAL", pending_approvals: [{ tool: "execute" }] });
    expect(d.read("log")).toBeUndefined();

    expect(await d.answer(held, "approve")).toMatchObject({ phase: "COMPLETED", result: "Done." });
    expect(d.read("log")).toBe("ran\n");
    const last = heard(d.model.requests.at(-1));
    expect([count(last, "The task"), count(last, "out-42")]).toEqual([1, 1]);
    expect(await d.transcript(held.id)).not.toContain("Replayed.");
  });

  test("the model is told once where it is and what the project says, and gets a skill that the user calls", async () => {
    const files = { "CLAUDE.md": "Use tabs.", ".claude/skills/ship/SKILL.md": "Ship to $ARGUMENTS." };
    const d = await driveEngine({ files, agent: { policy: { deny: ["git push"] } }, script: () => "Done." });
    const { session_id } = await d.run("/ship staging");
    await d.run({ message: "Go on", session_id });
    const request = d.model.requests[1];
    const facts = [`Working directory: ${d.workspace}`, "Date: 2030-01-01", "refused: `git push`", "Use tabs."];
    for (const fact of [...facts, "Ship to staging."])
      expect([fact, count(request.system + heard(request), fact)]).toEqual([fact, 1]);
  });

  test("an empty reply is a failure that says so", async () => {
    const { error } = await (await driveEngine({ script: () => "" })).run("The task");
    expect(error).toEqual({ code: "model_rejected", message: expect.stringContaining("empty reply") });
  });

  test("an allowed command that outlives its worker is not run again, even by a model that repeats it", async () => {
    const insists = (request) =>
      request.results[0]?.text.includes("out-42") ? "Done." : { calls: [run(request, SLOW_COMMAND)] };
    const d = await driveEngine({ agent: ALLOW_ALL, script: insists });
    const { id } = await d.submit("The task");
    await cutOff(d, id, () => d.read("log"));
    release(d);
    const done = await d.turn(id);
    expect([done.phase, statuses(done), d.read("log")]).toEqual(["COMPLETED", ["COMPLETED"], "ran\n"]);
    expect(d.lastResults()[0]).toMatch(/^You made this very call before/);
  });

  test("a pause lets the command finish and starts no other, and a steering message is read after it", async () => {
    const script = (request) => {
      if (heard(request).includes("Change of plan")) return "Changed.";
      if (/End your turn now/.test(request.results[0]?.text)) return "Waiting.";
      return { calls: [run(request, request.step === 0 ? SLOW_COMMAND : "echo more >> log")] };
    };
    const d = await driveEngine({ agent: ALLOW_ALL, script });
    const { id } = await d.submit("The task");
    const turn = d.turn(id);
    await waitFor("the command to start", () => d.read("log"));
    await d.executions.pause(id);
    await d.executions.steer(id, "Change of plan");
    release(d);
    expect((await turn).phase).toBe("PAUSED");
    await d.executions.resume(id);
    expect(await d.turn(id)).toMatchObject({ phase: "COMPLETED", result: "Changed." });
    expect(d.read("log")).toBe("ran\n");
    expect(count(heard(d.model.requests.at(-1)), "out-42")).toBe(1);
  });

  test("the step limit stops a model that never ends", async () => {
    const script = (request) => ({ calls: [run(request, `echo ${request.step} >> log`)] });
    const d = await driveEngine({ agent: { ...ALLOW_ALL, limits: { max_steps: 2 } }, script });
    expect(await d.run("Go on")).toMatchObject({ phase: "TERMINATED", error: { code: "step_limit" } });
    expect(d.read("log")).toBe("0\n1\n");
  });
});

test("after a cut, a command that is repeated behind other work and an approval runs only if asked for twice", async () => {
  const script = (request) => {
    const last = lastHeard(request);
    if (/End your turn now/.test(request.results[0]?.text) && request.messages.at(-1).role === "tool")
      return "Waiting.";
    if (last.includes("Do not start it over")) return { calls: [{ name: "ls" }] };
    if (request.results[0]?.name === "ls")
      return { calls: [{ name: "write_file", args: { file_path: "a", content: "" } }] };
    if (request.results[0]?.name === "write_file") return { calls: [run(request, "touch held")] };
    if (last.startsWith("You made this very call")) remarked.push(d.read("log"));
    else if (last.includes("out-42")) return "Done.";
    return { calls: [run(request, "sh slow.sh")] };
  };
  const remarked = [];
  const agent = { policy: { allow: ["sh slow.sh"] } };
  const d = await driveCursor({ agent, files: { "slow.sh": SLOW_COMMAND }, script });
  const { id } = await d.submit("The task");
  await cutOff(d, id, () => d.read("log"));
  release(d);
  expect(await d.answer(await d.turn(id), "approve")).toMatchObject({ result: "Done." });
  expect([remarked, d.read("log")]).toEqual([["ran\n"], "ran\nran\n"]);
});

/** Makes the nth use of a method of the turn the worker's last act. */
function diesAt(method, nth) {
  let uses = 0;
  return (turn) =>
    Object.create(turn, {
      [method]: { value: (...args) => (++uses === nth ? Promise.reject(new Error("Killed.")) : turn[method](...args)) },
    });
}

test.each([
  ["before the engine starts", "saveState", 1],
  ["before the thread id is saved", "saveState", 2],
  ["before the prompt is recorded as stored", "saveState", 3],
  ["before the result is marked as delivered", "markDelivered", 1],
])("a worker that dies %s loses nothing and repeats nothing", async (_when, method, nth) => {
  const d = await driveCursor({ agent: ALLOW_ALL, script: wants(COMMAND), wrap: diesAt(method, nth) });
  const { id } = await d.submit("The task");
  await expect(d.turn(id)).rejects.toThrow("stopped early");
  await d.restart();
  expect(await d.turn(id)).toMatchObject({ phase: "COMPLETED", result: "Done." });
  expect(d.read("log")).toBe("ran\n");
  expect(heard(d.model.requests.at(-1))).toContain("The task");
});

test("a result and a note that were sent to an engine which lost them are sent again", async () => {
  let hangs = true;
  const script = (request) =>
    hangs && heard(request).includes("out-42") ? new Promise(() => {}) : wants(COMMAND)(request);
  const d = await driveCursor({ script });
  const held = await d.run("The task");
  await d.executions.steer(held.id, "A note");
  await d.decide(held.pending_approvals[0], "approve");
  await cutOff(d, held.id, () => heard(d.model.requests.at(-1)).includes("out-42"));
  hangs = false;
  expect((await d.turn(held.id)).result).toBe("Done.");
  expect(lastHeard(d.model.requests.at(-1))).toMatch(/out-42[\s\S]*A note/);
  expect(d.read("log")).toBe("ran\n");
});

test("approved results that are too long for one prompt can all be read", async () => {
  const long = (n) => `seq 3000; echo middle-$((${n}*100)); seq 3000`;
  const script = (request) => {
    const file_path = /finds all of them at (\S+)\]/.exec(lastHeard(request))?.[1];
    if (file_path) return { calls: [{ name: "read_file", args: { file_path, offset: 2990, limit: 30 } }] };
    return request.step === 0 ? { calls: [1, 2, 3, 4, 5, 6].map((n) => run(request, long(n))) } : "Done.";
  };
  const d = await driveCursor({ script });
  await d.answer(await d.run("The task"), ...Array(6).fill("approve"));
  expect(lastHeard(d.model.requests[2])).not.toContain("middle-100");
  expect(lastHeard(d.model.requests[3])).toContain("middle-100");
});

test("after a cut, the engine works on a copy of its state, which a stale engine cannot reach", async () => {
  const d = await driveCursor({ agent: ALLOW_ALL, script: wants(SLOW_COMMAND) });
  const { id, session_id } = await d.submit("The task");
  await cutOff(d, id, () => d.read("log"));
  release(d);
  await d.turn(id);
  const [stale, successor] = d.seen().map(({ options, agentId }) => options.local.store.fileOf(agentId));
  expect(successor).not.toBe(stale);
  expect(readdirSync(engineDirectory(d.home, session_id)).filter((name) => name.startsWith("state-"))).toHaveLength(1);
});

test("the execution after a cancelled one learns what became of its calls, and joins none of them", async () => {
  const d = await driveCursor({ script: wants(COMMAND) });
  const held = await d.run("The task");
  await d.executions.cancel(held.id);
  await d.turn(held.id);
  const next = await d.run({ message: "Another task", session_id: held.session_id });
  expect(lastHeard(d.model.requests.at(-2))).toMatch(/so it did not run[\s\S]*was stopped[\s\S]*Another task$/);
  expect([statuses(next), d.read("log")]).toEqual([["WAITING_APPROVAL"], undefined]);
});

test("a model that calls on past a held call gets nothing more through", async () => {
  const d = await driveCursor({
    agent: { policy: { allow: ["touch"] } },
    script: (request) => ({ calls: [run(request, request.step === 0 ? COMMAND : "touch late")] }),
  });
  const held = await d.run("The task");
  expect([statuses(held), d.read("late")]).toEqual([["WAITING_APPROVAL"], undefined]);
  expect(d.model.requests).toHaveLength(3);
});

test("a steering message reaches an engine that is at work, once", async () => {
  const script = async (request) => {
    if (heard(request).includes("Change of plan")) return "Changed.";
    await d.executions.steer(id, "Change of plan");
    return { calls: [run(request, COMMAND)] };
  };
  const d = await driveAcp("profiled", { agent: ALLOW_ALL, script });
  const { id } = await d.submit("The task");
  expect(await d.turn(id)).toMatchObject({ result: "Changed.", usage: { steps: 2 } });
  expect(lastHeard(d.model.requests[1])).toMatch(/out-42[\s\S]*Change of plan/);
});

test("instructions are sent once, and attachments with their message", async () => {
  const d = await driveCursor({ agent: { instructions: "Mind the gap." }, script: () => "Done." });
  const attachments = [{ name: "shot.png", media_type: "image/png", base64: "iVBORw0KGgo=" }];
  const { session_id } = await d.run({ message: "Look", attachments });
  await d.run({ message: "/init", session_id });
  const last = d.model.requests[1];
  expect(last.messages[0]).toMatchObject({ text: expect.stringContaining("shot.png"), media: ["image/png"] });
  expect(count(heard(last), "Mind the gap.")).toBe(1);
  expect(lastHeard(last)).toBe("[The user writes:]\n\n/init");
});

test("a session whose conversation is gone fails with that cause", async () => {
  const d = await driveCursor({ script: ["Done."] });
  const { session_id } = await d.run("The task");
  rmSync(engineDirectory(d.home, session_id), { recursive: true });
  expect(await d.run({ message: "More", session_id })).toMatchObject({ error: { code: "checkpoint_missing" } });
});

/** Copies the engine's files, as a backup or a fleet does. The result puts that copy in their place. */
function saveEngineFiles(d, sessionId) {
  const [engineDir, copy] = [engineDirectory(d.home, sessionId), tempDir()];
  cpSync(engineDir, copy, { recursive: true });
  return () => {
    rmSync(engineDir, { recursive: true });
    cpSync(copy, engineDir, { recursive: true });
  };
}

test("an engine whose files are older than a result that it was given fails, and does not run the call again", async () => {
  const script = (request) => (heard(request).includes("Second") ? wants(COMMAND)(request) : "Done.");
  const d = await driveCursor({ agent: ALLOW_ALL, script });
  const { session_id } = await d.run("First");
  const restore = saveEngineFiles(d, session_id);
  await d.run({ message: "Second", session_id });
  restore();
  const last = await d.run({ message: "Second, if it is not done", session_id });
  expect([last.error?.code, d.read("log")]).toEqual(["checkpoint_missing", "ran\n"]);
});

test("files from before attempts that stored nothing are enough to go on", async () => {
  let hangs = false;
  const d = await driveCursor({ script: () => (hangs ? new Promise(() => {}) : "Done.") });
  const { session_id } = await d.run("First");
  const restore = saveEngineFiles(d, session_id);
  hangs = true;
  const { id } = await d.submit({ message: "Second", session_id });
  for (const requests of [2, 3]) await cutOff(d, id, () => d.model.requests.length === requests);
  hangs = false;
  restore();
  expect(await d.turn(id)).toMatchObject({ phase: "COMPLETED" });
  expect(heard(d.model.requests.at(-1))).toMatch(/First[\s\S]*Second/);
});
