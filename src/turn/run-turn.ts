import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorCode, HoldfastError, toFailure } from "../domain/errors.js";
import { exhaustedEnding, forcedEnding } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import type { TurnSummary } from "../domain/temporal-names.js";
import type { DelayedRetry, HarnessAdapter } from "../harness/port.js";
import { untilCancelled } from "../os/cancellation.js";
import { listPendingApprovals } from "../store/approvals.js";
import { loadExecution } from "../store/executions.js";
import { loadSession } from "../store/sessions.js";
import { observed } from "../telemetry/observer.js";
import { performApprovedCalls, sealAndSuspend, suspend } from "./approvals.js";
import { type LeasedTurn, MustEnd, RetryableEngineError, type WorkerServices } from "./context.js";
import { endExecution } from "./end.js";
import { runEngine } from "./engine.js";
import { beginTurn, watchTurn } from "./lease.js";
import { loadSettings, loadTurnContext } from "./load-context.js";
import { advanceHomeMarker, checkClaims, checkForRestore } from "./restore-checks.js";
import { runSetup } from "./setup.js";
import { recordUnattendedChanges } from "./unattended-changes.js";
import { checkWait, waitForAgent, waitForModel } from "./waits.js";
import { acquireWorkspace } from "./workspace.js";

/** Errors that say nothing about the execution, so that another attempt may well succeed. */
const RETRYABLE_CODES: ErrorCode[] = ["internal", "store_busy", "registry_closed", "lease_lost"];

const STORE_RETRY_MS = 500;

export interface TurnRequest {
  executionId: string;
  /** The engine that the caller can run, if any. Without one, the turn can only end the execution. */
  engine?: { harness: string; isGone?: boolean; adapter(): Promise<HarnessAdapter> };
  /** Aborts when the worker must hand the turn over. Commands are left running, and the next attempt re-attaches. */
  signal: AbortSignal;
}

/**
 * Takes an execution as far as it can go without a long wait. `isWaiting` says that it stopped at one, for something
 * other than a person. Rejects only where another attempt should follow.
 */
export async function runTurn(
  services: WorkerServices,
  request: TurnRequest,
): Promise<TurnSummary & { isWaiting: boolean }> {
  await withLease(services, request, async (leased, adapter) => {
    const settings = await loadSettings(leased);
    const workspaceDir = await acquireWorkspace(leased, settings.environment);
    if (workspaceDir === undefined) return suspend(leased);

    await recordUnattendedChanges(leased);
    const turn = await loadTurnContext(leased, settings, workspaceDir);
    let retry: DelayedRetry | undefined;
    try {
      const isReady = (await performApprovedCalls(turn)) && (await runSetup(turn));
      const outcome = isReady ? await runEngine(turn, adapter) : undefined;
      if (outcome?.kind === "ended") return;
      retry = outcome?.retry;
    } catch (error) {
      turn.stop(error);
      await turn.pipeline.idle();
      throw error;
    } finally {
      // Before the seal, since an MCP server may write files as it closes.
      await turn.closeTools();
    }
    await sealAndSuspend(turn, async (locked) => (retry ? waitForModel(locked, turn, retry) : waitForAgent(locked)));
  });

  const { id, phase, turnSeq, turnOpen, wait } = await loadExecution(services.store, request.executionId);
  const pending = await listPendingApprovals(services.store, id);
  const isWaiting = wait !== null && !turnOpen;
  return { execution_id: id, phase, turn_seq: turnSeq, pending_approvals: pending.length, isWaiting };
}

/** Runs `steps` under a new lease. It skips them if no turn is due, or if all that is left is to end the execution. */
async function withLease(
  services: WorkerServices,
  { executionId, engine, signal: handOver }: TurnRequest,
  steps: (turn: LeasedTurn, adapter: HarnessAdapter) => Promise<void>,
): Promise<void> {
  const execution = await loadExecution(services.store, executionId);
  const { sessionId, agentId } = execution;
  const { harness } = await loadSession(services.store, sessionId);
  if (engine && engine.harness !== harness) {
    const message = `Execution ${executionId} runs on ${harness}; call the activity of that harness.`;
    throw new HoldfastError("unknown_harness", message);
  }
  const mustEnd = forcedEnding(execution, services.store.now()) ?? exhaustedEnding(execution);
  if (execution.wait && !mustEnd && (await checkWait(services, execution))) return;
  await checkForRestore(services);
  await checkClaims(services, { sessionId, executionId });
  await advanceHomeMarker(services);
  const begun = await beginTurn(services, { sessionId, executionId }, engine);
  if (!begun) return;

  const { turn, ending } = begun;
  const { turnSeq } = turn.execution;
  await observed({ kind: "turn", harness, sessionId, executionId, agentId, turnSeq }, async () => {
    const onHandOver = (): void => turn.stop(handOver.reason);
    handOver.addEventListener("abort", onHandOver);
    watchTurn(turn);
    try {
      handOver.throwIfAborted();
      if (ending || !engine) return void (await endExecution(turn, ending ?? { phase: "CANCELLED" }));
      turn.log.info({}, "turn.started");
      const adapter = await engine.adapter();
      await untilCancelled(turn.signal, LIMITS.workspace.stopTurnMs, () => steps(turn, adapter));
      turn.log.info({}, "turn.ended");
    } catch (error) {
      turn.stop(error);
      await handleStop(turn, handOver);
    } finally {
      handOver.removeEventListener("abort", onHandOver);
      turn.stop(new HoldfastError("lease_lost", "The turn is over."));
    }
  });
  await advanceHomeMarker(services);
}

/** Ends the execution if the reason for the stop is final. Otherwise records the reason and rethrows it. */
async function handleStop(turn: LeasedTurn, handOver: AbortSignal): Promise<void> {
  const { store, signal, write, log } = turn;
  const reason: unknown = signal.reason;
  const error = toFailure(reason);
  const handedOver = handOver.aborted && reason === handOver.reason;
  const isRetryable = handedOver || reason instanceof RetryableEngineError || RETRYABLE_CODES.includes(error.code);
  try {
    if (reason instanceof MustEnd) return void (await endExecution(turn, reason.ending));
    if (!isRetryable) return void (await endExecution(turn, { phase: "FAILED", error }));
    // However often a shared store goes away, that says nothing about the execution.
    const isBlameless = handedOver || (store.shared && error.code === "store_busy");
    await retryWhileStoreIsBusy(handOver, () =>
      write((locked) => {
        if (isBlameless) locked.update({ stalledTurns: Math.max(0, locked.execution.stalledTurns - 1) });
        if (handedOver) return;
        locked.update({ error });
        locked.emit({ type: "notice", text: `The turn was cut short, and will be tried again: ${error.message}` });
      }),
    );
  } catch (writeError) {
    if (toFailure(writeError).code !== "lease_lost") throw writeError;
    return log.warn({}, "turn.fenced");
  }
  if (handedOver) log.info({}, "turn.handed_over");
  else log.error({ err: reason }, "turn.cut_short");
  throw reason;
}

/** It needs no backoff: each try waits for the store by itself. */
async function retryWhileStoreIsBusy(handOver: AbortSignal, write: () => Promise<void>): Promise<void> {
  for (; ; await sleep(STORE_RETRY_MS)) {
    try {
      return await write();
    } catch (error) {
      if (handOver.aborted || toFailure(error).code !== "store_busy") throw error;
    }
  }
}
