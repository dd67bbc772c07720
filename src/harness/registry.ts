// Loads each harness's adapter on first use, and holds it to the port's rules, so that a faulty one fails only its own
// execution.
import { once } from "node:events";
import { z } from "zod";
import { failureSchema } from "../api/common.js";
import type { RunnerConfig } from "../config/runner-config.js";
import { checkValue, formatIssue } from "../config/validation.js";
import { errorMessage, HoldfastError, toFailure } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import { waitAtMost, withTimeout } from "../domain/time.js";
import { type HarnessCatalog, harnessGone } from "./catalog.js";
import { findNameConflict, type HarnessDeclaration } from "./declaration.js";
import type { HarnessAdapter, Turn, TurnOutcome } from "./port.js";

export type HarnessRegistry = ReturnType<typeof createRegistry>;

interface RegistryOptions {
  /** How long an adapter has to be imported, created and booted. */
  loadMs?: number;
  /** How long it has to return from an aborted turn, to release a session, or to shut down. */
  stopMs?: number;
  /** Called for each rule of the port that an adapter breaks. */
  onBreach?(breach: string): void;
  /** Adapters that exist already, by harness. They are shut down even if no turn has used them. */
  given?: ReadonlyMap<string, HarnessAdapter>;
}

const registryClosed = (): HoldfastError =>
  new HoldfastError("registry_closed", "The harnesses have been shut down; run the turn on another worker.");

export function createRegistry(
  catalog: HarnessCatalog,
  config: RunnerConfig,
  { loadMs = LIMITS.plugins.loadMs, stopMs = LIMITS.plugins.stopMs, onBreach, given = new Map() }: RegistryOptions = {},
) {
  const { declarations } = catalog;
  for (const [index, declaration] of declarations.entries()) {
    const conflict = findNameConflict(declaration, declarations.slice(0, index));
    if (conflict) throw new HoldfastError("invalid_config", `The harnesses cannot be bound, because ${conflict}.`);
  }
  const adapters = new Map<string, Promise<HarnessAdapter>>();
  let closing: Promise<void> | undefined;

  async function boot(declaration: HarnessDeclaration): Promise<HarnessAdapter> {
    const adapter = checkAdapter(await declaration.create(), declaration);
    try {
      await adapter.boot(config);
      return adapter;
    } catch (error) {
      // It may have started something before it failed. The first error is the one to report.
      await waitAtMost(stopMs, (async () => adapter.shutdown())());
      throw error;
    }
  }

  async function load(declaration: HarnessDeclaration): Promise<HarnessAdapter> {
    const { id, plugin } = declaration;
    const booting = boot(declaration);
    try {
      return guardAdapter(await withTimeout(loadMs, booting), id, stopMs, onBreach);
    } catch (error) {
      adapters.delete(id);
      // One that comes after its deadline has nobody else to shut it down.
      booting.then((late) => late.shutdown()).catch(() => {});
      if (toFailure(error).code !== "internal") throw error;
      const remedy = plugin ? `${plugin.name} ${plugin.version}` : "it";
      const message = `The harness ${id} failed to load (${formatReason(error)}); repair or reinstall ${remedy}, and restart Holdfast.`;
      throw new HoldfastError("plugin_load_failed", message, { cause: error });
    }
  }

  async function shutDownAll(): Promise<void> {
    const stopping = [...new Set([...given.keys(), ...adapters.keys()])].map((id) => {
      // One that fails to load is shut down by `load`.
      const loaded = adapters.get(id)?.catch(() => undefined) ?? Promise.resolve(given.get(id));
      const stopped = loaded.then((adapter) => adapter?.shutdown());
      return withTimeout(stopMs, stopped).catch(
        (cause: unknown) => new Error(`${id} (${formatReason(cause)})`, { cause }),
      );
    });
    const failures = (await Promise.all(stopping)).filter((outcome) => outcome instanceof Error);
    if (failures.length === 0) return;
    const message = `These harnesses did not shut down, and may have left processes behind: ${failures.map(formatReason).join(", ")}.`;
    throw new HoldfastError("engine_failed", message, { cause: new AggregateError(failures) });
  }

  return {
    declarations,
    /** The harness's one adapter, created and booted on first use. After a failure, the next use tries again. */
    async adapter(id: string): Promise<HarnessAdapter> {
      if (closing) throw registryClosed();
      const declaration = declarations.find((declared) => declared.id === id);
      if (!declaration) throw harnessGone(catalog, id);
      const loading = adapters.get(id) ?? load(declaration);
      adapters.set(id, loading);
      const adapter = await loading;
      if (closing) throw registryClosed();
      return adapter;
    },
    /** Shuts down every adapter that was created, and then rejects with all the failures, if there were any. */
    shutdown(): Promise<void> {
      closing ??= shutDownAll();
      return closing;
    },
  };
}

