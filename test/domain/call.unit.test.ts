import fc from "fast-check";
import { expect, test } from "vitest";
import { admitCall, type CallMove, isSettled, moveCall } from "../../src/domain/call.js";

const MOVES: CallMove[] = [
  "approve",
  "skip",
  "reject",
  "expire",
  "void",
  "refuse",
  "deny",
  "start",
  "unstart",
  "complete",
  "fail",
  "lose",
  "rewind",
  "cancel",
];
const SAYS_IT_DID_NOT_RUN = ["skipped", "rejected", "expired", "denied", "refused"];

/** What happened in the world, counted without looking at the machine's states. */
interface World {
  /** Permissions to run that have not been used or withdrawn. */
  permits: number;
  /** Permissions ever given. */
  given: number;
  /** Runs that are not proved never to have begun. */
  runs: number;
  underWay: boolean;
  lost: boolean;
}

function apply(world: World, move: CallMove): World {
  switch (move) {
    case "approve":
      return { ...world, permits: world.permits + 1, given: world.given + 1 };
    case "void":
      return { ...world, permits: 0 };
    case "start":
      return { ...world, permits: world.permits - 1, runs: world.runs + 1, underWay: true };
    case "unstart":
      return { ...world, permits: world.permits + 1, runs: world.runs - 1, underWay: false };
    case "lose":
      return { ...world, underWay: false, lost: true };
    case "rewind":
      return { ...world, permits: 0, underWay: false, lost: true };
    default:
      return { ...world, underWay: false };
  }
}

test("whatever moves are tried, a call runs once for each permission at most, and never hides a run", () => {
  const reached = new Set<string>();
  // Most moves end a call, so the ones that keep it going are drawn more often.
  const move = fc.oneof(
    { weight: 6, arbitrary: fc.constantFrom<CallMove>("approve", "void", "start", "unstart", "lose", "rewind") },
    fc.constantFrom(...MOVES),
  );
  const property = fc.property(
    fc.constantFrom("allow", "hold", "deny", "refuse"),
    fc.array(move, { size: "large" }),
    (admission, moves) => {
      let life = admitCall(admission);
      const permits = admission === "allow" ? 1 : 0;
      let world: World = { permits, given: permits, runs: 0, underWay: false, lost: false };
      const runNumbers: number[] = [];
      for (const tried of moves) {
        const next = moveCall(life, tried);
        if (!next) continue;
        expect(isSettled(life.state)).toBe(false);
        if (tried === "start") {
          expect(world).toMatchObject({ permits: 1, underWay: false });
          expect(runNumbers).not.toContain(next.runNumber);
          if (world.lost || admission === "hold") expect(next.clearedBy).toBe("person");
          runNumbers.push(next.runNumber);
        }
        [life, world] = [next, apply(world, tried)];
        expect(world.runs).toBeLessThanOrEqual(world.given);
        if (SAYS_IT_DID_NOT_RUN.includes(life.state)) expect(world).toMatchObject({ runs: 0, lost: false });
        if (life.state === "held") expect(world.lost).toBe(false);
        reached.add(life.state);
      }
      // Progress: from anywhere, a cancel settles it.
      expect(isSettled((moveCall(life, "cancel") ?? life).state)).toBe(true);
    },
  );
  fc.assert(property, { seed: 20301, numRuns: 2000 });
  expect(reached.size).toBe(14);
});
