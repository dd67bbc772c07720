import { setMaxListeners } from "node:events";
import { createEndExecution, createEnsureThreadActivities, createExecuteActivities } from "../activities/execute.js";
import { createNextStep } from "../activities/next-step.js";
import { readManifest } from "../config/manifest.js";
import { configFromEnvironment, isPostgres } from "../config/runner-config.js";
import { hideStoreCredentials, withoutStoreCredentials } from "../config/shield.js";
import { resolveTemporalTarget } from "../config/temporal.js";
import type { Environment } from "../domain/environment.js";
import { errorMessage } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { endingTaskQueue, hostTaskQueue } from "../domain/temporal-names.js";
import { type Repeater, repeat } from "../os/repeat.js";
import { markScheduleDue } from "../store/schedules.js";
import { createLogger } from "../telemetry/log.js";
import { watchBackground } from "../turn/background.js";
import { openHarnesses } from "./harnesses.js";
import { releaseMemory, watchForIdleness } from "./idle.js";
import { startOperations } from "./operations.js";
import { createPresence } from "./presence.js";
import { openServices } from "./services.js";
import { connectWorker, createWorker, installRuntime } from "./temporal-worker.js";

const MAX_LISTENERS = 2000;

const BACKGROUND_POLL_MS = 500;
const RELEASE_MEMORY_AFTER_SECONDS = 30;
/** However few turns a worker runs, one slow last snapshot must not delay other endings. */
const ENDING_SLOTS = 64;

/** Runs a worker until SIGTERM or SIGINT, then hands its turns over and leaves its commands running. */
export async function runWorker(given: Environment, { onPolling }: { onPolling?(): void } = {}): Promise<void> {
  // Each call of a reply listens to one signal that LangGraph makes, and Node takes an eleventh listener for a leak.
  setMaxListeners(MAX_LISTENERS);
  const config = configFromEnvironment(given);
  // Settings in the home can name variables, and commands can write there. So only the store gets these.
  const storeEnvironment = { ...given };
  const hides = Boolean(given.HOLDFAST_USER) && isPostgres(config.databaseUrl);
  const environment = hides ? withoutStoreCredentials(given) : given;
  if (hides) hideStoreCredentials(process.env);
  const log = createLogger("worker", environment);
  const target = resolveTemporalTarget(config, environment);
  const harnesses = await openHarnesses(config, environment, log);
  const { registry } = harnesses;
  installRuntime(log);
  const connection = await connectWorker(target);
  const opened = await openServices(config, { environment, storeEnvironment, log }).catch(async (error: unknown) => {
    // An open connection would keep the process alive, and nothing restarts a process that has not ended.
    await harnesses.close();
    await connection.close();
    throw error;
  });
  const presence = createPresence(opened);
  const services = { ...opened, isDraining: presence.isDraining };
  const { hostId, store } = services;
  const manifest = readManifest();
  let isPolling = false;
  let stopOperations: (() => Promise<void>) | undefined;
  let backgroundWatch: Repeater | undefined;
  try {
    stopOperations = await startOperations(services, connection, () => isPolling && !presence.isDraining());
    const idleness = watchForIdleness();
    const watch = async (): Promise<void> => {
      // A worker that left for idleness would wake nobody.
      if ((await watchBackground(services)) && config.idleTimeoutSeconds) idleness.noteBusy();
    };
    backgroundWatch = repeat(watch, BACKGROUND_POLL_MS, (error) =>
      log.warn({ error: errorMessage(error) }, "background.failed"),
    );
    const endings = idleness.watched({ EndExecution: createEndExecution(services, registry) });
    // An ending that was scheduled before an upgrade is on a queue for turns.
    const turns = { ...idleness.watched(createExecuteActivities(services, registry)), ...endings };
    const activities = {
      ...turns,
      ...createEnsureThreadActivities(),
      NextStep: createNextStep(services, registry),
      MarkScheduleDue: (scheduleId: string, firedAt: string) => markScheduleDue(store, scheduleId, firedAt),
    };
    // First, because a worker that is created and never run keeps its connection from closing.
    await harnesses.bootRequired();
    await presence.start(registry.declarations, manifest);
    const { taskQueue } = config;
    const poll = (taskQueue: string, activities: object, slots = config.maxConcurrentActivities) =>
      createWorker(config, { connection, namespace: target.namespace, taskQueue, activities }, slots);
    const [workers] = await Promise.all([
      Promise.all([
        poll(taskQueue, activities),
        // A cancel must not queue behind turns.
        poll(endingTaskQueue(taskQueue, hostId), endings, ENDING_SLOTS),
        ...(store.shared ? [poll(hostTaskQueue(taskQueue, hostId), turns)] : []),
      ]),
      harnesses.bootDefault(),
    ]);
    const shutDown = (cause: { signal: NodeJS.Signals } | { idle_seconds: number }): void => {
      if (!isPolling) return;
      isPolling = false;
      log.info(cause, "runner.stopping");
      void presence.stop({ forGood: "idle_seconds" in cause });
      for (const worker of workers) if (worker.getState() === "RUNNING") worker.shutdown();
      setTimeout(() => process.exit(0), LIMITS.operations.workerStopMs).unref();
    };
    const running = Promise.all(workers.map((worker) => worker.run()));
    isPolling = true;
    for (const signal of ["SIGTERM", "SIGINT"] as const) process.on(signal, () => shutDown({ signal }));
    const { idleTimeoutSeconds } = config;
    if (idleTimeoutSeconds) idleness.whenIdle(idleTimeoutSeconds, () => shutDown({ idle_seconds: idleTimeoutSeconds }));
    idleness.whenIdle(RELEASE_MEMORY_AFTER_SECONDS, () => {
      releaseMemory().catch((error: unknown) => log.debug({ error: errorMessage(error) }, "memory.not_released"));
    });
    const ids = registry.declarations.map(({ id }) => id);
    log.info({ task_queue: taskQueue, host_id: hostId, harnesses: ids, manifest }, "runner.started");
    onPolling?.();
    // Not sooner: it overlaps with the first task's way to this worker.
    await Promise.all([running, harnesses.loadUsualProvider()]);
  } finally {
    await presence.stop({ forGood: false });
    await backgroundWatch?.stop();
    await harnesses.close();
    await stopOperations?.();
    await services.close();
    await connection.close();
  }
  log.info({}, "runner.stopped");
}
