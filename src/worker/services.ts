import { distPath } from "../config/dist.js";
import { hostIdOf } from "../config/host-id.js";
import type { RunnerConfig } from "../config/runner-config.js";
import type { Environment } from "../domain/environment.js";
import type { Logger } from "../domain/logger.js";
import { createShell } from "../shell/shell.js";
import { openStore, type StoreOptions } from "../store/store.js";
import type { Services } from "../turn/attempt.js";

export interface OpenServices extends Services {
  /** Lets go of the store and the supervisor. Commands keep running. */
  close(): Promise<void>;
}

export async function openServices(
  config: RunnerConfig,
  {
    environment,
    log,
    ...storeOptions
  }: { environment: Environment; log: Logger } & Pick<StoreOptions, "clock" | "newId">,
): Promise<OpenServices> {
  const { home, primaryModel } = config;
  const shell = createShell({ home, supervisorPath: distPath("supervisor.js"), log });
  const store = await openStore({ ...config, ...storeOptions, environment });
  return {
    config,
    store,
    shell,
    hostId: hostIdOf(home),
    environment: primaryModel ? { ...environment, HOLDFAST_MODEL: primaryModel } : environment,
    log,
    async close() {
      await shell.close();
      await store.close();
    },
  };
}
