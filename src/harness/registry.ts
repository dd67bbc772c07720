import type { RunnerConfig } from "../config/runner-config.js";
import { atMost, within } from "../domain/deadline.js";
import { failureOf, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { type HarnessCatalog, harnessGone } from "./plugins/catalog.js";
import { clashOf, type HarnessDeclaration } from "./plugins/declaration.js";
import type { HarnessAdapter } from "./port.js";
import { checkAdapter, guardAdapter, reasonOf } from "./registry-guard.js";

export interface HarnessRegistry {
  declarations: readonly HarnessDeclaration[];
  /** The harness's one adapter, created and booted on first use. After a failure, the next use tries again. */
  adapter(id: string): Promise<HarnessAdapter>;
  /** Shuts down every adapter that was created, and then rejects with all the failures, if there were any. */
  shutdown(): Promise<void>;
}

interface RegistryOptions {
  /** How long an adapter has to be imported, created and booted. */
  loadMs?: number;
  /** How long it has to return from an aborted turn, to release a session, or to shut down. */
  stopMs?: number;
  onBreach?(breach: string): void;
  /** Adapters that exist already, by harness. They are shut down even if no turn has used them. */
  given?: ReadonlyMap<string, HarnessAdapter>;
}

const closed = (): HoldfastError =>
  new HoldfastError("registry_closed", "The harnesses have been shut down; run the turn on another worker.");

export function createRegistry(
  catalog: HarnessCatalog,
  config: RunnerConfig,
  { loadMs = LIMITS.plugins.loadMs, stopMs = LIMITS.plugins.stopMs, onBreach, given = new Map() }: RegistryOptions = {},
): HarnessRegistry {
  const { declarations } = catalog;
  for (const [index, declaration] of declarations.entries()) {
    const clash = clashOf(declaration, declarations.slice(0, index));
    if (clash) throw new HoldfastError("invalid_config", `The harnesses cannot be bound, because ${clash}.`);
  }
  const adapters = new Map<string, Promise<HarnessAdapter>>();
  let closing: Promise<void> | undefined;

  async function boot(declaration: HarnessDeclaration): Promise<HarnessAdapter> {
    const adapter = checkAdapter(await declaration.create(), declaration);
    try {
      await adapter.boot(config);
      return adapter;
    } catch (error) {
      // It may have started something before it failed. The first fault is the one to report.
      await atMost(stopMs, (async () => adapter.shutdown())());
      throw error;
    }
  }

  async function load(declaration: HarnessDeclaration): Promise<HarnessAdapter> {
    const { id, plugin } = declaration;
    const booting = boot(declaration);
    try {
      return guardAdapter(await within(loadMs, booting), { id, stopMs, onBreach });
    } catch (error) {
      adapters.delete(id);
      // One that comes after its deadline has nobody else to shut it down.
      booting.then((late) => late.shutdown()).catch(() => {});
      if (failureOf(error).code !== "internal") throw error;
      const remedy = plugin ? `${plugin.name} ${plugin.version}` : "it";
      const message = `The harness ${id} failed to load (${reasonOf(error)}); repair or reinstall ${remedy}, and restart Holdfast.`;
      throw new HoldfastError("plugin_load_failed", message, { cause: error });
    }
  }

  async function dispose(id: string, loading: HarnessAdapter | Promise<HarnessAdapter>): Promise<Error[]> {
    const stopped = Promise.resolve(loading).then(
      (adapter) => adapter.shutdown(),
      () => {},
    );
    return within(stopMs, stopped).then(
      () => [],
      (cause: unknown) => [new Error(`${id} (${reasonOf(cause)})`, { cause })],
    );
  }

  async function disposeAll(): Promise<void> {
    const all = new Map<string, HarnessAdapter | Promise<HarnessAdapter>>([...given, ...adapters]);
    const failures = (await Promise.all([...all].map(([id, loading]) => dispose(id, loading)))).flat();
    if (failures.length === 0) return;
    const message = `These harnesses did not shut down, and may have left processes behind: ${failures.map(reasonOf).join(", ")}.`;
    throw new HoldfastError("engine_failed", message, { cause: new AggregateError(failures) });
  }

  return {
    declarations,
    async adapter(id) {
      if (closing) throw closed();
      const declaration = declarations.find((declared) => declared.id === id);
      if (!declaration) throw harnessGone(catalog, id);
      const loading = adapters.get(id) ?? load(declaration);
      adapters.set(id, loading);
      const adapter = await loading;
      if (closing) throw closed();
      return adapter;
    },
    shutdown() {
      closing ??= disposeAll();
      return closing;
    },
  };
}
