// The adapter that all external engines share. A turn starts the engine, tells it what it has missed, lets it work,
// ends it, and records what it now has.
import { setMaxListeners } from "node:events";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type RunnerConfig, resolveConfig } from "../../config/runner-config.js";
import { toFailure } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { SUBMIT_RESULT } from "../../tools/tool.js";
import type { HarnessAdapter, HarnessCapabilities, Turn, TurnOutcome } from "../port.js";
import { asRepeated, createCallTracker, isOfThisExecution, type SettledCall } from "./calls.js";
import type { ExternalEngine } from "./engine.js";
import { RetryableEngineError } from "./errors.js";
import { openExchange } from "./exchange.js";
import { type Lifetime, openLifetime } from "./lifetime.js";
import { buildEnginePrompt, formatEngineInstructions, type PromptInput } from "./prompt.js";
import { markPromptStored, parseExternalState, prepareStateDir } from "./state.js";

export interface EngineFactory {
  createEngine(turn: Turn): Promise<ExternalEngine>;
  close?(): Promise<void>;
}

interface ExternalHarness {
  name: string;
  subagents: HarnessCapabilities["subagents"];
  boot(config: RunnerConfig): Promise<EngineFactory>;
}

interface BootedHarness {
  config: RunnerConfig;
  engines: EngineFactory;
  shutdown: AbortController;
}

export function createExternalAdapter({ name, subagents, boot }: ExternalHarness): HarnessAdapter {
  let running: BootedHarness | undefined;
  const turns = new Set<Promise<TurnOutcome>>();
  return {
    capabilities: { threadId: "engine", subagents },

    async boot(input) {
      if (running) return;
      const config = resolveConfig(input);
      running = { config, engines: await boot(config), shutdown: new AbortController() };
      setMaxListeners(0, running.shutdown.signal);
    },

    async runTurn(turn) {
      if (!running) {
        const message = `The ${name} adapter is not running; await adapter.boot(config) first.`;
        return { kind: "failed", error: { code: "engine_failed", message }, retryable: false };
      }
      const outcome = runExternalTurn(turn, running);
      turns.add(outcome);
      return outcome.finally(() => turns.delete(outcome));
    },

    // A turn ends the engine that it started, so nothing is held for a session.
    async releaseSession() {},

    async shutdown() {
      const last = running;
      running = undefined;
      last?.shutdown.abort(
        new RetryableEngineError("engine_failed", `The ${name} adapter was shut down during the turn.`),
      );
      await Promise.all(turns);
      await last?.engines.close?.();
    },
  };
}

async function runExternalTurn(turn: Turn, { config, engines, shutdown }: BootedHarness): Promise<TurnOutcome> {
  try {
    const engine = await engines.createEngine(turn);
    for (;;) {
      const input = await loadPromptInput(turn, engine);
      if (!input) return { kind: "suspended" };
      const lifetime = openLifetime([turn.signal, shutdown.signal], turn.log);
      const outcome = await runPrompt(turn, { config, engine, lifetime }, input).finally(lifetime.end);
      if (outcome) return outcome;
    }
  } catch (error) {
    const outcome = await failedAfterWait(turn, shutdown.signal, error);
    return turn.signal.aborted ? { kind: "suspended" } : outcome;
  }
}

/** The next turn follows at once, so a short wait that the service asks for is spent in this one. */
async function failedAfterWait(turn: Turn, shutdown: AbortSignal, cause: unknown): Promise<TurnOutcome> {
  const error = toFailure(cause);
  const waitMs = Math.ceil((cause instanceof RetryableEngineError && cause.retryAfterMs) || 0);
  if (waitMs > LIMITS.models.askedWaitMs) {
    const message = `${error.message} Try again in ${Math.ceil(waitMs / 1000)} s.`;
    return { kind: "failed", error: { ...error, message }, retryable: false };
  }
  if (waitMs > 0) {
    turn.emit({ type: "model.retrying", reason: error.message.replace(/\.$/, ""), wait_ms: waitMs });
    if (waitMs >= LIMITS.models.longWaitMs) return { kind: "suspended", retry: { afterMs: waitMs, error } };
    await sleep(waitMs, undefined, { signal: AbortSignal.any([turn.signal, shutdown]) }).catch(() => {});
  }
  return { kind: "failed", error, retryable: cause instanceof RetryableEngineError || error.code === "internal" };
}

