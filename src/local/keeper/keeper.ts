import { setTimeout as sleep } from "node:timers/promises";
import type { Environment } from "../../domain/environment.js";
import { type Failure, toFailure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { findFreePort, LOOPBACK, toCallableUrl } from "../../os/ports.js";
import {
  logPath,
  ownIdentity,
  type ServiceName,
  type ServiceRecord,
  type StackRecord,
  writeRecord,
} from "../records.js";
import {
  digestSettings,
  newPrivateTaskQueue,
  taskQueueVariables,
  usesExternalTemporal,
  withDevServer,
} from "../settings.js";
import { thisInstall } from "../stack.js";
import { commandLaunch, createLog, devServerLaunch, type KeptService, type Launch, launchService } from "./launch.js";
import type { HomeLock } from "./lock.js";

const DEFAULT_PORTS = { temporal: 7233, server: 7234 };

/** A service that lived this long is started again at once; each shorter life doubles the pause. */
const SETTLED_MS = 10_000;
const pauseAfter = (shortLives: number): number => Math.min(LIMITS.local.restartPauseMs, 50 * 2 ** shortLives);

interface ServicePlan {
  /** `failed` says that the attempt before this one did not get as far as being ready. */
  launch(failed: boolean): Promise<Launch>;
  /** Whether a failed first start may be no more than a port lost to another process. */
  mayRetry(failure: Failure): boolean;
}

interface Keeper {
  /** Resolves once every service has been ready, and rejects with the reason if one cannot be. */
  start(): Promise<void>;
  stop(): Promise<void>;
}

/** Starts the services of a home's stack side by side, and starts each again whenever it ends. */
export function createKeeper(home: string, lock: HomeLock, environment: Environment): Keeper {
  const record: StackRecord = {
    keeper: ownIdentity(),
    install: thisInstall(),
    settings: digestSettings(environment),
    started: false,
    pieces: {},
  };
  const running = new Map<ServiceName, KeptService>();
  const write = createLog(logPath(home, "keeper"));
  const log = (msg: string, fields: object): void => write(`${JSON.stringify({ time: Date.now(), ...fields, msg })}\n`);
  let stopping = false;

  function save(): void {
    try {
      if (!stopping && lock.isInPlace()) writeRecord(home, "stack", record);
    } catch (error) {
      log("stack.unrecorded", { failure: toFailure(error) });
    }
  }

  function recordService(name: ServiceName, service: ServiceRecord): void {
    record.pieces[name] = service;
    save();
  }

  async function keepRunning(name: ServiceName, plan: ServicePlan, onReady: () => void): Promise<void> {
    let failure: Failure | undefined;
    for (let shortLives = 0; ; shortLives++) {
      const launch = await plan.launch(failure !== undefined);
      if (stopping) return;
      const startedAt = performance.now();
      const service = launchService(home, name, launch);
      running.set(name, service);
      recordService(name, { process: service.process, ready: false, failure });
      try {
        const url = await service.ready;
        if (url) record.url = toCallableUrl(url);
        failure = undefined;
        recordService(name, { process: service.process, ready: true });
        onReady();
      } catch (error) {
        failure = toFailure(error);
        await service.stop();
        if (!record.started && (shortLives + 1 >= LIMITS.local.startAttempts || !plan.mayRetry(failure))) throw error;
      }
      const how = await service.ended;
      if (stopping) return;
      log("piece.ended", { piece: name, how, failure });
      recordService(name, { ready: false, failure });
      if (performance.now() - startedAt >= SETTLED_MS) shortLives = 0;
      await sleep(pauseAfter(shortLives));
    }
  }

  const bringUp = (name: ServiceName, plan: ServicePlan): Promise<void> =>
    new Promise((resolve, reject) => keepRunning(name, plan, resolve).catch(reject));

  /** Resolves to the environment in which the control plane and the worker reach Temporal. */
  async function bringUpTemporal(): Promise<Environment> {
    if (usesExternalTemporal(environment))
      return { ...environment, ...taskQueueVariables(home, environment, newPrivateTaskQueue()) };
    let port = await findFreePort(DEFAULT_PORTS.temporal);
    let announced = false;
    await bringUp("temporal", {
      async launch(failed) {
        if (failed && !announced) port = await findFreePort();
        return devServerLaunch(home, environment.HOLDFAST_TEMPORAL_CLI ?? "temporal", port, environment);
      },
      mayRetry: () => true,
    });
    announced = true;
    record.temporalAddress = `${LOOPBACK}:${port}`;
    return withDevServer(environment, record.temporalAddress);
  }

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
        launch: async (failed) => commandLaunch("server", environment, () => serverEnvironment(failed)),
        mayRetry: ({ code }) => code === "port_in_use" && !environment.HOLDFAST_URL,
      }),
      bringUp("worker", {
        launch: async () => commandLaunch("worker", environment, reachingTemporal),
        mayRetry: () => false,
      }),
    ]);
    if (stopping) return;
    record.started = true;
    writeRecord(home, "stack", record);
    log("stack.started", { url: record.url, temporal: record.temporalAddress });
  }

  async function stop(): Promise<void> {
    // Commands now wait for this stack to go, and start the next.
    record.started = false;
    save();
    stopping = true;
    // Temporal goes last, so that the worker can hand back what it holds.
    await Promise.all([running.get("server")?.stop(), running.get("worker")?.stop()]);
    await running.get("temporal")?.stop();
    log("stack.stopped", {});
  }

  return { start, stop };
}
