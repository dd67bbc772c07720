import { randomInt } from "node:crypto";
import { awaitsPerson, backoffMs, type ExecutionRecord, exhaustedEnding, forcedEnding } from "../domain/execution.js";
import { type Fleet, findRequiredHost, getHostState, listAvailableHosts, type SessionWork } from "../domain/fleet.js";
import {
  hostTaskQueue,
  type NextStep,
  type NextStepActivity,
  type Route,
  type TurnStep,
} from "../domain/temporal-names.js";
import type { HarnessRegistry } from "../harness/registry.js";
import { findCurrentExecution, findLastEvent } from "../store/executions.js";
import { toExecutionRef, writeExecution } from "../store/locked-execution.js";
import { loadSession } from "../store/sessions.js";
import { countOpenTurnsByHost, loadFleet } from "../store/workers.js";
import type { WorkerServices } from "../turn/context.js";
import { checkLease } from "../turn/restore-checks.js";

const ASKINGS_PER_HOST_TIMEOUT = 6;
/** Nothing but that host's return can help, and it finds the task waiting. */
const LONG_WAIT_MS = 10 * 60_000;
/** No worker polls this one. Its tasks time out, and the workflow asks again. */
const NO_HOST = "none";

/** Decides nothing for good, so the workflow may ask as often as it is woken. */
export function createNextStep(services: WorkerServices, registry: HarnessRegistry): NextStepActivity {
  return async (sessionId, seenLease) => {
    const lease = await checkLease(services, sessionId, seenLease ?? 0);
    return { ...(await chooseStep(services, registry, sessionId)), lease };
  };
}

async function chooseStep(services: WorkerServices, registry: HarnessRegistry, sessionId: string): Promise<NextStep> {
  const { store, config } = services;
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
    ...(fleet && { route: await chooseRoute(services, { session, execution, onlyToEnd }, fleet) }),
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
}

/** The task queue for a session's next activity, where hosts share a store. */
async function chooseRoute(
  { store, config }: WorkerServices,
  work: SessionWork & { execution: ExecutionRecord },
  fleet: Fleet,
): Promise<Route | undefined> {
  const { session, execution, onlyToEnd } = work;
  const to = (hostId: string, waitMs = Math.ceil(config.hostTimeoutMs / ASKINGS_PER_HOST_TIMEOUT)): Route => ({
    task_queue: hostTaskQueue(config.taskQueue, hostId),
    wait_ms: waitMs,
  });
  async function noteOnce(text: string): Promise<void> {
    const last = await findLastEvent(store, execution);
    if (last?.type === "notice" && last.text === text) return;
    await writeExecution(store, toExecutionRef(execution), (locked) => {
      if (locked.execution.endedAt === null) locked.emit({ type: "notice", text });
    });
  }

  const required = findRequiredHost(work, fleet);
  if (required && !onlyToEnd && session.workspace.kind === "directory" && getHostState(required, fleet) === "gone") {
    const name = fleet.workers.findLast(({ hostId }) => hostId === required)?.hostname ?? required;
    const text = `Waiting for the host ${name}: this session works in ${session.workspace.path}, which cannot move. Start a worker there, or cancel.`;
    await noteOnce(text);
    return to(required, LONG_WAIT_MS);
  }
  if (required) return to(required);
  if (onlyToEnd) return undefined;

  const hosts = listAvailableHosts(session.harness, fleet);
  if (hosts.length === 0) {
    await noteOnce(`Waiting for a worker that has the harness ${session.harness} and is not draining.`);
    return to(NO_HOST);
  }
  const openTurns = await countOpenTurnsByHost(store);
  const loads = hosts.map((hostId) => openTurns.get(hostId) ?? 0);
  const idlest = hosts.filter((_, index) => loads[index] === Math.min(...loads));
  return to(idlest[randomInt(idlest.length)] ?? NO_HOST);
}
