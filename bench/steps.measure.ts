import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { finish, startArena, type Work } from "./support/arena.js";
import { interleave, median, printSamples, printTarget, roundsOr, timed } from "./support/figures.js";
import { bytesUnder, MB } from "./support/usage.js";

const SHORT_OUTPUT = "echo $N";
const TWO_KB = { command: "echo $N; head -c 1500 /dev/urandom | base64", resultChars: 2000 };

async function race(work: Work, { rounds, withWrapped }: { rounds: number; withWrapped: boolean }) {
  const { stack, holdfast, bare, wrapped } = await startArena();
  const contestants = {
    holdfast,
    bare: bare(),
    tuned: bare({ tuned: true }),
    ...(withWrapped && { wrapped: await wrapped() }),
  };
  for (const contestant of Object.values(contestants)) await finish(contestant, { ...work, steps: 30 });

  const isCheckpointFile = (name: string) => /^run-\d+\.db/.test(name);
  const stored = { bare: [], tuned: [] };
  const seconds = await interleave(roundsOr(rounds), contestants, async (contestant, name) => {
    for (const file of readdirSync(stack.root).filter(isCheckpointFile)) rmSync(join(stack.root, file));
    const ms = await timed(() => finish(contestant, work));
    stored[name]?.push(bytesUnder(stack.root, isCheckpointFile) / MB);
    return ms / 1000;
  });
  return { seconds, stored, times: (other: string) => median(seconds.holdfast) / median(seconds[other]) };
}

/** All that one run adds to a new home, its store's write-ahead log included. */
async function storedByHoldfast(work: Work): Promise<number> {
  const { stack, holdfast } = await startArena();
  const atRest = async () => {
    await Promise.all([stack.server.stop(), stack.worker.stop()]);
    return bytesUnder(stack.home);
  };
  const before = await atRest();
  await Promise.all([stack.server.start(), stack.worker.start()]);
  await finish(holdfast, work);
  return ((await atRest()) - before) / MB;
}

test("200 allowed commands", async () => {
  const { seconds, times } = await race({ steps: 200, command: SHORT_OUTPUT }, { rounds: 5, withWrapped: true });
  printSamples("200 allowed commands in one execution", "s", seconds);
  printTarget("times bare", times("bare"), { atMost: 1 });
  printTarget("times tuned", times("tuned"), { atMost: 1.3 });
});

test("500 steps of 2 KB", async () => {
  // Wrapped would take as long as bare, which is minutes, and no target is set against it.
  const { seconds, stored, times } = await race({ steps: 500, ...TWO_KB }, { rounds: 3, withWrapped: false });
  printSamples("500 steps with 2 KB of output each", "s", seconds);
  printTarget("times bare", times("bare"), { atMost: 0.5 });
  printTarget("times tuned", times("tuned"), { atMost: 1.2 });
  printSamples("What the baselines stored", "MB", stored);
});

test("bytes stored", async () => {
  const few = await storedByHoldfast({ steps: 50, ...TWO_KB });
  const many = await storedByHoldfast({ steps: 500, ...TWO_KB });
  printSamples("What Holdfast stored", "MB", { "50 steps": [few], "500 steps": [many] });
  printTarget("MB at 500 steps", many, { atMost: 25 });
  printTarget("growth for 10 times the steps", many / few, { atMost: 12 });
});
