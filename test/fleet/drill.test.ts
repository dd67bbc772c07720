import { expect, test } from "vitest";
import { openStore } from "../../src/store/open.js";
import { afterThisTest } from "../support/cleanup.js";
import { killProcessesIn, startCli, tempDir } from "../support/index.js";
import { query, startPostgres } from "./postgres.js";
import { startS3 } from "./s3.js";

test("a drill on three hosts passes the loss of one and a restart of the database, and leaves the deployment alone", {
  timeout: 600_000,
}, async () => {
  const [postgres, s3] = await Promise.all([startPostgres(), startS3()]);
  const [databaseUrl, environment, scratch] = [await postgres.createDatabase(), s3.environment(), tempDir()];
  afterThisTest(() => killProcessesIn(scratch));
  const options = { home: tempDir(), environment, blobUrl: environment.HOLDFAST_BLOB_URL, databaseUrl };
  const deployment = await openStore(options);
  afterThisTest(() => deployment.close());

  const drill = startCli(["drill", "--faults", "6", "--seed", "3", "--json"], {
    env: { ...environment, HOLDFAST_DATABASE_URL: databaseUrl, TMPDIR: scratch },
  });
  await drill.waitForOutput("2/6", 400_000);
  const schemas = () => query(databaseUrl, "select nspname from pg_namespace where nspname like 'holdfast_drill%'");
  const [{ nspname: name }] = await schemas();
  expect(await deployment.blobs.list(name)).not.toEqual([]);
  await postgres.restart();
  const { code, stdout, stderr } = await drill.finished;

  expect(JSON.parse(stdout || JSON.stringify(stderr))).toMatchObject({
    faults: 6,
    violations: [],
    inflicted: expect.arrayContaining([{ kind: "lose", target: "worker" }]),
  });
  expect(code).toBe(0);
  expect([await schemas(), await deployment.blobs.list(name)]).toEqual([[], []]);
  expect(await query(databaseUrl, "select id from sessions union all select id from workers")).toEqual([]);
});
