import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";
import { waitFor, writeFiles } from "../test/support/index.js";
import { startArena } from "./support/arena.js";
import { interleave, printSamples, printTarget, quantile, roundsOr } from "./support/figures.js";

const WARM_UPS = 10;
const DECISIONS_PER_RUN = 10;
/** A person does not decide while the turn that asked is still being reported. */
const THINKING_MS = 150;

test("from a decision to the command's start", async () => {
  const { stack, holdfast, wrapped } = await startArena();
  const stamp = join(stack.root, "started");
  const work = { steps: DECISIONS_PER_RUN, command: `date +%s%N > ${stamp}; echo $N` };
  const files = Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`src/${index}.txt`, `file ${index}\n`]));

  async function* delaysOf(contestant) {
    for (;;) {
      const run = await contestant.start(work, { asks: true, files });
      let approve = await run.held();
      for (let step = 1; step <= work.steps; step++) {
        writeFiles(stack.root, { started: "" });
        await sleep(THINKING_MS);
        const decidedAt = performance.timeOrigin + performance.now();
        await approve();
        const startedAt = Number(await waitFor("the command", () => readFileSync(stamp, "utf8"))) / 1e6;
        approve = await (step < work.steps ? run.held() : run.done());
        yield startedAt - decidedAt;
      }
    }
  }

  const delays = {
    holdfast: delaysOf(holdfast),
    wrapped: delaysOf(await wrapped()),
    "wrapped, on our server": delaysOf(await wrapped({ onOurServer: true })),
  };
  const next = async (each) => (await each.next()).value;
  await interleave(WARM_UPS, delays, next);
  const ms = await interleave(roundsOr(60), delays, next);

  printSamples("From a decision to the command's start", "ms", ms);
  printTarget("times wrapped", quantile(ms.holdfast, 0.5) / quantile(ms.wrapped, 0.5), { atMost: 1 });
  const slow = Object.fromEntries(Object.entries(ms).map(([name, each]) => [name, [quantile(each, 0.95)]]));
  printSamples("The same at the 95th percentile", "ms", slow);
  printTarget("times wrapped", slow.holdfast[0] / slow.wrapped[0], { atMost: 1 });
});
