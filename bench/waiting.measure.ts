import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { startArena } from "./support/arena.js";
import { median, printSamples, printTarget, timed } from "./support/figures.js";
import { MB, memoryOf, openFilesOf } from "./support/usage.js";

const FEW = 50;
const MANY = Number(process.env.HOLDFAST_BENCH_WAITING || 5000);
const AT_ONCE = 10;
/** A worker gives memory back after 30 s without a turn. */
const REST_MS = 45_000;
const QUERIES = 500;

test("thousands of sessions waiting", async () => {
  const { stack, holdfast } = await startArena();
  const { pid } = stack.worker.process;
  let waiting = 0;

  async function usageWith(sessions: number) {
    const addSessions = async () => {
      while (waiting < sessions) {
        waiting++;
        await (await holdfast.start({ steps: 1, command: "echo $N" }, { asks: true })).held();
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, addSessions));
    await sleep(REST_MS);
    const usage = { memory: memoryOf(pid) / MB, files: openFilesOf(pid), queryMs: [] };
    for (let query = 0; query < 2 * QUERIES; query++) {
      usage.queryMs.push(
        await timed(async () => expect((await stack.client.approvals.list()).items).toHaveLength(FEW)),
      );
    }
    return { ...usage, queryMs: usage.queryMs.slice(QUERIES) };
  }

  const few = await usageWith(FEW);
  const many = await usageWith(MANY);

  const both = (name: string) => ({ [`${FEW} waiting`]: [few[name]].flat(), [`${MANY} waiting`]: [many[name]].flat() });
  printSamples("The worker's memory", "MB", both("memory"));
  printTarget("growth", many.memory / few.memory, { atMost: 1.2 });
  printSamples("The worker's open files", "files", both("files"));
  printTarget("growth", many.files / few.files, { atMost: 1.2 });
  printSamples("The inbox's first page", "ms", both("queryMs"));
  printTarget("growth", median(many.queryMs) / median(few.queryMs), { atMost: 2 });
});
