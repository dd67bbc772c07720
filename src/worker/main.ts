import { createEnsureThreadActivities } from "../activities/ensure-thread.js";
import { createEndExecution, createExecuteActivities } from "../activities/execute.js";
import { createNextStep } from "../activities/next-step.js";
import { configFromEnvironment } from "../config/from-environment.js";
import { createLogger } from "../config/log.js";
import { readManifest } from "../config/manifest.js";
import { temporalTargetOf } from "../config/temporal.js";
import type { Environment } from "../domain/environment.js";
import { openHarnesses } from "./harnesses.js";
import { reportPresence } from "./presence.js";
import { openServices } from "./services.js";
import { connectWorker, createWorker, installRuntime } from "./temporal-worker.js";

/** With Temporal out of reach, a worker could wait for ever to report its turns. Their heartbeats will time out. */
const SHUTDOWN_DEADLINE_MS = 4000;

/** Runs a worker until SIGTERM or SIGINT, then hands its turns over and leaves its commands running. */
export async function runWorker(environment: Environment, { onPolling }: { onPolling?(): void } = {}): Promise<void> {
  const config = configFromEnvironment(environment);
  const log = createLogger("worker", environment);
  const target = temporalTargetOf(config, environment);
  const harnesses = await openHarnesses(config, { environment, log });
  const { registry } = harnesses;
  installRuntime(log);
  const connection = await connectWorker(target);
  const services = await openServices(config, { environment, log });
  const manifest = readManifest();
  try {
    const activities = {
      ...createEnsureThreadActivities(),
      ...createExecuteActivities(services, registry),
      NextStep: createNextStep(services, registry),
      EndExecution: createEndExecution(services, registry),
    };
    // First, because a worker that is created and never run keeps its connection from closing.
    await harnesses.bootRequired();
    const [worker] = await Promise.all([
      createWorker(config, { connection, namespace: target.namespace, activities }),
      harnesses.bootDefault(),
    ]);
    const shutDown = (signal: NodeJS.Signals): void => {
      if (worker.getState() !== "RUNNING") return;
      log.info({ signal }, "runner.stopping");
      worker.shutdown();
      setTimeout(() => process.exit(0), SHUTDOWN_DEADLINE_MS).unref();
    };
    const presence = await reportPresence(services, { harnesses: registry.declarations, manifest });
    const running = worker.run();
    process.on("SIGTERM", shutDown).on("SIGINT", shutDown);
    const ids = registry.declarations.map(({ id }) => id);
    log.info({ task_queue: config.taskQueue, host_id: services.hostId, harnesses: ids, manifest }, "runner.started");
    onPolling?.();
    await running.finally(() => presence.stop({ forGood: false }));
  } finally {
    await harnesses.close();
    await services.close();
    await connection.close();
  }
  log.info({}, "runner.stopped");
}
