import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { waitFor } from "../support/wait-for.js";
import { ALLOW_ALL, drive, sh, statuses } from "./driver.js";

const UNTIL_RELEASED = "echo started >> log; until [ -e release ]; do sleep 0.05; done; echo end; exit 7";
const release = (d) => writeFileSync(join(d.workspace, "release"), "");

async function startCommand(d, signal?) {
  const { id, session_id } = await d.submit("Work");
  const turn = d.turn(id, signal);
  await waitFor("the command to start", () => d.read("log"));
  return { id, session_id, turn };
}

test("a pause lets the running command finish and starts nothing new", async () => {
  const d = await drive({ agent: ALLOW_ALL, script: [{ calls: [sh(UNTIL_RELEASED)] }, "Done."] });
  const { id, turn } = await startCommand(d);
  await d.executions.pause(id);
  release(d);
  expect(await turn).toMatchObject({
    phase: "PAUSED",
    turn_seq: 0,
    tool_calls: [{ status: "COMPLETED", exit_code: 7 }],
  });
  expect(d.model.requests).toHaveLength(1);
  await d.executions.resume(id);
  expect(await d.turn(id)).toMatchObject({ phase: "COMPLETED", turn_seq: 0 });
  expect(d.read("log")).toBe("started\n");
});

test("a call that the model makes after a pause waits for the resume", async () => {
  const pauseFirst = async () => {
    await d.executions.pause(id);
    return { calls: [sh("echo x >> log")] };
  };
  const d = await drive({ agent: ALLOW_ALL, script: [pauseFirst, "Done."] });
  const { id } = await d.submit("Work");
  expect(await d.turn(id)).toMatchObject({ phase: "PAUSED", tool_calls: [{ status: "PENDING" }] });
  expect(d.read("log")).toBeUndefined();
  await d.executions.resume(id);
  expect([(await d.turn(id)).phase, d.read("log")]).toEqual(["COMPLETED", "x\n"]);
});

test("a cancel ends a model request that hangs", async () => {
  const d = await drive({ script: [{ text: "Thinking", fault: "hang" }] });
  const { id } = await d.submit("Work");
  const turn = d.turn(id);
  await waitFor("the request", () => d.model.requests.length > 0);
  await d.executions.cancel(id);
  expect((await turn).phase).toBe("CANCELLED");
});

test("a cancel closes the offers at once, and an approval that was already given never runs", async () => {
  const d = await drive({ script: [{ calls: [sh("touch a"), sh("touch b")] }] });
  const held = await d.run("Work");
  await d.decide(held.pending_approvals[0], "approve");
  await d.executions.cancel(held.id);
  await expect(d.decide(held.pending_approvals[1], "approve")).rejects.toMatchObject({ code: "offer_closed" });
  expect(statuses(await d.turn(held.id))).toEqual(["CANCELLED", "CANCELLED"]);
  expect(d.read("a")).toBeUndefined();
});

test("a turn that is handed over leaves its command running, and the next one gets the result", async () => {
  const d = await drive({ agent: ALLOW_ALL, script: [{ calls: [sh(UNTIL_RELEASED)] }, "Done."] });
  const shutdown = new AbortController();
  const { id, turn } = await startCommand(d, shutdown.signal);
  shutdown.abort();
  await expect(turn).rejects.toMatchObject({ type: "handed_over" });
  await d.restart();
  release(d);
  expect(await d.turn(id)).toMatchObject({ phase: "COMPLETED", tool_calls: [{ exit_code: 7 }] });
  expect([d.read("log"), d.lastResults()]).toEqual(["started\n", [expect.stringContaining("end")]]);
});

test("a second attempt fences the first, and the command still runs once", async () => {
  const d = await drive({ agent: ALLOW_ALL, script: [{ calls: [sh(UNTIL_RELEASED)] }, "Done."] });
  const { id, turn: first } = await startCommand(d);
  const second = d.turn(id);
  expect((await first).phase).toBe("IN_PROGRESS");
  release(d);
  expect([(await second).phase, d.read("log")]).toEqual(["COMPLETED", "started\n"]);
});

test("a message that arrives with the model's last words is still answered", async () => {
  const steerFirst = async () => {
    await d.executions.steer(id, "One more thing");
    return "All done.";
  };
  const d = await drive({ script: [steerFirst, "That too."] });
  const { id } = await d.submit("Work");
  expect((await d.turn(id)).result).toBe("That too.");
});

test("a session's executions run in order", async () => {
  const d = await drive({ script: ["First.", "Second."] });
  const first = await d.submit("One");
  const second = await d.submit({ message: "Two", session_id: first.session_id });
  expect((await d.turn(second.id)).phase).toBe("PENDING");
  expect([(await d.turn(first.id)).result, (await d.turn(second.id)).result]).toEqual(["First.", "Second."]);
});

test("two sessions take turns in one directory, and the wait has a limit", async () => {
  const script = ({ task, step }) => (task === "Work" && step === 0 ? { calls: [sh(UNTIL_RELEASED)] } : "Done.");
  const d = await drive({ agent: ALLOW_ALL, config: { workspaceLockTimeoutMs: 300 }, script });
  const { id, turn } = await startCommand(d);
  expect((await d.run("Other")).error).toEqual({ code: "workspace_locked", message: expect.stringContaining(id) });
  release(d);
  await turn;
  expect((await d.run("Other")).phase).toBe("COMPLETED");
});
