import { loadOperatorFile } from "../config/operator-file.js";
import type { RunnerConfig } from "../config/runner-config.js";
import { DEFAULT_HARNESS } from "../domain/agent-definition.js";
import type { Environment } from "../domain/environment.js";
import { HoldfastError, toFailure } from "../domain/errors.js";
import type { Logger } from "../domain/logger.js";
import { findUnmetRequirement, listRequiredHarnesses, loadCatalog } from "../harness/catalog.js";
import { findMissingDependency } from "../harness/plugin-package.js";
import { createRegistry } from "../harness/registry.js";
import { resolveEndpoint } from "../models/endpoint.js";
import { preloadPackages } from "../models/protocols/registry.js";
import { resolveModel } from "../models/spec.js";

/** How long a timer or socket that a plugin has left behind may keep a stopped worker alive. */
const LINGER_MS = 5000;

/** Reads what the operator's plugins declare. It loads no engine, and rejects where a required one is missing. */
export async function openHarnesses(config: RunnerConfig, environment: Environment, log: Logger) {
  const operator = await loadOperatorFile(config.home);
  const catalog = await loadCatalog(config.home, operator.plugins);
  for (const refusal of catalog.refused) log.error(refusal, "plugin.refused");
  const required = listRequiredHarnesses(operator, environment);
  for (const id of required) {
    const declaration = catalog.declarations.find((declared) => declared.id === id);
    const unmet = declaration ? findMissingDependency(declaration) : findUnmetRequirement(catalog, id);
    if (unmet) throw new HoldfastError(unmet.code, unmet.message);
  }

  const hasPlugins = catalog.declarations.some(({ plugin }) => plugin);
  // Node would end the process, and every other harness's turns with it, for one promise that a plugin dropped.
  if (hasPlugins) process.on("unhandledRejection", (err) => log.error({ err }, "promise.unhandled"));

  const registry = createRegistry(catalog, config);
  return {
    registry,
    /** Rejects unless every harness that the worker must have has booted. */
    bootRequired: () => Promise.all(required.map((id) => registry.adapter(id))),
    /** Spares the first turn the wait for the usual engine. */
    bootDefault: () => registry.adapter(DEFAULT_HARNESS),
    /** Spares it the wait for its provider's client, where the worker's own variables say which that is. */
    async loadUsualProvider() {
      try {
        const source = { providers: environment, config: operator };
        await preloadPackages(resolveEndpoint(resolveModel(source), source).protocol);
      } catch {
        // Runs bring their own keys, and a turn that needs the client reports why it does not load.
      }
    },
    async close() {
      await registry.shutdown().catch((error) => log.error({ error: toFailure(error) }, "harness.shutdown_failed"));
      if (hasPlugins) setTimeout(() => process.exit(), LINGER_MS).unref();
    },
  };
}
