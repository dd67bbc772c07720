// The detached process that owns a home's background stack. It starts the services side by side, and starts each
// again whenever it ends.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { distPath } from "../../config/dist.js";
import { readBuildRecord } from "../../config/manifest.js";
import type { Environment } from "../../domain/environment.js";
import { type Failure, toFailure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { findFreePort, LOOPBACK, toCallableUrl } from "../../os/ports.js";
import {
  logPath,
  ownIdentity,
  readRecord,
  removeRecord,
  type ServiceName,
  type ServiceRecord,
  type StackRecord,
  writeRecord,
} from "../records.js";
import { KEEPER_VARIABLE, sendStatus } from "../service.js";
import { digestSettings, taskQueueVariables, usesExternalTemporal, withDevServer } from "../settings.js";
import { endService, endServices } from "../stack.js";
import { createLog, devServerLaunch, type Launch, launchService } from "./launch.js";
import { lockHome } from "./lock.js";

const DEFAULT_PORTS = { temporal: 7233, server: 7234 };
const HOME_CHECK_MS = 2_000;

/** A service that lived this long is started again at once; each shorter life doubles the pause. */
const SETTLED_MS = 10_000;
const pauseAfter = (shortLives: number): number => Math.min(LIMITS.local.restartPauseMs, 50 * 2 ** shortLives);

interface ServicePlan {
  /** `failed` says that the attempt before this one did not get as far as being ready. */
  launch(failed: boolean): Launch | Promise<Launch>;
  /** Whether a failed first start may be no more than a port lost to another process. */
  mayRetry?(failure: Failure): boolean;
}

async function runKeeper(home: string, environment: Environment, isHomeInPlace: () => boolean): Promise<void> {
  const { version, build } = readBuildRecord();
  const record: StackRecord = {
    keeper: ownIdentity(),
    install: { version, build, path: distPath("cli.js") },
    settings: digestSettings(environment),
    started: false,
    pieces: {},
  };
  const write = createLog(logPath(home, "keeper"));
  const log = (msg: string, fields: object): void => write(`${JSON.stringify({ time: Date.now(), ...fields, msg })}\n`);
  let stopping = false;
  let retry: NodeJS.Timeout | undefined;

  function save(services: Partial<Record<ServiceName, ServiceRecord>> = {}): void {
    Object.assign(record.pieces, services);
    clearTimeout(retry);
    try {
      if (!stopping && isHomeInPlace()) writeRecord(home, "stack", record);
    } catch (error) {
      log("stack.unrecorded", { failure: toFailure(error) });
      // Commands go by the record, so it must catch up once a full disk has room again.
      retry = setTimeout(save, HOME_CHECK_MS);
    }
  }

  async function keepRunning(name: ServiceName, plan: ServicePlan, onReady: () => void): Promise<void> {
    let failure: Failure | undefined;
    for (let shortLives = 0; ; shortLives++) {
      const launch = await plan.launch(failure !== undefined);
      if (stopping) return;
      const startedAt = performance.now();
      const service = launchService(home, name, launch);
      save({ [name]: { process: service.process, ready: false, failure } });
      try {
        const url = await service.ready;
        if (url) record.url = toCallableUrl(url);
        failure = undefined;
        save({ [name]: { process: service.process, ready: true } });
        onReady();
      } catch (error) {
        failure = toFailure(error);
        await endService(record, name);
        if (!record.started && (shortLives + 1 >= LIMITS.local.startAttempts || !plan.mayRetry?.(failure))) throw error;
      }
      const how = await service.ended;
      if (stopping) return;
      log("piece.ended", { piece: name, how, failure });
      save({ [name]: { ready: false, failure } });
      if (performance.now() - startedAt >= SETTLED_MS) shortLives = 0;
      await sleep(pauseAfter(shortLives));
    }
  }

  /** Resolves once the service has been ready, and rejects with the reason if it cannot be. */
  const bringUp = (name: ServiceName, plan: ServicePlan): Promise<void> =>
    new Promise((resolve, reject) => keepRunning(name, plan, resolve).catch(reject));

  /** Resolves to the environment in which the control plane and the worker reach Temporal. */
  async function bringUpTemporal(): Promise<Environment> {
    if (usesExternalTemporal(environment)) {
      // Other homes may share that server, so this one needs a queue of its own.
      return { ...environment, ...taskQueueVariables(home, environment, `holdfast-${randomBytes(4).toString("hex")}`) };
    }
    let port = await findFreePort(DEFAULT_PORTS.temporal);
    await bringUp("temporal", {
      async launch(failed) {
        if (failed && !record.temporalAddress) port = await findFreePort();
        return devServerLaunch(home, port, environment);
      },
      mayRetry: () => true,
    });
    record.temporalAddress = `${LOOPBACK}:${port}`;
    return withDevServer(environment, record.temporalAddress);
  }

  /** It loads its code while Temporal starts, then asks for its settings. */
  const commandLaunch = (name: "server" | "worker", finalEnvironment: () => Promise<Environment>): Launch => ({
    argv: [process.execPath, distPath("cli.js"), name],
    environment: { ...environment, [KEEPER_VARIABLE]: "1" },
    finalEnvironment,
  });

  async function start(): Promise<void> {
    writeRecord(home, "stack", record);
    const temporal = bringUpTemporal();
    // If Temporal fails, the others are never told to start; they are stopped with the rest.
    const reachingTemporal = (): Promise<Environment> => temporal.catch(() => new Promise(() => {}));
    const serverEnvironment = async (failed: boolean): Promise<Environment> => {
      const base = await reachingTemporal();
      if (base.HOLDFAST_URL) return base;
      const preferred = failed ? [] : [record.url ? Number(new URL(record.url).port) : DEFAULT_PORTS.server];
      return { ...base, HOLDFAST_URL: `http://${LOOPBACK}:${await findFreePort(...preferred)}` };
    };
    await Promise.all([
      temporal,
      bringUp("server", {
        launch: (failed) => commandLaunch("server", () => serverEnvironment(failed)),
        mayRetry: ({ code }) => code === "port_in_use" && !environment.HOLDFAST_URL,
      }),
      bringUp("worker", { launch: () => commandLaunch("worker", reachingTemporal) }),
    ]);
    if (stopping) return;
    record.started = true;
    writeRecord(home, "stack", record);
    log("stack.started", { url: record.url, temporal: record.temporalAddress });
  }

  const stopRequested = new Promise<void>((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => resolve());
    setInterval(() => stopping || isHomeInPlace() || resolve(), HOME_CHECK_MS);
  });
  // A keeper that was killed has left its services behind.
  await endServices(readRecord(home, "stack"));
  try {
    await Promise.race([stopRequested, start().then(() => stopRequested)]);
  } finally {
    // Commands now wait for this stack to go, and start the next.
    record.started = false;
    save();
    stopping = true;
    await endServices(record);
    log("stack.stopped", {});
    if (isHomeInPlace()) removeRecord(home, "stack");
  }
}

try {
  const home = process.argv[2] ?? "";
  const isHomeInPlace = lockHome(home);
  // Otherwise another command was quicker; the one that started this process will find that keeper's record.
  if (isHomeInPlace) await runKeeper(home, process.env, isHomeInPlace);
  process.exit(0);
} catch (error) {
  await sendStatus({ kind: "failed", failure: toFailure(error) });
  process.exit(1);
}