/** Undefined while a call is open: there is nothing to tell the engine yet. */
async function loadPromptInput(turn: Turn, engine: ExternalEngine): Promise<PromptInput | undefined> {
  const state = parseExternalState(turn, engine.name);
  const settled: SettledCall[] = [];
  for (const { request, result } of await turn.undelivered()) {
    if (result) settled.push({ request, result: state.repeated.includes(result.callId) ? asRepeated(result) : result });
    else if (isOfThisExecution(turn, request)) return undefined;
  }
  const instructions = formatEngineInstructions(turn);
  return {
    state,
    instructions:
      engine.takesInstructions || state.instructions === computeDigest(instructions) ? undefined : instructions,
    earlier: settled.filter(({ request }) => !isOfThisExecution(turn, request)),
    current: settled.filter(({ request }) => isOfThisExecution(turn, request)),
    notes: await turn.notes(),
  };
}

/** Undefined when the engine needs another prompt at once. */
async function runPrompt(
  turn: Turn,
  { config, engine, lifetime }: { config: RunnerConfig; engine: ExternalEngine; lifetime: Lifetime },
  input: PromptInput,
): Promise<TurnOutcome | undefined> {
  const { reportsSteps, name } = engine;
  lifetime.signal.throwIfAborted();
  if (!reportsSteps && (await turn.beginStep()) === "suspended") return { kind: "suspended" };
  const prompt = await buildEnginePrompt(turn, input);
  const emptyDir = join(turn.engineDir, "empty");
  await mkdir(emptyDir, { recursive: true });
  const { state, stateDir } = await prepareStateDir(turn, input.state);

  const promptNumber = state.prompts;
  const calls = createCallTracker(turn, promptNumber, {
    told: input.current.filter(({ result }) => !state.repeated.includes(result.callId)),
    wasCutOff: input.state.inUse,
    interrupted: state.interrupted,
  });
  const { notes } = input;
  const exchange = openExchange({ turn, calls, promptNumber, notes, reportsSteps, lifetime });
  lifetime.defer(calls.idle);

  const thread = await lifetime.waitFor(
    engine.open({ turn, exchange, stateDir, emptyDir, mustResume: state.hasHistory, defer: lifetime.defer }),
    { ms: config.agentResolveTimeoutMs, message: `${name} did not start within`, setting: "agentResolveTimeoutMs" },
  );
  const { executionId } = turn;
  const wasStored = state.request?.executionId === executionId && state.request.stage !== "sent";
  const sent = { ...state, request: { executionId, stage: wasStored ? "stored" : "sent" } };
  await turn.saveState(sent, thread.id);

  const end = await lifetime.waitFor(thread.prompt(prompt), {
    ms: config.cursorStreamStallTimeoutMs,
    message: `${name} was silent for`,
    setting: "cursorStreamStallTimeoutMs",
    isBusy: calls.isBusy,
  });
  if (end === "finished") calls.nextStep({ delegating: false });
  await lifetime.end();
  turn.signal.throwIfAborted();

  const { progress } = exchange;
  // A turn that the engine ended by itself after a halt is no answer to the request.
  const unreceived = calls.unreceived();
  const answered = end === "finished" && !progress.halt && unreceived.length === 0;
  if (end === "finished" || (end === "stopped" && progress.responded)) {
    const told = [...input.earlier, ...input.current].map(({ result }) => result.callId);
    const repeated = told.filter((id) => unreceived.includes(id));
    await markPromptStored(stateDir, promptNumber);
    await turn.shareEngineDir();
    await turn.saveState({
      ...state,
      inUse: false,
      hasHistory: true,
      stored: promptNumber,
      repeated,
      interrupted: calls.interrupted(),
      instructions: computeDigest(formatEngineInstructions(turn)),
      request: { executionId, stage: answered ? "answered" : "stored" },
    });
    const results = [...told, ...calls.received()].filter((id) => !repeated.includes(id));
    await turn.markDelivered([...results, ...notes.map(({ id }) => id)]);
  }
  if (answered && !progress.text.trim() && !turn.tools.some((tool) => tool.name === SUBMIT_RESULT)) {
    const message = `${name} ended with an empty reply; continue the session to ask again, or try another model.`;
    return { kind: "failed", error: { code: "model_rejected", message }, retryable: false };
  }
  if (answered) return { kind: "completed", text: progress.text };
  if (progress.halt === "suspended") return { kind: "suspended" };
  if (progress.halt || end === "finished") return undefined;
  throw new RetryableEngineError("engine_failed", `${name} cancelled its work unasked; see the worker's log.`);
}