const method = z.custom((value) => typeof value === "function", "Must be a function");

const adapterSchema = z.object({
  capabilities: z.object({ threadId: z.enum(["session", "engine"]), subagents: z.enum(["gated", "none"]) }),
  boot: method,
  runTurn: method,
  releaseSession: method,
  shutdown: method,
});

// Clients know a fixed set of codes. One of the engine's own must not cost the user its message.
const engineFailureSchema = failureSchema.extend({ code: failureSchema.shape.code.catch("engine_failed") });

const outcomeSchema: z.ZodType<TurnOutcome> = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("completed"), text: z.string() }),
  z.object({
    kind: z.literal("suspended"),
    retry: z
      .object({ afterMs: z.number().positive(), attempts: z.int().optional(), error: engineFailureSchema })
      .optional(),
  }),
  z.object({ kind: z.literal("failed"), error: engineFailureSchema, retryable: z.boolean() }),
]);

export const formatReason = (error: unknown): string =>
  firstChars(errorMessage(error), LIMITS.plugins.errorChars).replace(/\.$/, "");

/** Without a `threadId`, only the adapter's shape is checked. */
export function checkAdapter(created: unknown, { id, threadId }: { id: string; threadId?: string }): HarnessAdapter {
  const checked = checkValue(adapterSchema, created);
  if (!("value" in checked)) {
    throw new HoldfastError("invalid_plugin", `The adapter of the harness ${id} is not valid: ${formatIssue(checked)}`);
  }
  const actual = checked.value.capabilities.threadId;
  if (threadId && actual !== threadId) {
    const message = `The harness ${id} is declared with thread_id "${threadId}", and its adapter says "${actual}"; make the two agree.`;
    throw new HoldfastError("invalid_plugin", message);
  }
  // The object itself, since the parsed copy has lost its `this`.
  return created as HarnessAdapter;
}

/** The same adapter, with a `runTurn` that always returns an outcome and then releases the session. */
function guardAdapter(
  adapter: HarnessAdapter,
  id: string,
  stopMs: number,
  onBreach: RegistryOptions["onBreach"],
): HarnessAdapter {
  // An attempt that has been overtaken may still be returning while the next one runs.
  const turnsUnderWay = new Map<string, number>();
  const releases = new Map<string, Promise<void>>();

  // The log gets no more than `what`: an engine's error may quote a secret, and only the turn can mask it.
  function breach(turn: Turn, what: string, detail: string): TurnOutcome {
    turn.log.warn({ harness: id, breach: what }, "harness.breach");
    onBreach?.(`${what} (${detail})`);
    if (turn.signal.aborted) return { kind: "suspended" };
    const message = `The harness ${id} ${what} (${detail}); report this to its author.`;
    return { kind: "failed", error: { code: "engine_failed", message }, retryable: false };
  }

  async function runAndCheck(turn: Turn): Promise<TurnOutcome> {
    const returned = (async () => {
      const checked = checkValue(outcomeSchema, await adapter.runTurn(turn));
      return "value" in checked
        ? checked.value
        : breach(turn, "returned no outcome", formatReason(formatIssue(checked)));
    })().catch((error: unknown) => breach(turn, "threw from runTurn", formatReason(error)));

    if (!turn.signal.aborted) await Promise.race([returned, once(turn.signal, "abort")]);
    return withTimeout(stopMs, returned).catch((error) =>
      breach(turn, "went on after its turn's abort", formatReason(error)),
    );
  }

  async function release(turn: Turn): Promise<void> {
    try {
      await withTimeout(stopMs, Promise.resolve(adapter.releaseSession(turn.sessionId)));
    } catch (error) {
      breach(turn, "failed to release a session", formatReason(error));
    }
  }

  return {
    capabilities: adapter.capabilities,
    boot: (config) => adapter.boot(config),
    releaseSession: (sessionId) => adapter.releaseSession(sessionId),
    shutdown: () => adapter.shutdown(),
    async runTurn(turn) {
      const { sessionId } = turn;
      turnsUnderWay.set(sessionId, (turnsUnderWay.get(sessionId) ?? 0) + 1);
      await releases.get(sessionId);
      const outcome = await runAndCheck(turn);
      const left = (turnsUnderWay.get(sessionId) ?? 1) - 1;
      if (left > 0) {
        turnsUnderWay.set(sessionId, left);
        return outcome;
      }
      turnsUnderWay.delete(sessionId);
      releases.set(sessionId, release(turn));
      await releases.get(sessionId);
      releases.delete(sessionId);
      return outcome;
    },
  };
}
