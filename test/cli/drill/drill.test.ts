import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { processesIn, runCli, tempDir, waitFor } from "../../support/index.js";

const LONG = { timeout: 600_000 };

async function drill(args: string[], env = {}) {
  const scratch = tempDir();
  const finished = await runCli(["drill", ...args], {
    env: { TMPDIR: scratch, HOLDFAST_TEMPORAL_CLI: process.env.HOLDFAST_TEMPORAL_CLI, ...env },
  });
  await waitFor("its processes to be gone", () => processesIn(scratch).length === 0);
  return { ...finished, left: readdirSync(scratch) };
}

test("a drill finds no violation, prints its seed, and leaves nothing behind", LONG, async () => {
  // These eight kill, freeze and restart a worker, kill and freeze the control plane, freeze Temporal, and kill all.
  const { code, stdout, left } = await drill(["--faults", "8", "--seed", "79"]);
  expect(stdout).toMatch(
    /nothing ran twice +held.*Seed 79: 8 faults, \d+ executions, [1-9]\d* commands, 0 violations/s,
  );
  expect([code, left]).toEqual([0, []]);
});

test("with the journal taken out, a drill reports the repeat and fails", LONG, async () => {
  const preload = fileURLToPath(new URL("fixtures/forget-journal.cjs", import.meta.url));
  // With this seed every user begins with an allowed command of 3 s, and all is killed as soon as the first runs.
  const { code, stdout } = await drill(["--faults", "1", "--seed", "3504496", "--json"], {
    NODE_OPTIONS: `--require ${JSON.stringify(preload)}`,
  });
  expect(JSON.parse(stdout)).toMatchObject({
    seed: 3504496,
    faults: 1,
    violations: expect.arrayContaining([expect.objectContaining({ kind: "repeated" })]),
  });
  expect(code).toBe(1);
});
