import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { processesIn } from "../test/support/index.js";
import { finish, startArena } from "./support/arena.js";
import { median, printSamples, printTarget, roundsOr, timed } from "./support/figures.js";
import { MB, memoryOf } from "./support/usage.js";

const RESET_PEAK = "5";

test("2 GiB of output", async () => {
  const { stack, holdfast } = await startArena();
  await finish(holdfast, { steps: 5, command: "echo $N" });
  const supervisor = processesIn(stack.root).find(({ command }) => command.startsWith("holdfast-supervisor"));
  const pids = { worker: stack.worker.process.pid, supervisor: supervisor.pid };
  const growth = { worker: [], supervisor: [] };
  const seconds = [];

  for (let round = 0; round < roundsOr(3); round++) {
    const before = Object.entries(pids).map(([name, pid]) => {
      writeFileSync(`/proc/${pid}/clear_refs`, RESET_PEAK);
      return { name, pid, bytes: memoryOf(pid) };
    });
    const command = "yes 'a line of a noisy build' | head -c 2147483648; echo $N";
    seconds.push((await timed(() => finish(holdfast, { steps: 1, command }))) / 1000);
    const [{ id }] = (await stack.client.executions.list()).items;
    expect((await stack.client.executions.get(id)).tool_calls[0].output_bytes).toBeGreaterThan(2 ** 31);
    for (const { name, pid, bytes } of before) growth[name].push((memoryOf(pid, "VmHWM") - bytes) / MB);
  }

  printSamples("Peak growth of memory during 2 GiB of output", "MB", growth);
  printTarget("MB that the worker grew at most", Math.max(...growth.worker), { atMost: 64 });
  console.log(`  The run took ${median(seconds).toFixed(1)} s.`);
});
