// Times recovery, hand-over and cancel under default settings.
import { expect, test } from "vitest";
import { ALLOW_ALL, read, sh } from "../test/e2e/support.js";
import { processesIn, startTestStack, type TestService, waitFor } from "../test/support/index.js";
import { printSamples, roundsOr, timed } from "./support/figures.js";

const FINE = { intervalMs: 10 };

test("recovery under default settings", async () => {
  const script = ({ task }) => ({ calls: [sh(`touch ${task}; (setsid sleep 600 &); sleep 600`)] });
  const stack = await startTestStack({ script, env: { HOLDFAST_HEARTBEAT_TIMEOUT_MS: "" } });
  const workers = [stack.worker, await stack.addWorker()];
  const turnsOf = (worker: TestService, id: string) =>
    worker.records().filter(({ msg, execution_id }) => msg === "turn.started" && execution_id === id).length;
  const seconds: Record<string, number[]> = { SIGKILL: [], SIGTERM: [], SIGSTOP: [], cancel: [] };
  async function time(name: string, act: () => unknown, isDone: () => unknown) {
    seconds[name].push((await timed(() => Promise.all([act(), waitFor(name, isDone, FINE)]))) / 1000);
  }

  for (let round = 0; round < roundsOr(3); round++) {
    const { id } = await stack.submit(`round-${round}`, ALLOW_ALL);
    await waitFor("the command", () => read(stack, `round-${round}`) !== undefined);
    let [busy, idle] = turnsOf(workers[0], id) > 0 ? workers : workers.toReversed();
    for (const signal of ["SIGKILL", "SIGTERM", "SIGSTOP"] as const) {
      const before = turnsOf(idle, id);
      await time(
        signal,
        () => busy.process.signal(signal),
        () => turnsOf(idle, id) > before,
      );
      await busy.restart();
      [busy, idle] = [idle, busy];
    }
    await time(
      "cancel",
      () => stack.client.executions.cancel(id),
      async () => (await stack.client.executions.get(id)).phase === "CANCELLED",
    );
    expect(processesIn(stack.root).filter(({ command }) => command === "sleep 600")).toEqual([]);
  }

  printSamples("Until the other worker has the turn, or a cancel is complete", "s", seconds);
});
