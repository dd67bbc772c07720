// A turn of an outside engine: start it, tell it what it has missed, let it work, end it, and record what it now has.
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { RunnerConfig } from "../../config/runner-config.js";
import { failureOf } from "../../domain/errors.js";
import { digestOf } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { SUBMIT_RESULT } from "../../tools/tool.js";
import type { Turn, TurnOutcome } from "../port.js";
import { asRepeated, isOfThisExecution, openCalls } from "./calls.js";
import { type OutsideEngine, type PromptEnd, RetryableError } from "./engine.js";
import { openExchange } from "./exchange.js";
import { type Lifetime, openLifetime } from "./lifetime.js";
import { instructionsOf, type News, promptOf, type SettledCall } from "./prompt.js";
import { keepPrompt, stateOf, takeStateDir } from "./state.js";

interface OutsideTurn {
  turn: Turn;
  config: RunnerConfig;
  /** Aborts when the adapter shuts down. */
  shutdown: AbortSignal;
  engine(): Promise<OutsideEngine>;
}

export async function runOutsideTurn({ turn, config, shutdown, engine: choose }: OutsideTurn): Promise<TurnOutcome> {
  try {
    const engine = await choose();
    for (;;) {
      const news = await newsFor(turn, engine);
      if (!news) return { kind: "suspended" };
      const lifetime = openLifetime([turn.signal, shutdown], turn.log);
      const outcome = await runPrompt({ turn, config, engine, lifetime }, news).finally(lifetime.end);
      if (outcome) return outcome;
    }
  } catch (error) {
    const outcome = await failedAfterWait(turn, shutdown, error);
    return turn.signal.aborted ? { kind: "suspended" } : outcome;
  }
}

/** The next turn follows at once, so a wait that the service asks for is spent in this one. */
async function failedAfterWait(turn: Turn, shutdown: AbortSignal, cause: unknown): Promise<TurnOutcome> {
  const error = failureOf(cause);
  const waitMs = Math.ceil((cause instanceof RetryableError && cause.retryAfterMs) || 0);
  if (waitMs > LIMITS.models.totalWaitMs) {
    const message = `${error.message} Try again in ${Math.ceil(waitMs / 1000)} s.`;
    return { kind: "failed", error: { ...error, message }, retryable: false };
  }
  if (waitMs > 0) {
    turn.emit({ type: "model.retrying", reason: error.message.replace(/\.$/, ""), wait_ms: waitMs });
    await sleep(waitMs, undefined, { signal: AbortSignal.any([turn.signal, shutdown]) }).catch(() => {});
  }
  return { kind: "failed", error, retryable: cause instanceof RetryableError || error.code === "internal" };
}

/** Undefined while a call is open: there is nothing to tell the engine yet. */
async function newsFor(turn: Turn, engine: OutsideEngine): Promise<News | undefined> {
  const state = stateOf(turn, engine.name);
  const settled: SettledCall[] = [];
  for (const { request, result } of await turn.undelivered()) {
    if (result) settled.push({ request, result: state.repeated.includes(result.callId) ? asRepeated(result) : result });
    else if (isOfThisExecution(turn, request)) return undefined;
  }
  const instructions = instructionsOf(turn);
  return {
    state,
    instructions: engine.takesInstructions || state.instructions === digestOf(instructions) ? undefined : instructions,
    earlier: settled.filter(({ request }) => !isOfThisExecution(turn, request)),
    current: settled.filter(({ request }) => isOfThisExecution(turn, request)),
    notes: await turn.notes(),
  };
}

interface Parts {
  turn: Turn;
  config: RunnerConfig;
  engine: OutsideEngine;
  lifetime: Lifetime;
}

/** Undefined when the engine needs another prompt at once. */
async function runPrompt({ turn, config, engine, lifetime }: Parts, news: News): Promise<TurnOutcome | undefined> {
  const { life, touch, defer } = lifetime;
  life.signal.throwIfAborted();
  if (!engine.reportsSteps && (await turn.beginStep()) === "suspended") return { kind: "suspended" };
  const prompt = await promptOf(turn, news);
  const emptyDir = join(turn.engineDir, "empty");
  await mkdir(emptyDir, { recursive: true });
  const { state, stateDir } = await takeStateDir(turn, news.state);

  const promptNumber = state.prompts;
  const calls = openCalls(turn, promptNumber, {
    told: news.current.filter(({ result }) => !state.repeated.includes(result.callId)),
    wasCutOff: news.state.inUse,
    interrupted: state.interrupted,
  });
  const { reportsSteps, name } = engine;
  const { exchange, progress } = openExchange({
    turn,
    calls,
    promptNumber,
    notes: news.notes,
    reportsSteps,
    life,
    touch,
  });
  defer(calls.idle);

  const thread = await lifetime.within(
    engine.open({ turn, exchange, stateDir, emptyDir, mustResume: state.hasHistory, defer }),
    { ms: config.agentResolveTimeoutMs, fault: `${name} did not start within`, setting: "agentResolveTimeoutMs" },
  );
  const { executionId } = turn;
  const wasStored = state.request?.executionId === executionId && state.request.stage !== "sent";
  const sent = { ...state, request: { executionId, stage: wasStored ? "stored" : "sent" } };
  await turn.saveState(sent, thread.id);

  const end: PromptEnd = await lifetime.within(thread.prompt(prompt), {
    ms: config.cursorStreamStallTimeoutMs,
    fault: `${name} was silent for`,
    setting: "cursorStreamStallTimeoutMs",
    isBusy: calls.isBusy,
  });
  if (end === "finished") calls.nextStep({ delegating: false });
  await lifetime.end();
  turn.signal.throwIfAborted();

  // A turn that the engine ended by itself after a halt is no answer to the request.
  const unheard = calls.unheard();
  const answered = end === "finished" && !progress.halt && unheard.length === 0;
  if (end === "finished" || (end === "stopped" && progress.responded)) {
    const told = [...news.earlier, ...news.current].map(({ result }) => result.callId);
    const repeated = told.filter((id) => unheard.includes(id));
    await keepPrompt(stateDir, promptNumber);
    await turn.shareEngineDir();
    await turn.saveState({
      ...state,
      inUse: false,
      hasHistory: true,
      stored: promptNumber,
      repeated,
      interrupted: calls.interrupted(),
      instructions: digestOf(instructionsOf(turn)),
      request: { executionId, stage: answered ? "answered" : "stored" },
    });
    const results = [...told, ...calls.received()].filter((id) => !repeated.includes(id));
    await turn.markDelivered([...results, ...news.notes.map(({ id }) => id)]);
  }
  if (answered && !progress.text.trim() && !turn.tools.some((tool) => tool.name === SUBMIT_RESULT)) {
    const message = `${name} ended with an empty reply; continue the session to ask again, or try another model.`;
    return { kind: "failed", error: { code: "model_rejected", message }, retryable: false };
  }
  if (answered) return { kind: "completed", text: progress.text };
  if (progress.halt === "suspended") return { kind: "suspended" };
  if (progress.halt || end === "finished") return undefined;
  throw new RetryableError("engine_failed", `${name} cancelled its work unasked; see the worker's log.`);
}
