// Holds an adapter to the port's rules, so that a faulty one fails its own execution and nothing else.
import { z } from "zod";
import { failureSchema } from "../api/executions.js";
import { checkValue, formatIssue as sentenceOf } from "../config/user-file-faults.js";
import { within } from "../domain/deadline.js";
import { HoldfastError, messageOf } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { headOf } from "../domain/text.js";
import type { HarnessDeclaration } from "./plugins/declaration.js";
import type { HarnessAdapter, Turn, TurnOutcome } from "./port.js";

const method = z.custom((value) => typeof value === "function", "Must be a function");

const adapterSchema = z.object({
  capabilities: z.object({ threadId: z.enum(["session", "engine"]), subagents: z.enum(["gated", "none"]) }),
  boot: method,
  runTurn: method,
  releaseSession: method,
  shutdown: method,
});

const outcomeSchema: z.ZodType<TurnOutcome> = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("completed"), text: z.string() }),
  z.object({ kind: z.literal("suspended") }),
  z.object({
    kind: z.literal("failed"),
    // Clients know a fixed set of codes. One of the engine's own must not cost the user its message.
    error: failureSchema.extend({ code: failureSchema.shape.code.catch("engine_failed") }),
    retryable: z.boolean(),
  }),
]);

export const reasonOf = (error: unknown): string =>
  headOf(messageOf(error), LIMITS.plugins.errorChars).replace(/\.$/, "");

/** Without a `threadId`, only the adapter's shape is checked. */
export function checkAdapter(
  created: unknown,
  { id, threadId }: Pick<HarnessDeclaration, "id"> & Partial<Pick<HarnessDeclaration, "threadId">>,
): HarnessAdapter {
  const checked = checkValue(adapterSchema, created);
  if (!("value" in checked)) {
    throw new HoldfastError("invalid_plugin", `The adapter of the harness ${id} is not valid: ${sentenceOf(checked)}`);
  }
  const actual = checked.value.capabilities.threadId;
  if (threadId && actual !== threadId) {
    const message = `The harness ${id} is declared with thread_id "${threadId}", and its adapter says "${actual}"; make the two agree.`;
    throw new HoldfastError("invalid_plugin", message);
  }
  // The object itself, since the parsed copy has lost its `this`.
  return created as HarnessAdapter;
}

interface GuardOptions {
  id: string;
  /** How long the adapter has to return from an aborted turn, or to release a session. */
  stopMs: number;
  /** Hears of each rule that the adapter breaks. */
  onBreach?(breach: string): void;
}

/** The same adapter, with a `runTurn` that always returns an outcome and then releases the session. */
export function guardAdapter(adapter: HarnessAdapter, { id, stopMs, onBreach }: GuardOptions): HarnessAdapter {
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

  async function outcomeOf(turn: Turn): Promise<TurnOutcome> {
    const returned = (async () => {
      const checked = checkValue(outcomeSchema, await adapter.runTurn(turn));
      return "value" in checked ? checked.value : breach(turn, "returned no outcome", reasonOf(sentenceOf(checked)));
    })().catch((error: unknown) => breach(turn, "threw from runTurn", reasonOf(error)));

    let onAbort = (): void => {};
    const aborted = new Promise<void>((resolve) => {
      onAbort = resolve;
      if (turn.signal.aborted) resolve();
      turn.signal.addEventListener("abort", onAbort);
    });
    await Promise.race([returned, aborted]);
    turn.signal.removeEventListener("abort", onAbort);
    return within(stopMs, returned).catch((error) => breach(turn, "went on after its turn's abort", reasonOf(error)));
  }

  async function release(turn: Turn): Promise<void> {
    try {
      await within(stopMs, Promise.resolve(adapter.releaseSession(turn.sessionId)));
    } catch (error) {
      breach(turn, "failed to release a session", reasonOf(error));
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
      const outcome = await outcomeOf(turn);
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
