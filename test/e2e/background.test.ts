import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { commandsDirectory } from "../../src/config/home.js";
import { readClaim } from "../../src/shell/claim.js";
import { startTestStack, type TestStack, waitFor } from "../support/index.js";
import { ALLOW_ALL, read, release, sh } from "./support.js";

const BUILD = "echo began >> log; until [ -e ../release ]; do sleep 0.1; done; echo built > out; echo 2 errors; exit 7";
const inBackground = (command: string) => ({ name: "execute", args: { command, background: true } });
const WAIT = { name: "wait", args: { seconds: 3600 } };

const TASKS = {
  build: [[inBackground(BUILD)], [WAIT]],
  serve: [[inBackground("echo up; sleep 600"), sh("echo so far; touch ../began; sleep 600")], [WAIT], [WAIT]],
};

let stack: TestStack;
beforeAll(async () => {
  const script = ({ task, step }) => (TASKS[task]?.[step] ? { calls: TASKS[task][step] } : "Done.");
  stack = await startTestStack({ script, env: { HOLDFAST_MAX_CONCURRENT_ACTIVITIES: "1" } });
});
afterAll(() => stack.close());

const untilWaiting = (id: string, calls: number) =>
  stack.waitForExecution(id, "in a wait", (it) => it.waiting_for?.reason === "agent" && it.tool_calls.length === calls);

test("holdfast interrupt stops a command, a wait and a background command, and the execution goes on", async () => {
  const { id } = await stack.submit("serve", ALLOW_ALL);
  await waitFor("the command to begin", () => existsSync(join(stack.root, "began")));
  expect(await stack.cli(["interrupt", id])).toMatchObject({ code: 0 });
  const { tool_calls: calls } = await untilWaiting(id, 3);
  expect(calls[1].output).toMatch(/^so far\n.*The user interrupted this command/s);
  // A late key must not hit what has started since.
  await expect(stack.client.executions.interrupt(id, { call_id: calls[1].id })).rejects.toMatchObject({
    code: "conflict",
  });

  await stack.client.executions.interrupt(id);
  await untilWaiting(id, 4);
  expect((await stack.cli(["status", id])).stdout).toMatch(/Waiting up to .* for `echo up; sleep 600`/);
  await waitFor("its output", async () => (await stack.client.executions.output(id, calls[0].id)).text === "up\n");
  // While it is paused the model hears nothing, but people do.
  await stack.client.executions.pause(id);
  await stack.cli(["interrupt", calls[0].id]);
  await stack.waitForExecution(id, "the stop", (it) => it.tool_calls[0].background === "stopped");
  await stack.client.executions.resume(id);
  expect((await stack.waitForPhase(id, "COMPLETED")).tool_calls[3].output).toContain("was stopped by the user");
  expect((await stack.cli(["audit", id])).stdout.match(/"action":"interrupt"/g)).toHaveLength(3);
});

test("a background build that ends while every Holdfast process but its supervisor is down wakes the agent once, with its exit code, and no model request is made meanwhile", async () => {
  const requests = () => stack.model.requests.filter(({ task }) => task === "build");
  const { id, session_id } = await stack.submit("build");
  await stack.decide((await stack.waitForApprovals(id))[0]);
  await untilWaiting(id, 2);
  // The only slot is free.
  mkdirSync(join(stack.root, "elsewhere"));
  const other = await stack.submit("other", { workspace: { path: join(stack.root, "elsewhere") } });
  await stack.waitForPhase(other.id, "COMPLETED");

  await stack.killAll();
  release(stack);
  const dir = commandsDirectory(stack.home, session_id);
  const claim = join(
    dir,
    readdirSync(dir).find((name) => name.endsWith(".claim")),
  );
  await waitFor("the build to end", () => readClaim(claim).exit);
  expect(requests()).toHaveLength(2);
  await stack.restartAll();

  const { tool_calls } = await stack.waitForPhase(id, "COMPLETED");
  expect(tool_calls[0]).toMatchObject({ background: "exited", exit_code: 7, output: "2 errors\n[exit code 7]" });
  expect(requests()).toHaveLength(3);
  const told = requests()[2].messages.filter(({ text }) => text.includes("exit code 7"));
  expect(told).toMatchObject([{ role: "tool", text: expect.stringContaining("2 errors\n[exit code 7]") }]);
  expect(read(stack, "log")).toBe("began\n");

  // What the build wrote while no turn was open is the agent's change.
  expect((await stack.client.executions.output(id, tool_calls[0].id)).text).toBe("2 errors\n");
  await stack.client.executions.decideChanges(id, { action: "discard" });
  expect(readdirSync(stack.workspace)).toEqual([]);
});
