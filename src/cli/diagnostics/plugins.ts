import { loadOperatorFile } from "../../config/operator-file.js";
import { configFromEnvironment, type RunnerConfig } from "../../config/runner-config.js";
import { type Failure, toFailure } from "../../domain/errors.js";
import { visibleLine } from "../../domain/visible.js";
import { findUnmetRequirement, listRequiredHarnesses, loadCatalog } from "../../harness/catalog.js";
import type { HarnessDeclaration } from "../../harness/declaration.js";
import { findMissingDependency } from "../../harness/plugin-package.js";
import { createRegistry } from "../../harness/registry.js";
import { EXIT } from "../exit.js";
import type { JsonOptions } from "../options.js";
import { print, printJson, printTable } from "../terminal/print.js";

const LINGER_MS = 1000;

/** Reads this machine's home as a worker would at its start. It needs no running stack, and starts none. */
export async function listPlugins(options: JsonOptions & { check?: boolean }): Promise<void> {
  const config = configFromEnvironment(process.env);
  const operator = await loadOperatorFile(config.home);
  const catalog = await loadCatalog(config.home, operator.plugins);
  const required = listRequiredHarnesses(operator, process.env);
  const harnesses = await Promise.all(
    catalog.declarations.map((it) => describeHarness(it, options.check ? config : undefined)),
  );
  // A plugin may have left a timer or a socket behind.
  if (options.check) setTimeout(() => process.exit(), LINGER_MS).unref();
  const { refused } = catalog;
  const missing = required.flatMap((id) => {
    const error = findUnmetRequirement(catalog, id);
    return error ? [{ id, error }] : [];
  });

  // A built-in engine that nobody asked for may well be absent.
  const broken = harnesses.filter(({ id, plugin, error }) => error && (plugin || required.includes(id)));
  if (options.check && [...broken, ...refused, ...missing].length > 0) process.exitCode = EXIT.failed;
  if (options.json) return printJson({ harnesses, refused, missing });

  const rows = harnesses.map(({ id, activity, status, plugin, models }) => [
    id,
    activity,
    status,
    plugin ? `${plugin.name} ${plugin.version}` : "built in",
    models.join(" "),
  ]);
  await printTable(["HARNESS", "ACTIVITY", "STATUS", "FROM", "MODELS"], rows, "");
  for (const { error } of [...harnesses, ...refused, ...missing]) {
    if (error) print(`\n${error.code}: ${visibleLine(error.message)}`);
  }
}

async function describeHarness(declaration: HarnessDeclaration, bootWith: RunnerConfig | undefined) {
  const { id, activity, threadId, models = [], plugin = null } = declaration;
  const error = findMissingDependency(declaration) ?? (bootWith && (await tryBoot(declaration, bootWith))) ?? null;
  const status = error ? "unavailable" : bootWith ? "boots" : "present";
  return { id, activity, thread_id: threadId, models, plugin, status, error };
}

async function tryBoot(declaration: HarnessDeclaration, config: RunnerConfig): Promise<Failure | undefined> {
  const registry = createRegistry({ declarations: [declaration], refused: [] }, config);
  try {
    await registry.adapter(declaration.id);
    await registry.shutdown();
    return undefined;
  } catch (error) {
    if (process.env.HOLDFAST_DEBUG) console.error(error);
    return toFailure(error);
  }
}
