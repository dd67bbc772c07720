import { distPath } from "../config/dist.js";
import { controlPlaneUrl, findHostId, loadOwnerToken } from "../config/home.js";
import { loadOperatorFile } from "../config/operator-file.js";
import { configFromEnvironment } from "../config/runner-config.js";
import { resolveTemporalTarget } from "../config/temporal.js";
import type { Environment } from "../domain/environment.js";
import { loadCatalog } from "../harness/catalog.js";
import { openStore } from "../store/open.js";
import { createLogger } from "../telemetry/log.js";
import { checkForRestore } from "../turn/restore-checks.js";
import { linkTemporal } from "./background/temporal.js";
import { startControlPlane } from "./control-plane.js";

export interface ServerHooks {
  /** Called once the port is bound and the control plane can take work. */
  onListening?(url: string): void | Promise<void>;
}

/** Runs the control plane until SIGTERM or SIGINT. */
export async function runServer(environment: Environment, hooks: ServerHooks = {}): Promise<void> {
  const log = createLogger("server", environment);
  const config = configFromEnvironment(environment);
  const address = controlPlaneUrl(environment);
  const target = resolveTemporalTarget(config, environment);
  const operator = await loadOperatorFile(config.home);
  const harnesses = await loadCatalog(config.home, operator.plugins);
  const ownerTokens = [loadOwnerToken(environment)];
  // The local stack outlives the shell that started it, and the next shell may not have its variable.
  if (config.mode === "local") ownerTokens.push(loadOwnerToken({ HOLDFAST_HOME: config.home }));

  const onWarning = (warning: string) => log.warn({ warning }, "store.unverified");
  const store = await openStore({ ...config, environment, onWarning });
  const temporal = linkTemporal(target, config.taskQueue);
  try {
    const { home, workspaceRootDir, hostTimeoutMs } = config;
    // Before anyone is shown an approval that may have been decided already.
    await checkForRestore({ store, config, hostId: findHostId(home) ?? "", log });
    const control = { store, home, workspaceRootDir, hostTimeoutMs, harnesses };
    const options = { control, temporal, address, ownerTokens, operator, environment, pageDir: distPath("web"), log };
    const { url, stop } = await startControlPlane(options);
    try {
      const stopSignal = nextStopSignal();
      await hooks.onListening?.(url);
      log.info({ url, temporal: target.connection.address, task_queue: config.taskQueue }, "server.started");
      log.info({ signal: await stopSignal }, "server.stopping");
    } finally {
      await stop();
    }
  } finally {
    await Promise.all([temporal.close(), store.close()]);
  }
  log.info({}, "server.stopped");
}

/** A second signal finds no handler, and so ends the process at once. */
function nextStopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const handle = (signal: NodeJS.Signals): void => {
      process.off("SIGTERM", handle).off("SIGINT", handle);
      resolve(signal);
    };
    process.on("SIGTERM", handle).on("SIGINT", handle);
  });
}
