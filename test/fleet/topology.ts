// The services of docker-compose.yml as plain processes, each with the command and the variables that the file gives it.
import { execFileSync, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, chownSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createClient } from "../../src/client/index.js";
import { packagePath } from "../../src/config/dist.js";
import { findOnPath } from "../../src/os/programs.js";
import { type Script, startScriptedModel } from "../../src/testing/scripted-model/server.js";
import { ifThisTestFails } from "../support/cleanup.js";
import {
  afterThisTest,
  Hopeless,
  killProcessesIn,
  runCli,
  startCli,
  startProcess,
  startTemporal,
  tempDir,
  testPort,
  waitFor,
} from "../support/index.js";
import { query, startPostgres, unprivileged } from "./postgres.js";
import { fetched, seaweedProgram } from "./programs.js";

export const SECRETS = ["POSTGRES_PASSWORD", "OBJECTS_SECRET", "HOLDFAST_SECRET_KEY", "HOLDFAST_TOKEN"];
export const newSecrets = () => Object.fromEntries(SECRETS.map((name) => [name, randomUUID()]));

/** The file as Compose reads it, with these variables and no .env, and with `directory` as the checkout. */
export function composeConfig(variables: Record<string, string>, { addition = "", directory = packagePath(".") } = {}) {
  const program = findOnPath("docker-compose", process.env) ?? join(fetched("docker-compose"), "docker-compose");
  const files = ["docker-compose.yml", addition].filter(Boolean).flatMap((file) => ["-f", packagePath(file)]);
  const args = [...files, "--project-directory", directory, "--env-file", "/dev/null", "config", "--format", "json"];
  const env = { HOME: tempDir(), ...variables };
  return JSON.parse(execFileSync(program, args, { env, encoding: "utf8", stdio: "pipe" }).replaceAll("$$", "$"));
}

/** It takes root, and a Node and a checkout that another user can read. */
export const canDropRoot =
  process.platform === "linux" &&
  process.getuid() === 0 &&
  spawnSync(process.execPath, [packagePath("dist/cli.js"), "--version"], unprivileged()).status === 0;

/** Makes a worker's home as the image does, with `nobody` for the image's user. Returns the image's variable. */
export function asImageUser(home: string) {
  const { uid, gid } = unprivileged();
  chmodSync(dirname(home), 0o711);
  mkdirSync(home, { mode: 0o700 });
  chownSync(home, uid, gid);
  return { HOLDFAST_USER: `${uid}:${gid}` };
}

export async function startTopology(script: Script) {
  const root = tempDir();
  afterThisTest(() => killProcessesIn(root));
  const model = await startScriptedModel(script);
  afterThisTest(() => model.close());
  const secrets = newSecrets();
  const { services } = composeConfig({ ...secrets, ...model.environment() });
  const [postgres, temporal] = await Promise.all([startPostgres(), startTemporal()]);
  await query(`postgres://holdfast@127.0.0.1:${postgres.port}/postgres`, "create database holdfast");
  const ports = {
    5432: postgres.port,
    7233: Number(temporal.address.split(":")[1]),
    8333: await testPort(),
    7234: await testPort(),
  };

  /** A service's addresses become free ports on loopback. Nothing else changes. */
  async function settingsOf(name: string) {
    const own = { ...ports, 7235: await testPort() };
    const hosts = [...Object.keys(services), "0.0.0.0", "127.0.0.1"].join("|");
    const local = JSON.stringify(services[name], (_key, value) => value ?? undefined).replace(
      new RegExp(`(?:${hosts}):(\\d{4})\\b`, "g"),
      (_, port) => `127.0.0.1:${own[port]}`,
    );
    return JSON.parse(local);
  }
  async function untilHealthy(name: string, { healthcheck }, process) {
    ifThisTestFails(() =>
      console.error(`--- ${name}\n${(process.output.stdout + process.output.stderr).slice(-4000)}`),
    );
    await waitFor(`${name} to be healthy`, async () => {
      if (!process.isRunning()) throw new Hopeless(`${name} ended as it started.`);
      return (await fetch(healthcheck.test.at(-1)).catch(() => undefined))?.ok;
    });
  }
  async function runJob(name: string) {
    const { entrypoint, command, environment } = await settingsOf(name);
    const PATH = `${dirname(process.env.HOLDFAST_TEMPORAL_CLI)}:${process.env.PATH}`;
    const job = await startProcess(entrypoint[0], [...entrypoint.slice(1), ...command], {
      env: { ...environment, PATH },
    }).finished;
    if (job.code !== 0) throw new Error(`${name} failed: ${job.stderr}`);
  }
  async function start(name: "control-plane" | "worker", overrides = {}) {
    const settings = await settingsOf(name);
    const home = join(root, randomUUID());
    const env = { ...settings.environment, ...overrides, HOLDFAST_HOME: home };
    if (settings.user === "root" && canDropRoot) Object.assign(env, asImageUser(home));
    const life = startCli(settings.command, { env });
    await untilHealthy(name, settings, life);
    function preStop(more = {}) {
      const bin = tempDir();
      const launcher = `#!/bin/sh\nexec "${process.execPath}" "${packagePath("dist/cli.js")}" "$@"\n`;
      writeFileSync(join(bin, "holdfast"), launcher, { mode: 0o755 });
      const [program, ...args] = settings.pre_stop[0].command;
      return startProcess(program, args, { env: { ...env, ...more, PATH: `${bin}:${process.env.PATH}` } }).finished;
    }
    return { ...life, home, settings, preStop, cli: (args: string[]) => runCli(args, { env }) };
  }

  const settings = await settingsOf("objects");
  const objectsDir = tempDir();
  const flags = [`-dir=${objectsDir}`, "-s3.ip.bind=127.0.0.1", `-s3.port=${ports[8333]}`, "-volume.minFreeSpace=0"];
  for (const part of ["master.port", "volume.port", "filer.port"]) flags.push(`-${part}=${await testPort()}`);
  for (const part of ["master", "volume", "filer", "s3"]) flags.push(`-${part}.port.grpc=${await testPort()}`);
  for (const part of ["filer", "s3"]) flags.push(`-${part}.localSocket=${objectsDir}/${part}.sock`);
  const objects = startProcess(seaweedProgram(), [...settings.command, ...flags], {
    cwd: objectsDir,
    env: { ...settings.environment, HOME: objectsDir, TMPDIR: objectsDir },
  });
  await untilHealthy("objects", settings, objects);
  await Promise.all(["bucket", "temporal-namespace"].map(runJob));

  const [controlPlane, ...workers] = await Promise.all([
    start("control-plane"),
    ...Array.from({ length: services.worker.deploy.replicas }, () => start("worker")),
  ]);
  const { HOLDFAST_URL: url, HOLDFAST_DATABASE_URL: databaseUrl } = controlPlane.settings.environment;
  const client = createClient({ url, token: secrets.HOLDFAST_TOKEN });
  const waitForExecution = (id: string, isReached: (execution) => unknown) =>
    waitFor(`${id} to get there`, async () => {
      const execution = await client.executions.get(id);
      if (isReached(execution)) return execution;
      if (execution.ended_at) throw new Hopeless(`${id} is ${execution.phase}: ${execution.error?.message}`);
    });
  return {
    root,
    model,
    postgres,
    databaseUrl,
    temporal,
    objects,
    controlPlane,
    workers,
    client,
    start,
    runJob,
    waitForExecution,
  };
}
