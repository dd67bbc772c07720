import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { processesIn, startTestStack, type TestStack, waitFor, writeFiles } from "../support/index.js";
import {
  ALLOW_ALL,
  arm,
  listEvents,
  read,
  release,
  sh,
  sharedTemporal,
  startApprovedCommand,
  TRIPWIRE_ENV,
  UNTIL_RELEASED,
} from "./support.js";

const temporal = sharedTemporal();
const script = [{ calls: [sh(UNTIL_RELEASED)] }, "Done."];
const lastResult = (stack: TestStack) => stack.model.requests.at(-1).results[0].text;
const countTurns = (worker) => worker.records().filter(({ msg }) => msg === "turn.started").length;
const joinOutput = (events) => events.flatMap((event) => (event.type === "call.output" ? [event.text] : [])).join("");

test.each(["kill", "stop"] as const)(
  "an approved command survives a worker's %s, and the agent gets its true result",
  async (how) => {
    const stack = await startTestStack({ script, temporal: temporal() });
    const { id } = await startApprovedCommand(stack);
    await stack.worker[how]();
    const next = await stack.addWorker();
    await waitFor("the next worker to take over", () => countTurns(next));
    release(stack);

    expect((await stack.waitForPhase(id, "COMPLETED")).tool_calls).toMatchObject([
      { status: "COMPLETED", exit_code: 7 },
    ]);
    expect([read(stack, "log"), lastResult(stack)]).toEqual(["x\n", expect.stringMatching(/begin\nend\n.*7/s)]);
    expect(joinOutput(await listEvents(stack, id))).toBe("begin\nend\n");
    expect(stack.worker.log().includes("turn.handed_over")).toBe(how === "stop");
  },
);

// One freeze for both, because each takes many seconds to be noticed.
test("a frozen worker neither writes about the command that it followed, nor starts the one that it was about to", async () => {
  const stack = await startTestStack({ script, temporal: temporal(), workerEnv: TRIPWIRE_ENV });
  const followed = await startApprovedCommand(stack);
  writeFiles(stack.root, { "other/.keep": "" });
  const due = await stack.submit("Work", { workspace: { path: join(stack.root, "other") } });
  const [approval] = await stack.waitForApprovals(due.id);
  // Right after that commit, so that it is not frozen with the store's lock in its hand.
  const trip = arm(stack, { signal: "SIGSTOP", afterValue: "running" });
  await stack.decide(approval);
  await waitFor("the freeze", trip.hasTripped);
  expect(read(stack, "../other/log")).toBeUndefined();
  await stack.addWorker();
  release(stack);
  const ids = [followed.id, due.id];
  const ended = await Promise.all(ids.map((id) => stack.waitForPhase(id, "COMPLETED")));

  stack.worker.thaw();
  const fenced = () => stack.worker.records().filter(({ msg }) => msg === "turn.fenced");
  await waitFor("both turns to be fenced", () => ids.every((id) => fenced().some((it) => it.execution_id === id)));
  await stack.worker.stop();
  await waitFor(
    "its supervisor to leave",
    () => processesIn(stack.root).filter(({ command }) => /supervisor/.test(command)).length <= 1,
  );
  expect(await Promise.all(ids.map((id) => stack.client.executions.get(id)))).toEqual(ended);
  expect([read(stack, "log"), read(stack, "../other/log"), stack.model.requests.length]).toEqual(["x\n", "x\n", 4]);
});

test("a command that was journalled but never began is checked for drift again", async () => {
  const stack = await startTestStack({ script, temporal: temporal(), workerEnv: TRIPWIRE_ENV });
  const { id } = await stack.submit("Work");
  const [approval] = await stack.waitForApprovals(id);
  const trip = arm(stack, { signal: "SIGKILL", afterValue: "running" });
  await stack.decide(approval);
  await waitFor("the crash", trip.hasTripped);
  writeFileSync(join(stack.workspace, "edited"), "");
  await stack.worker.restart();
  expect(await stack.waitForApprovals(id)).toMatchObject([{ reason: "workspace_changed", changed_paths: ["edited"] }]);
  expect(read(stack, "log")).toBeUndefined();
});

test("a command that dies with its supervisor is put to a person, whatever policy allows", async () => {
  const stack = await startTestStack({ script, temporal: temporal() });
  const { id } = await stack.submit("Work", ALLOW_ALL);
  async function loseRun(lines: string) {
    await waitFor("the command to start", () => read(stack, "log") === lines);
    const doomed = processesIn(stack.root).filter(({ command }) => /supervisor|release/.test(command));
    for (const { pid } of doomed.sort((a, b) => a.pid - b.pid)) {
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // A subshell may have ended by itself.
      }
    }
    const [approval] = await stack.waitForApprovals(id);
    expect([approval.reason, read(stack, "log")]).toEqual(["outcome_unknown", lines]);
    return approval;
  }

  const first = await loseRun("x\n");
  await expect(stack.decide(first, "approve_all")).rejects.toMatchObject({ code: "approve_all_refused" });
  await stack.decide(first);
  await stack.decide(await loseRun("x\nx\n"), "skip");
  expect((await stack.waitForPhase(id, "COMPLETED")).tool_calls).toMatchObject([{ status: "UNKNOWN" }]);
  expect([read(stack, "log"), lastResult(stack)]).toEqual([
    "x\nx\n",
    expect.stringContaining("may or may not have happened"),
  ]);
});

test.each(["alive", "dead"])(
  "a cancel ends the process tree with the worker %s, and the session goes on",
  async (state) => {
    const sleeps = { calls: [sh("echo x >> log; (setsid sleep 600 &); sleep 600")] };
    // Far longer than the test: the cancel must not need the dead worker's heartbeat to time out.
    const stack = await startTestStack({
      script: [sleeps, "Again."],
      temporal: temporal(),
      env: { HOLDFAST_HEARTBEAT_TIMEOUT_MS: "600000" },
    });
    const { id, session_id } = await startApprovedCommand(stack);
    const sleepers = () => processesIn(stack.root).filter(({ command }) => command === "sleep 600");
    await waitFor("both sleeps", () => sleepers().length === 2);
    if (state === "dead") await stack.worker.restart();

    await stack.client.executions.cancel(id);
    expect((await stack.waitForPhase(id, "CANCELLED")).tool_calls).toMatchObject([{ status: "CANCELLED" }]);
    expect(sleepers()).toEqual([]);
    expect((await stack.waitForPhase((await stack.submit("More", { session_id })).id, "COMPLETED")).result).toBe(
      "Again.",
    );
    expect([stack.model.refusals, lastResult(stack)]).toEqual([[], expect.stringContaining("it was stopped")]);
  },
);
