// Wraps a turn's work in its lease, and decides what becomes of the execution when the work is stopped.
import { type ErrorCode, failureOf, HoldfastError } from "../domain/errors.js";
import type { Ending } from "../domain/records.js";
import type { TurnSummary } from "../domain/temporal-names.js";
import type { HarnessAdapter } from "../harness/port.js";
import { loadExecution, loadSession } from "../store/executions.js";
import { fencedWrites } from "../store/lease.js";
import { openOffers } from "../store/offers.js";
import { type Attempt, MustEnd, type Services } from "./attempt.js";
import { type Begun, begin } from "./begin.js";
import { end } from "./end.js";
import { createEventBuffer } from "./event-buffer.js";
import { PassingFailure } from "./run-engine.js";
import { watch } from "./watch.js";
import { work } from "./work.js";

/** Faults that say nothing about the execution, so that another attempt may well succeed. */
const PASSING_CODES: ErrorCode[] = ["internal", "store_busy", "registry_closed"];

export interface TurnRequest {
  executionId: string;
  /** The engine that the caller can run, if any. Without one, the turn can only end the execution. */
  engine?: { harness: string; adapter(): Promise<HarnessAdapter> };
  /** Aborts when the worker must let go. Commands are left running, and the next attempt re-attaches. */
  signal: AbortSignal;
}

/** Takes an execution as far as it can go. Rejects only where another attempt should follow. */
export async function runTurn(services: Services, request: TurnRequest): Promise<TurnSummary> {
  const { db } = services.store;
  const target = await loadExecution(db, request.executionId);
  const { harness } = await loadSession(db, target.sessionId);
  if (request.engine && request.engine.harness !== harness) {
    throw new HoldfastError(
      "unknown_harness",
      `Execution ${target.id} runs on ${harness}; call the activity of that harness.`,
    );
  }
  const begun = await begin(services.store, target, { onlyToEnd: !request.engine });
  if (begun) await attemptTurn(services, begun, request);

  const { id, phase, turnSeq } = await loadExecution(db, target.id);
  return { execution_id: id, phase, turn_seq: turnSeq, pending_approvals: (await openOffers(db, id)).length };
}

async function attemptTurn(
  services: Services,
  { ending, ...begun }: Begun,
  { engine, signal: letGo }: TurnRequest,
): Promise<void> {
  const { lease, execution } = begun;
  const controller = new AbortController();
  const stop = (reason: unknown): void => controller.abort(reason);
  const { write, emit } = createEventBuffer(fencedWrites(services.store, lease), stop);
  const log = services.log.child({
    session_id: lease.sessionId,
    execution_id: execution.id,
    turn_seq: execution.turnSeq,
    lease: lease.number,
  });
  const attempt: Attempt = { ...services, ...begun, write, stop, log, signal: controller.signal };
  const handOver = (): void => stop(letGo.reason);
  letGo.addEventListener("abort", handOver);
  const watching = watch(attempt);

  try {
    letGo.throwIfAborted();
    if (ending || !engine) await end(attempt, ending ?? { phase: "CANCELLED" });
    else {
      log.info({}, "turn.started");
      await work(attempt, await engine.adapter(), emit);
      log.info({}, "turn.ended");
    }
  } catch (error) {
    stop(error);
    await afterStop(attempt, { handedOver: letGo.aborted && controller.signal.reason === letGo.reason });
  } finally {
    letGo.removeEventListener("abort", handOver);
    stop(new HoldfastError("lease_lost", "The turn is over."));
    await watching;
  }
}

async function afterStop(attempt: Attempt, { handedOver }: { handedOver: boolean }): Promise<void> {
  const { signal, write, log } = attempt;
  const reason: unknown = signal.reason;
  const ending = handedOver ? undefined : endingFor(reason);
  try {
    if (ending) return void (await end(attempt, ending));
    await write((locked) => {
      if (handedOver) return locked.update({ stalledTurns: Math.max(0, locked.execution.stalledTurns - 1) });
      const error = failureOf(reason);
      locked.update({ error });
      locked.emit({ type: "notice", text: `The turn was cut short, and will be tried again: ${error.message}` });
    });
  } catch (error) {
    if (failureOf(error).code !== "lease_lost") throw error;
    return log.warn({}, "turn.fenced");
  }
  if (handedOver) log.info({}, "turn.handed_over");
  else log.error({ err: reason }, "turn.cut_short");
  throw reason;
}

function endingFor(reason: unknown): Ending | undefined {
  if (reason instanceof MustEnd) return reason.ending;
  const error = failureOf(reason);
  const passes = reason instanceof PassingFailure || error.code === "lease_lost" || PASSING_CODES.includes(error.code);
  return passes ? undefined : { phase: "FAILED", error };
}
