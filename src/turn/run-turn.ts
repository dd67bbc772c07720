// Wraps a turn's work in its lease, and decides what becomes of the execution when the work is stopped.
import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorCode, HoldfastError, toFailure } from "../domain/errors.js";
import type { Ending } from "../domain/execution.js";
import type { TurnSummary } from "../domain/temporal-names.js";
import type { HarnessAdapter } from "../harness/port.js";
import { listPendingApprovals } from "../store/approvals.js";
import { loadExecution } from "../store/executions.js";
import { fencedWrites } from "../store/locked-execution.js";
import { loadSession } from "../store/sessions.js";
import { observed } from "../telemetry/observer.js";
import { type Attempt, MustEnd, type Services } from "./attempt.js";
import { type Begun, begin } from "./begin.js";
import { end } from "./end.js";
import { advanceWitness, checkClaims, checkForRollback } from "./rollback-watch.js";
import { PassingFailure } from "./run-engine.js";
import { watch } from "./watch.js";
import { work } from "./work.js";
import { createWriter } from "./writer.js";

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
export async function runTurn(services: Services, request: TurnRequest): Promise<TurnSummary> {
  const { store } = services;
  const target = await loadExecution(store, request.executionId);
  const { harness } = await loadSession(store, target.sessionId);
  if (request.engine && request.engine.harness !== harness) {
    throw new HoldfastError(
      "unknown_harness",
      `Execution ${target.id} runs on ${harness}; call the activity of that harness.`,
    );
  }
  await checkForRollback(services);
  await checkClaims(services, target);
  await advanceWitness(services);
  const begun = await begin(services, target, { onlyToEnd: !request.engine, harnessIsGone: !!request.engine?.isGone });
  if (begun) {
    const { id: executionId, sessionId, agentId, turnSeq } = begun.execution;
    const operation = { kind: "turn", harness, sessionId, executionId, agentId, turnSeq } as const;
    await observed(operation, () => attemptTurn(services, begun, request));
    await advanceWitness(services);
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
  services: Services,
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
  const attempt: Attempt = { ...services, ...begun, ...writer, stop, log, signal: controller.signal };
  const handOver = (): void => stop(letGo.reason);
  letGo.addEventListener("abort", handOver);
  watch(attempt);

  try {
    letGo.throwIfAborted();
    if (ending || !engine) await end(attempt, ending ?? { phase: "CANCELLED" });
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

async function afterStop(attempt: Attempt, letGo: AbortSignal): Promise<void> {
  const { store, signal, write, log } = attempt;
  const reason: unknown = signal.reason;
  const handedOver = letGo.aborted && reason === letGo.reason;
  const ending = handedOver ? undefined : endingFor(reason);
  try {
    if (ending) return void (await end(attempt, ending));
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
