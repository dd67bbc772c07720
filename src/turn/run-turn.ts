// Wraps a turn's work in its lease, and decides what becomes of the execution when the work is stopped.
import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorCode, HoldfastError, toFailure } from "../domain/errors.js";
import type { Ending } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import { createMask } from "../domain/mask.js";
import type { TurnSummary } from "../domain/temporal-names.js";
import type { HarnessAdapter } from "../harness/port.js";
import { listPendingApprovals } from "../store/approvals.js";
import { loadExecution } from "../store/executions.js";
import { fencedWrites } from "../store/locked-execution.js";
import { loadSession } from "../store/sessions.js";
import { observed } from "../telemetry/observer.js";
import { openJournal } from "../tools/pipeline/journal.js";
import { createPipeline } from "../tools/pipeline/pipeline.js";
import { finishClearedCalls, rest } from "./approvals.js";
import { collectCallInputs } from "./call-inputs.js";
import { type LeasedTurn, MustEnd, type WorkerServices } from "./context.js";
import { endExecution } from "./end.js";
import { createEngineTurn, PassingFailure, runEngine } from "./engine.js";
import { type Begun, begin, createWriter, watch } from "./lease.js";
import { loadGiven, loadSetting, openToolbox } from "./load-context.js";
import { advanceHomeMarker, checkClaims, checkForRestore } from "./restore-checks.js";
import { holdWorkspace, openTurnLedger } from "./workspace.js";

/** Faults that say nothing about the execution, so that another attempt may well succeed. */
const PASSING_CODES: ErrorCode[] = ["internal", "store_busy", "registry_closed"];

const STORE_RETRY_MS = 500;

export interface TurnRequest {
  executionId: string;
  /** The engine that the caller can run, if any. Without one, the turn can only end the execution. */
  engine?: { harness: string; isGone?: boolean; adapter(): Promise<HarnessAdapter> };
  /** Aborts when the worker must let go. Commands are left running, and the next attempt re-attaches. */
  signal: AbortSignal;
}

/** Takes an execution as far as it can go. Rejects only where another attempt should follow. */
export async function runTurn(services: WorkerServices, request: TurnRequest): Promise<TurnSummary> {
  const { store } = services;
  const target = await loadExecution(store, request.executionId);
  const { harness } = await loadSession(store, target.sessionId);
  if (request.engine && request.engine.harness !== harness) {
    throw new HoldfastError(
      "unknown_harness",
      `Execution ${target.id} runs on ${harness}; call the activity of that harness.`,
    );
  }
  await checkForRestore(services);
  await checkClaims(services, target);
  await advanceHomeMarker(services);
  const begun = await begin(services, target, { onlyToEnd: !request.engine, harnessIsGone: !!request.engine?.isGone });
  if (begun) {
    const { id: executionId, sessionId, agentId, turnSeq } = begun.execution;
    const operation = { kind: "turn", harness, sessionId, executionId, agentId, turnSeq } as const;
    await observed(operation, () => attemptTurn(services, begun, request));
    await advanceHomeMarker(services);
  }

  const { id, phase, turnSeq } = await loadExecution(store, target.id);
  return {
    execution_id: id,
    phase,
    turn_seq: turnSeq,
    pending_approvals: (await listPendingApprovals(store, id)).length,
  };
}

async function attemptTurn(
  services: WorkerServices,
  { ending, ...begun }: Begun,
  { engine, signal: letGo }: TurnRequest,
): Promise<void> {
  const { lease, execution } = begun;
  const controller = new AbortController();
  const stop = (reason: unknown): void => controller.abort(reason);
  const writer = createWriter(fencedWrites(services.store, lease), stop);
  const log = services.log.child({
    session_id: lease.sessionId,
    execution_id: execution.id,
    turn_seq: execution.turnSeq,
    lease: lease.number,
  });
  const attempt: LeasedTurn = { ...services, ...begun, ...writer, stop, log, signal: controller.signal };
  const handOver = (): void => stop(letGo.reason);
  letGo.addEventListener("abort", handOver);
  watch(attempt);

  try {
    letGo.throwIfAborted();
    if (ending || !engine) await endExecution(attempt, ending ?? { phase: "CANCELLED" });
    else {
      log.info({}, "turn.started");
      await work(attempt, await engine.adapter());
      log.info({}, "turn.ended");
    }
  } catch (error) {
    stop(error);
    await afterStop(attempt, letGo);
  } finally {
    letGo.removeEventListener("abort", handOver);
    stop(new HoldfastError("lease_lost", "The turn is over."));
  }
}

