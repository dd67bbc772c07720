import { expect, test } from "vitest";
import { runCli, tempDir } from "../support/index.js";
import { execute, useFleets } from "./fleet.js";
import { query } from "./postgres.js";

const { servers, startFleet } = useFleets();

test("a worker that cannot open its store says why and ends, so that it can be restarted", async () => {
  const url = await servers.postgres.createDatabase();
  const env = {
    HOLDFAST_HOME: tempDir(),
    HOLDFAST_DATABASE_URL: `${url}_gone`,
    TEMPORAL_ADDRESS: servers.temporal.address,
  };
  const { code, stderr } = await runCli(["worker"], { env });
  expect([code > 0, stderr]).toEqual([true, expect.stringContaining("correct HOLDFAST_DATABASE_URL")]);
});

test("mark-restored refuses a database into which nothing was restored", async () => {
  const env = { HOLDFAST_HOME: tempDir(), HOLDFAST_DATABASE_URL: await servers.postgres.createDatabase() };
  expect(await runCli(["mark-restored"], { env })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("has never run on this database"),
  });
});

test("after mark-restored, the first host back leaves the others their sessions", async () => {
  const env = {
    HOLDFAST_DATABASE_URL: await servers.postgres.createDatabase(),
    HOLDFAST_SECRET_KEY: "shared",
    HOLDFAST_HOST_TIMEOUT_MS: "600000",
  };
  const fleet = await startFleet({ script: [execute("echo x >> log"), "Done."], env });
  const slow = await fleet.addHost("slow");
  const execution = await fleet.start("Work");
  await fleet.waitForApprovals(execution.id);
  await slow.kill();
  await query(env.HOLDFAST_DATABASE_URL, "update workers set last_seen_at = '2025-01-01T00:00:00.000Z'");
  expect((await runCli(["mark-restored"], { env: { ...env, HOLDFAST_HOME: tempDir() } })).code).toBe(0);

  const quick = await fleet.addHost("quick");
  const [other] = await fleet.waitForApprovals((await fleet.start("Other work")).id);
  expect(other.cwd.startsWith(quick.home)).toBe(true);
  await fleet.addHost("slow");
  expect(await fleet.waitForApprovals(execution.id)).toMatchObject([
    { reason: "outcome_unknown", cwd: slow.workspaceOf(execution) },
  ]);
});
