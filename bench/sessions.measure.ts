import { expect, test } from "vitest";
import { finish, startArena } from "./support/arena.js";
import { interleave, median, printSamples, printTarget, roundsOr, timed } from "./support/figures.js";

const SESSIONS = 50;
const WORK = { steps: 20, command: "echo $N" };

test("50 sessions at once", async () => {
  const { stack, holdfast, wrapped } = await startArena();
  const contestants = { holdfast, wrapped: await wrapped() };
  const atOnce = (contestant, sessions: number) =>
    Promise.all(Array.from({ length: sessions }, () => finish(contestant, WORK, { store: "shared" })));
  for (const contestant of Object.values(contestants)) await atOnce(contestant, 5);

  const rates = await interleave(roundsOr(3), contestants, async (contestant) => {
    const ms = await timed(() => atOnce(contestant, SESSIONS));
    return (SESSIONS * WORK.steps * 1000) / ms;
  });

  printSamples(`${SESSIONS} sessions at once, ${WORK.steps} steps each`, "steps/s", rates);
  printTarget("times wrapped", median(rates.holdfast) / median(rates.wrapped), { atLeast: 1 });
  // A lock error that a retry hid would be logged as a warning or an error.
  const complaints = [stack.server, stack.worker]
    .flatMap((piece) => piece.records())
    .filter(({ level }) => level >= 40);
  expect(complaints).toEqual([]);
});
