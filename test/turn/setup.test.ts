import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, worktreeRig } from "../control/worktree/rig.js";
import { driveAcp } from "../harness/external/rig.js";
import { heard } from "../harness/external/script.js";
import { waitFor } from "../support/index.js";
import { statuses } from "./driver.js";

const allowing = (...setup: string[]) => ({ agent: { policy: { default: "allow" }, setup } });
const readLog = ({ workspace }) => readFileSync(join(workspace.path, "log"), "utf8");

test("setup passes the gate before the model starts, and runs once in a session", async () => {
  const { driver, run, followUp } = await worktreeRig();
  const agent = { policy: { allow: ["true"] }, setup: ["echo one >> log", "echo two >> log", "echo three >> log"] };
  let execution = await run("true", { agent, workspace: { repo: driver.workspace } });
  for (const decision of ["approve", "skip", "approve"]) {
    expect(driver.model.requests).toEqual([]);
    execution = await driver.answer(execution, decision);
  }
  expect(statuses(execution)).toEqual(["COMPLETED", "SKIPPED", "COMPLETED", "COMPLETED"]);
  expect(JSON.stringify(driver.model.requests[0].messages)).toContain("`echo two >> log` ended as SKIPPED");
  expect(statuses(await followUp(execution, "true"))).toEqual(["COMPLETED"]);
  expect(readLog(execution)).toBe("one\nthree\n");
});

test("a setup command outlives its worker, and does not run again", async () => {
  const { driver, submit } = await worktreeRig();
  const { id } = await submit("echo model >> log", allowing("echo setup >> log; until [ -e go ]; do sleep 0.05; done"));
  const shutdown = new AbortController();
  const cutShort = expect(driver.turn(id, shutdown.signal)).rejects.toThrow();
  await waitFor("the command to start", async () => readLog(await driver.executions.get(id)));
  shutdown.abort();
  await cutShort;
  await driver.restart();
  writeFileSync(join((await driver.executions.get(id)).workspace.path, "go"), "");
  expect(readLog(await driver.turn(id))).toBe("setup\nmodel\n");
});

test("a failure ends the execution with the output, and a follow-up goes on without the rest", async () => {
  const { driver, run, followUp } = await worktreeRig();
  const failed = await run("the task", allowing("echo one >> log; echo broken; exit 3", "echo two >> log"));
  expect(failed.error).toEqual({ code: "setup_failed", message: expect.stringMatching(/exited with 3.*\nbroken/s) });
  expect(driver.model.requests).toEqual([]);

  expect((await followUp(failed, "true")).phase).toBe("COMPLETED");
  expect(JSON.stringify(driver.model.requests[0].messages)).toMatch(/echo two >> log` was not run.*the task/);
  expect(readLog(failed)).toBe("one\n");
});

test("setup that was cancelled is not tried again", async () => {
  const { driver, run, followUp } = await worktreeRig();
  const held = await run("true", { agent: { policy: { allow: ["true"] }, setup: ["make"] } });
  await driver.executions.cancel(held.id);
  await driver.turn(held.id);
  expect(await followUp(held, "true")).toMatchObject({
    phase: "COMPLETED",
    tool_calls: [{ args: { command: "true" } }],
  });
});

test("setup never runs in the user's own directory, and waits while the agent only plans", async () => {
  const { driver, run } = await worktreeRig();
  const setup = allowing("echo setup >> log");
  await run("true", { ...setup, workspace: { path: driver.workspace } });
  expect(driver.read("log")).toBeUndefined();

  const plan = await run("true", { ...setup, mode: "plan" });
  expect(plan.tool_calls.map(({ args }) => args.command)).toEqual(["true"]);
  expect(readLog(await run("true", { session_id: plan.session_id, mode: "work" }))).toBe("setup\n");
});

test("a project inside the repository is set up in its directory, by the rules that were written for it", async () => {
  const { driver, run } = await worktreeRig("mkdir -p apps/shop/src; echo > apps/shop/src/code");
  const project = join(driver.workspace, "apps/shop");
  const done = await run("cd apps/shop/src && touch log", {
    agent: { policy: { allow: ["touch log"] }, setup: ["touch log"] },
    agent_file: join(project, ".holdfast/agent.yaml"),
    workspace: { path: join(project, "src"), worktree: true },
  });
  expect(statuses(done)).toEqual(["COMPLETED", "COMPLETED"]);
  expect(bash(done.workspace.path, "git ls-files -o")).toBe("apps/shop/log\napps/shop/src/log\n");
});

test("an outside engine starts after setup, and hears the task and what was rejected", async () => {
  const agent = { setup: ["echo one >> log", "echo two >> log"] };
  const driver = await driveAcp("profiled", { script: ["Done."] });
  const { id } = await driver.executions.create({
    message: "The task",
    agent: { ...agent, harness: "acp", acp: { agent: "profiled" } },
  });
  const done = await driver.answer(await driver.answer(await driver.turn(id), "reject"), "approve");
  expect([done.result, readLog(done)]).toEqual(["Done.", "two\n"]);
  expect(heard(driver.model.requests[0])).toMatch(/The task.*echo one >> log` ended as REJECTED/s);
});
