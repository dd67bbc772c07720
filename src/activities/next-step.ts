import { awaitsPerson, backoffMs, exhaustedEnding, forcedEnding } from "../domain/next-step.js";
import type { NextStep } from "../domain/temporal-names.js";
import type { HarnessRegistry } from "../harness/registry.js";
import { currentExecution, loadSession } from "../store/executions.js";
import type { Services } from "../turn/attempt.js";

/** Reads only, so the workflow may ask as often as it is woken. */
export function createNextStep(
  { store, config }: Services,
  registry: HarnessRegistry,
): (sessionId: string) => Promise<NextStep> {
  return async (sessionId) => {
    const execution = await currentExecution(store.db, sessionId);
    if (!execution) return { kind: "done" };
    const common = { execution_id: execution.id, heartbeat_timeout_ms: config.heartbeatTimeoutMs };
    if (forcedEnding(execution, store.now())) return { kind: "end", forced: true, ...common };
    if (awaitsPerson(execution)) return { kind: "wait" };

    const session = await loadSession(store.db, sessionId);
    const harness = registry.declarations.find(({ id }) => id === session.harness);
    if (!harness || exhaustedEnding(execution)) return { kind: "end", forced: false, ...common };
    return {
      kind: "turn",
      ...common,
      agent_id: execution.agentId,
      activity: harness.activity,
      engine_thread_id: harness.threadId === "engine" ? session.engineThreadId : null,
      turn_seq: execution.turnSeq,
      delay_ms: backoffMs(execution.stalledTurns),
    };
  };
}