async function afterStop(attempt: LeasedTurn, letGo: AbortSignal): Promise<void> {
  const { store, signal, write, log } = attempt;
  const reason: unknown = signal.reason;
  const handedOver = letGo.aborted && reason === letGo.reason;
  const ending = handedOver ? undefined : endingFor(reason);
  try {
    if (ending) return void (await endExecution(attempt, ending));
    const error = toFailure(reason);
    // However often a shared store goes away, that says nothing about the execution.
    const isBlameless = handedOver || (store.shared && error.code === "store_busy");
    await onceStoreIsBack(letGo, () =>
      write((locked) => {
        if (isBlameless) locked.update({ stalledTurns: Math.max(0, locked.execution.stalledTurns - 1) });
        if (handedOver) return;
        locked.update({ error });
        locked.emit({ type: "notice", text: `The turn was cut short, and will be tried again: ${error.message}` });
      }),
    );
  } catch (error) {
    if (toFailure(error).code !== "lease_lost") throw error;
    return log.warn({}, "turn.fenced");
  }
  if (handedOver) log.info({}, "turn.handed_over");
  else log.error({ err: reason }, "turn.cut_short");
  throw reason;
}

/** Each try waits a good while by itself. */
async function onceStoreIsBack(letGo: AbortSignal, write: () => Promise<void>): Promise<void> {
  for (; ; await sleep(STORE_RETRY_MS)) {
    try {
      return await write();
    } catch (error) {
      if (letGo.aborted || toFailure(error).code !== "store_busy") throw error;
    }
  }
}

function endingFor(reason: unknown): Ending | undefined {
  if (reason instanceof MustEnd) return reason.ending;
  const error = toFailure(reason);
  const passes = reason instanceof PassingFailure || error.code === "lease_lost" || PASSING_CODES.includes(error.code);
  return passes ? undefined : { phase: "FAILED", error };
}

// One turn, from top to bottom: hold the workspace, finish the cleared calls, run the engine, seal.

const LOOP = new MustEnd({
  phase: "TERMINATED",
  error: {
    code: "loop_detected",
    message: `The model made the same calls with the same results ${LIMITS.executions.repeatsBeforeStop} times despite a warning; continue the session with a hint.`,
  },
});

export async function work(attempt: LeasedTurn, adapter: HarnessAdapter): Promise<void> {
  const { store, shell, hostId, signal, write, emit } = attempt;
  const given = await loadGiven(attempt);
  const workspaceDir = await holdWorkspace(attempt, given.environment);
  if (workspaceDir === undefined) return rest(attempt, undefined);

  const setting = await loadSetting(attempt, given, workspaceDir);
  const { policy, consent, scope } = setting;
  const { sessionId } = scope;
  const mask = createMask(scope.masked);
  const ledger = openTurnLedger(attempt, workspaceDir);
  const journal = await openJournal(attempt);
  const toolbox = await openToolbox(scope, {
    shell,
    keptServers: attempt.keptServers,
    policy,
    outputSchema: given.input.outputSchema,
    signal,
    store,
    write,
  });
  const pipeline = createPipeline({
    journal,
    tools: toolbox.tools,
    blobs: store.blobs,
    onLoop: () => attempt.stop(LOOP),
    ...{ policy, consent, mask, sessionId, hostId, signal },
  });
  try {
    for (const warning of toolbox.warnings) emit({ type: "notice", text: mask.text(warning) });
    if (await finishClearedCalls(attempt, { pipeline, ledger, policy, scope, order: journal.order })) {
      const parts = { setting, toolbox, pipeline, ledger, mask, capabilities: adapter.capabilities };
      if ((await runEngine(attempt, adapter, await createEngineTurn(attempt, parts), parts)) === "ended") return;
    }
  } catch (error) {
    attempt.stop(error);
    await pipeline.idle();
    throw error;
  } finally {
    // Before the seal, since a server may write as it goes.
    await toolbox.close();
  }
  const snapshot = await ledger.snapshot(signal);
  await rest(attempt, {
    snapshot,
    workspaceDir,
    ttlSeconds: policy.approvalTtlSeconds,
    findExhibits: toolbox.findExhibits,
    inputs: await collectCallInputs(attempt, { scope, order: journal.order }),
  });
}
