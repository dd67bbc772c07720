import { awaitsPerson, backoffMs, exhaustedEnding, forcedEnding } from "../domain/execution.js";
import type { NextStep, NextStepActivity, TurnStep } from "../domain/temporal-names.js";
import type { HarnessRegistry } from "../harness/registry.js";
import { findCurrentExecution } from "../store/executions.js";
import { loadSession } from "../store/sessions.js";
import { loadFleet } from "../store/workers.js";
import type { Services } from "../turn/attempt.js";
import { checkLease } from "../turn/rollback-watch.js";
import { routeOf } from "./route.js";

/** Decides nothing for good, so the workflow may ask as often as it is woken. */
export function createNextStep(services: Services, registry: HarnessRegistry): NextStepActivity {
  const chooseStep = createStepChooser(services, registry);
  return async (sessionId, seenLease) => {
    const lease = await checkLease(services, sessionId, seenLease ?? 0);
    return { ...(await chooseStep(sessionId)), lease };
  };
}

function createStepChooser(services: Services, registry: HarnessRegistry): (sessionId: string) => Promise<NextStep> {
  const { store, config } = services;
  return async (sessionId) => {
    const execution = await findCurrentExecution(store, sessionId);
    if (!execution) return { kind: "done" };
    const forced = forcedEnding(execution, store.now()) !== undefined;
    const waits = !forced && awaitsPerson(execution);
    // In a fleet, the host for the next turn can only be chosen when that turn is due.
    if (waits && store.shared) return { kind: "wait" };

    const session = await loadSession(store, sessionId);
    const fleet = store.shared ? await loadFleet(store, config, store.now()) : undefined;
    const known = [...registry.declarations, ...(fleet?.workers.flatMap(({ harnesses }) => harnesses) ?? [])];
    const harness = known.find(({ id }) => id === session.harness);
    const onlyToEnd = forced || !harness || exhaustedEnding(execution) !== undefined;
    const common = {
      execution_id: execution.id,
      heartbeat_timeout_ms: config.heartbeatTimeoutMs,
      ...(fleet && { route: await routeOf(services, { session, execution, onlyToEnd }, fleet) }),
    };
    if (onlyToEnd) return waits ? { kind: "wait" } : { kind: "end", forced, ...common };
    const turn: TurnStep = {
      kind: "turn",
      ...common,
      agent_id: execution.agentId,
      activity: harness.activity,
      engine_thread_id: harness.threadId === "engine" ? session.engineThreadId : null,
      turn_seq: execution.turnSeq,
      delay_ms: backoffMs(execution.stalledTurns),
    };
    return waits ? { kind: "wait", onceDecided: { ...turn, turn_seq: turn.turn_seq + 1 } } : turn;
  };
}
