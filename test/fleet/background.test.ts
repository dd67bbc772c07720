import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../support/index.js";
import { ALLOW_ALL, useFleets } from "./fleet.js";

const { startFleet } = useFleets();

test("a drain waits for a background command, and one whose host has gone is unknown", {
  timeout: 300_000,
}, async () => {
  const outside = tempDir();
  const script = ({ task, step }) => {
    const command = `until [ -e ${join(outside, task)} ]; do sleep 0.1; done; echo built > out; exit 7`;
    const calls = [
      { name: "execute", args: { command, background: true } },
      { name: "wait", args: { seconds: 3600 } },
    ];
    return step === 0 ? { calls } : "Done.";
  };
  const fleet = await startFleet({ script, env: { HOLDFAST_HOST_TIMEOUT_MS: "6000" } });
  async function startWaiting(task: string): Promise<string> {
    const { id } = await fleet.start(task, { agent: ALLOW_ALL });
    await fleet.waitForExecution(id, "in a wait", (it) => it.waiting_for?.reason === "agent");
    return id;
  }

  const first = await fleet.addHost("first");
  const drained = await startWaiting("drained");
  const { executions } = fleet.client;
  const [started] = (await executions.get(drained)).tool_calls;
  expect((await executions.output(drained, started.id)).text).toBe("");
  const drain = fleet.startCli(["drain"], { env: { HOLDFAST_HOME: first.home } });
  const [second] = await Promise.all([
    fleet.addHost("second"),
    drain.waitForOutput("Waiting for 1 turn"),
    first.process.waitForOutput("runner.draining"),
  ]);
  writeFileSync(join(outside, "drained"), "");
  expect((await drain.finished).code).toBe(0);
  expect((await fleet.waitForPhase(drained, "COMPLETED")).tool_calls[1].output).toContain("[exit code 7]");

  const paused = await startWaiting("paused");
  await fleet.client.executions.pause(paused);
  writeFileSync(join(outside, "paused"), "");
  await fleet.waitForExecution(paused, "the exit", (it) => it.tool_calls[0].exit_code === 7);
  await fleet.client.executions.resume(paused);
  await fleet.waitForPhase(paused, "COMPLETED");
  expect((await fleet.client.executions.diff(paused)).items).toMatchObject([{ path: "out", unattributed: true }]);

  const lost = await startWaiting("lost");
  await Promise.all([second.kill(), first.restart()]);
  const { tool_calls } = await fleet.waitForPhase(lost, "COMPLETED");
  expect(tool_calls).toMatchObject([{ status: "UNKNOWN" }, { output: expect.stringContaining("unknown outcome") }]);
  expect(JSON.stringify(fleet.model.requests.at(-1).body)).toMatch(/is gone too: [^\]]*until \[/);
});
