import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { afterThisTest, runCli, startProcess, tempDir } from "../test/support/index.js";
import { baselinePath, startInstantModel, taskOf } from "./support/arena.js";
import { interleave, median, printSamples, printTarget, roundsOr } from "./support/figures.js";

test("from the command line to the first model request", async () => {
  let askedAt = Number.NaN;
  const model = await startInstantModel(() => {
    askedAt = performance.now();
  });
  const [home, workspace] = [tempDir(), tempDir({ "README.md": "A small workspace.\n" })];
  const env = { ...model, HOLDFAST_HOME: home };
  const task = taskOf({ steps: 0, command: "" });
  const holdfast = (...args: string[]) => runCli(args, { env, cwd: workspace });
  afterThisTest(() => holdfast("down"));

  function bare() {
    const job = { thread: randomUUID(), task, workspace, database: join(tempDir(), "bare.db") };
    return startProcess(process.execPath, [baselinePath("bare")], { env, input: `${JSON.stringify(job)}\n` }).finished;
  }
  const run = () => holdfast("run", task);
  const starts = {
    bare: { launch: bare },
    "stack down": { before: "down", launch: run },
    "stack up": { before: "up", launch: run },
  };
  async function secondsToRequest({ before, launch }: { before?: string; launch: typeof run }) {
    if (before) await holdfast(before);
    const launchedAt = performance.now();
    expect(await launch()).toMatchObject({ code: 0 });
    return (askedAt - launchedAt) / 1000;
  }

  const first = await interleave(1, starts, secondsToRequest);
  const seconds = await interleave(roundsOr(7), starts, secondsToRequest);

  printSamples("From process start to the first model request", "s", { ...seconds, "new home": first["stack down"] });
  printTarget("stack up, times bare", median(seconds["stack up"]) / median(seconds.bare), { atMost: 0.5 });
  printTarget("stack down, times bare", median(seconds["stack down"]) / median(seconds.bare), { atMost: 3 });
});
