import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ApplicationFailure, Context, type Info } from "@temporalio/activity";
import { z } from "zod";
import { type ErrorCode, toFailure } from "../domain/errors.js";
import {
  HANDED_OVER,
  SESSION_WORKFLOW_TYPE,
  STILL_WAITING,
  type TurnInput,
  type TurnSummary,
  toThreadId,
} from "../domain/temporal-names.js";
import type { HarnessRegistry } from "../harness/registry.js";
import { loadHarnessId } from "../store/executions.js";
import type { WorkerServices } from "../turn/context.js";
import { runTurn, type TurnRequest } from "../turn/run-turn.js";

export interface ExecuteActivity {
  (input: TurnInput): Promise<TurnSummary>;
  (executionId: string, threadId: string): Promise<TurnSummary>;
}

const MAX_HEARTBEAT_GAP_MS = 1000;
const ASK_AGAIN_MS = 500;
const USAGE = "Pass {execution_id, thread_id, turn_seq} or (executionId, threadId).";
const CALLERS_MISTAKES: ErrorCode[] = ["not_found", "unknown_harness"];

// The thread and the turn's number are the store's to say. They are in the input for whoever reads the history.
const executionIdSchema = z.union([
  z.string().min(1),
  z.object({ execution_id: z.string().min(1) }).transform((input) => input.execution_id),
]);

/** A session's thread id is derived, not stored, so every worker arrives at the same one. */
export function createEnsureThreadActivities() {
  return {
    EnsureThread: async (sessionId: string | undefined, agentId: string): Promise<string> =>
      sessionId ? toThreadId(sessionId) : `ephemeral-${agentId}-${randomBytes(4).toString("hex")}`,
  };
}

/** One `Execute*` activity for each harness of the registry. */
export function createExecuteActivities(services: WorkerServices, registry: HarnessRegistry) {
  const activities: Record<string, ExecuteActivity> = {};
  for (const { id, activity } of registry.declarations) {
    const engine = { harness: id, adapter: () => registry.adapter(id) };
    activities[activity] = (input: unknown) => runAsActivity(services, input, engine);
  }
  return activities;
}

/** Ends an execution that no turn is there to end. It does nothing unless the store holds a cause. */
export function createEndExecution(services: WorkerServices, registry: HarnessRegistry) {
  return async (executionId: string): Promise<TurnSummary> => {
    const harness = await loadHarnessId(services.store, executionId);
    // The registry's refusal to give an adapter is the cause with which such an execution fails.
    const isGone = !registry.declarations.some(({ id }) => id === harness);
    const engine = isGone ? { harness, isGone, adapter: () => registry.adapter(harness) } : undefined;
    return runAsActivity(services, executionId, engine);
  };
}

async function runAsActivity(
  services: WorkerServices,
  input: unknown,
  engine?: TurnRequest["engine"],
): Promise<TurnSummary> {
  const executionId = executionIdSchema.safeParse(input).data;
  if (executionId === undefined) throw ApplicationFailure.nonRetryable(USAGE, "invalid_request");
  const context = Context.current();
  const signal = context.cancellationSignal;
  const gapMs = Math.min(MAX_HEARTBEAT_GAP_MS, (context.info.heartbeatTimeoutMs || Infinity) / 5);
  const heartbeats = setInterval(() => context.heartbeat(), gapMs);
  try {
    for (; ; await sleep(ASK_AGAIN_MS, undefined, { signal })) {
      const { isWaiting, ...summary } = await runTurn(services, { executionId, engine, signal });
      if (!isWaiting || context.info.workflowType === SESSION_WORKFLOW_TYPE) return summary;
      if (isRetriedWithoutLimit(context.info)) break;
    }
  } catch (error) {
    if (signal.aborted && context.cancellationDetails?.cancelRequested) throw signal.reason;
    // The history gets the code alone: a message could quote a prompt or a command's output.
    const type = signal.aborted ? HANDED_OVER : toFailure(error).code;
    if (type !== HANDED_OVER && CALLERS_MISTAKES.includes(type))
      throw ApplicationFailure.nonRetryable(toFailure(error).message, type);
    if (type !== HANDED_OVER) services.log.error({ execution_id: executionId, err: error }, "turn.failed");
    throw ApplicationFailure.retryable(`The turn of ${executionId} stopped early (${type}); run it again.`, type);
  } finally {
    clearInterval(heartbeats);
  }
  // A user's own workflow would call again at once. Temporal's retry waits with no slot, and adds nothing to the history.
  const message = `${executionId} is waiting; its \`waiting_for\` says for what.`;
  throw ApplicationFailure.create({ message, type: STILL_WAITING, nextRetryDelay: ASK_AGAIN_MS, category: "BENIGN" });
}

/** Where attempts are counted, a wait must not use them up. */
const isRetriedWithoutLimit = ({ retryPolicy }: Info): boolean =>
  retryPolicy !== undefined && !retryPolicy.maximumAttempts;
