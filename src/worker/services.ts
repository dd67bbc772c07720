import { distPath } from "../config/dist.js";
import { loadHostId } from "../config/home.js";
import type { RunnerConfig } from "../config/runner-config.js";
import type { Environment } from "../domain/environment.js";
import type { Logger } from "../domain/logger.js";
import { createAgentProcessCheck } from "../shell/process-marks.js";
import { createShell } from "../shell/shell.js";
import { openStore, type StoreOptions } from "../store/open.js";
import { findHomeMarker } from "../store/restore-detection.js";
import { KeptServers } from "../tools/mcp/kept-servers.js";
import { advanceHomeMarker, checkForRestore } from "../turn/restore-checks.js";

interface ServiceOptions extends Pick<StoreOptions, "clock" | "newId"> {
  environment: Environment;
  /** Where `environment` lacks the store's credentials. */
  storeEnvironment?: Environment;
  log: Logger;
}

export async function openServices(
  config: RunnerConfig,
  { environment, storeEnvironment = environment, log, ...storeOptions }: ServiceOptions,
) {
  const { home, primaryModel } = config;
  const shell = createShell({ home, supervisorPath: distPath("supervisor.js"), log });
  const onWarning = (warning: string) => log.warn({ warning }, "store.unverified");
  const store = await openStore({ ...config, onWarning, ...storeOptions, environment: storeEnvironment });
  const host = { config, store, hostId: loadHostId(home), log };
  try {
    // Records, before any command can, whether the home was made under a mark.
    createAgentProcessCheck(home);
    await checkForRestore(host);
    // Only the first: a frozen process may hold the write lock, and a worker must still be able to start.
    if (!(await findHomeMarker(store, host.hostId))) await advanceHomeMarker(host);
  } catch (error) {
    await store.close();
    throw error;
  }
  const keptServers = new KeptServers();
  return {
    ...host,
    shell,
    keptServers,
    environment: primaryModel ? { ...environment, HOLDFAST_MODEL: primaryModel } : environment,
    /** Closes the store and the connection to the supervisor. Commands keep running. */
    async close(): Promise<void> {
      await Promise.all([shell.close(), keptServers.release()]);
      await store.close();
    },
  };
}
