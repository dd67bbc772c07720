import { loadOperatorFile } from "../config/operator-file.js";
import type { RunnerConfig } from "../config/runner-config.js";
import { DEFAULT_HARNESS } from "../domain/agent-definition.js";
import type { Environment } from "../domain/environment.js";
import { failureOf, HoldfastError } from "../domain/errors.js";
import type { Logger } from "../domain/logger.js";
import { type HarnessCatalog, loadCatalog, whatIsPresent } from "../harness/plugins/catalog.js";
import { createRegistry, type HarnessRegistry } from "../harness/registry.js";

export interface WorkerHarnesses {
  registry: HarnessRegistry;
  /** Rejects unless every harness that the worker must have has booted. */
  bootRequired(): Promise<unknown>;
  /** Spares the first turn the wait for the usual engine. */
  bootDefault(): Promise<unknown>;
  /** Never rejects: what did not shut down is logged. */
  close(): Promise<void>;
}

/** Reads what the operator's plugins declare. It loads no engine, and rejects where a required one is missing. */
export async function openHarnesses(
  config: RunnerConfig,
  { environment, log }: { environment: Environment; log: Logger },
): Promise<WorkerHarnesses> {
  const { plugins, required_harnesses: listed = [] } = await loadOperatorFile(config.home);
  const required = [...listed, ...(environment.HOLDFAST_REQUIRED_HARNESSES?.match(/[^\s,]+/g) ?? [])];
  const catalog = await loadCatalog(config.home, plugins);
  for (const refusal of catalog.refused) log.error(refusal, "plugin.refused");
  for (const id of required) checkPresent(catalog, id);

  const registry = createRegistry(catalog, config);
  return {
    registry,
    bootRequired: () => Promise.all(required.map((id) => registry.adapter(id))),
    bootDefault: () => registry.adapter(DEFAULT_HARNESS),
    close: () =>
      registry.shutdown().catch((error) => log.error({ error: failureOf(error) }, "harness.shutdown_failed")),
  };
}

function checkPresent(catalog: HarnessCatalog, id: string): void {
  if (catalog.declarations.some((declared) => declared.id === id)) return;
  const lack = `This worker requires the harness ${id}, and does not have it`;
  const reasons = catalog.refused.map(({ error }) => error);
  throw new HoldfastError(
    reasons[0]?.code ?? "harness_not_installed",
    reasons.length > 0
      ? `${lack}. ${reasons.map(({ message }) => message).join(" ")}`
      : `${lack} (${whatIsPresent(catalog)}); list its plugin in config.yaml.`,
  );
}
