import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { s3Blobs } from "../../src/store/blobs/s3.js";
import { sh } from "../e2e/support.js";
import { tempDir, waitFor } from "../support/index.js";
import { query } from "./postgres.js";
import { postgresProgram } from "./programs.js";
import { composeConfig, newSecrets, SECRETS, startTopology } from "./topology.js";

test("Compose accepts the file only with all four secrets; images are pinned, checked and open only to this machine", () => {
  for (const name of SECRETS) expect(() => composeConfig({ ...newSecrets(), [name]: "" })).toThrow(name);
  const services = Object.entries(composeConfig(newSecrets()).services);
  const namesOf = (isFaulty) => services.filter(([, service]) => isFaulty(service)).map(([name]) => name);
  expect(namesOf(({ image, build }) => !build && !/:\d+\.\d+/.test(image))).toEqual([]);
  expect(namesOf(({ restart, healthcheck }) => restart && !healthcheck)).toEqual([]);
  expect(namesOf(({ ports = [] }) => ports.some(({ host_ip }) => host_ip !== "127.0.0.1"))).toEqual([]);
  expect(namesOf(({ environment }) => environment.HOLDFAST_TOKEN)).toEqual(["control-plane"]);
  expect(namesOf(({ user }) => !user)).toEqual([]);
  expect(namesOf(({ user }) => user === "root")).toEqual(["worker"]);
  expect(readFileSync(packagePath("Dockerfile"), "utf8")).toMatch(/^ENV HOLDFAST_USER=node:node$/m);
  expect(readFileSync(packagePath("Dockerfile"), "utf8")).toMatch(/^ENV HOLDFAST_AUTOSTART=0$/m);
});

test("the variables for chat and sign-on go to the control plane alone", () => {
  const directory = tempDir({ ".env.control-plane": "TOPIC_OF_ANN=secret\n" });
  const services = Object.entries(composeConfig(newSecrets(), { directory }).services);
  expect(services.filter(([, it]) => it.environment.TOPIC_OF_ANN).map(([name]) => name)).toEqual(["control-plane"]);
});

test.each(["podman", "docker"])("the sandbox file for %s only adds to the worker's security options", (engine) => {
  const secrets = newSecrets();
  const { services } = composeConfig(secrets);
  const security_opt = expect.arrayContaining(["no-new-privileges:true", expect.stringMatching(/unmask|systempaths/)]);
  expect(composeConfig(secrets, { addition: `compose/sandbox.${engine}.yml` }).services).toEqual({
    ...services,
    worker: { ...services.worker, security_opt },
  });
});

test("the file's services, as plain processes, run a schedule, go through pg_restore, drain, and delete a session", {
  timeout: 400_000,
}, async () => {
  const fleet = await startTopology(({ step }) => (step === 0 ? { calls: [sh("echo x >> log; seq 30000")] } : "Done."));
  const { client, databaseUrl, waitForExecution } = fleet;
  const held = async (id: string) => (await waitForExecution(id, (it) => it.pending_approvals[0])).pending_approvals[0];
  const decide = ({ id, binding }, action) => client.approvals.decide(id, { action, binding });
  const completed = (id: string) => waitForExecution(id, ({ phase }) => phase === "COMPLETED");
  const { environment } = fleet.controlPlane.settings;
  await fleet.runJob("bucket");
  expect((await fetch(`${environment.AWS_ENDPOINT_URL}/holdfast`)).status).toBe(403);
  expect(new Set((await client.workers.list()).items.map(({ host_id }) => host_id)).size).toBe(2);

  await client.schedules.create({ name: "yearly", cron: "@yearly", request: { message: "Work" } });
  await client.schedules.trigger("yearly");
  const { id, session_id } = await waitFor("a run", async () => (await client.executions.list()).items[0]);
  const offer = await held(id);
  const dump = join(fleet.root, "holdfast.dump");
  execFileSync(postgresProgram("pg_dump"), ["--format=custom", `--file=${dump}`, databaseUrl]);
  await decide(offer, "approve");
  await completed(id);

  // The machine is lost, but for the dump and the bucket.
  await Promise.all([fleet.controlPlane, ...fleet.workers].map((process) => process.kill()));
  const administration = databaseUrl.replace(/holdfast$/, "postgres");
  for (const statement of ["drop database holdfast with (force)", "create database holdfast"])
    await query(administration, statement);
  execFileSync(postgresProgram("pg_restore"), [`--dbname=${databaseUrl}`, dump]);
  expect(JSON.parse((await fleet.controlPlane.cli(["mark-restored", "--json"])).stdout)).toEqual({
    open_executions: [id],
  });
  const [controlPlane, worker] = await Promise.all([
    fleet.start("control-plane"),
    fleet.start("worker", { HOLDFAST_HOST_TIMEOUT_MS: "6000" }),
  ]);
  const again = await held(id);
  expect([again.reason, again.cwd.startsWith(worker.home), existsSync(join(again.cwd, "log"))]).toEqual([
    "outcome_unknown",
    true,
    false,
  ]);
  await decide(again, "approve");
  await completed(id);
  expect((await client.executions.changes(id)).items).toMatchObject([{ path: "log" }]);
  const headers = { authorization: `Bearer ${environment.HOLDFAST_TOKEN}` };
  await waitFor("the counters", async () =>
    /^holdfast_model_requests_total [1-9]/m.test(
      await (await fetch(`${environment.HOLDFAST_URL}/metrics`, { headers })).text(),
    ),
  );

  const blobs = s3Blobs(environment.HOLDFAST_BLOB_URL, environment);
  const left = () =>
    execFileSync(
      "find",
      [controlPlane.home, worker.home, "-name", session_id, "-o", "-path", "*/ledgers/*", "-prune"],
      { encoding: "utf8" },
    );
  expect([(await blobs.list(session_id)).length > 0, left()]).toEqual([true, expect.stringContaining(session_id)]);
  expect((await controlPlane.cli(["delete", id])).code).toBe(0);
  expect([await blobs.list(session_id), await query(databaseUrl, "select 1 from checkpoints")]).toEqual([[], []]);
  await waitFor("each home to be cleared", () => left() === "");

  expect(await worker.preStop({ HOLDFAST_DATABASE_URL: `${databaseUrl}_gone` })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("HOLDFAST_DATABASE_URL"),
  });
  expect(await worker.preStop()).toMatchObject({ code: 0, stdout: expect.stringContaining("is drained") });
  await waitFor(
    "the worker to be unready",
    async () => !(await fetch(worker.settings.healthcheck.test.at(-1)).catch(() => undefined))?.ok,
  );
});
