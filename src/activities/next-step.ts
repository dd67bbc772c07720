import { randomInt } from "node:crypto";
import type { RunnerConfig } from "../config/runner-config.js";
import { awaitsPerson, backoffMs, type ExecutionRecord, exhaustedEnding, forcedEnding } from "../domain/execution.js";
import { type Fleet, findRequiredHost, getHostState, listAvailableHosts } from "../domain/fleet.js";
import type { SessionRecord } from "../domain/records.js";
import {
  endingTaskQueue,
  hostTaskQueue,
  type NextStep,
  type NextStepActivity,
  type Route,
  type TurnStep,
} from "../domain/temporal-names.js";
import type { HarnessRegistry } from "../harness/registry.js";
import { findCurrentExecution } from "../store/executions.js";
import { loadSession } from "../store/sessions.js";
import { countOpenTurnsByHost, loadFleet } from "../store/workers.js";
import type { WorkerServices } from "../turn/context.js";
import { checkLease } from "../turn/restore-checks.js";
import { checkWait, waitForHost } from "../turn/waits.js";

const ASKINGS_PER_HOST_TIMEOUT = 6;
/** Nothing but that host's return can help, and it finds the task waiting. */
const LONG_WAIT_MS = 10 * 60_000;
/** No worker polls this one. Its tasks time out, and the workflow asks again. */
const NO_HOST = "none";

/** Takes no worker slot and starts nothing, so the workflow may ask as often as it is woken. */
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
  const common = { execution_id: execution.id, heartbeat_timeout_ms: config.heartbeatTimeoutMs };
  if (forced || !harness || exhaustedEnding(execution)) {
    if (waits) return { kind: "wait" };
    // Where any host will do, this one is known to be up.
    const hostId = (fleet && findRequiredHost({ session, execution, onlyToEnd: true }, fleet)) ?? services.hostId;
    const route = { task_queue: endingTaskQueue(config.taskQueue, hostId), wait_ms: askAgainMs(config) };
    // A turn that is still waiting for a slot gives way to a wait that has run out, too.
    return { kind: "end", forced: forced || execution.wait?.reason === "directory", ...common, route };
  }

  const sleepMs = await checkWait(services, execution);
  if (sleepMs === 0) return chooseStep(services, registry, sessionId);
  if (sleepMs !== undefined) return { kind: "sleep", sleep_ms: sleepMs };
  const turn: TurnStep = {
    kind: "turn",
    ...common,
    ...(fleet && { route: await chooseRoute(services, { session, execution }, fleet) }),
    agent_id: execution.agentId,
    activity: harness.activity,
    engine_thread_id: harness.threadId === "engine" ? session.engineThreadId : null,
    turn_seq: execution.turnSeq,
    delay_ms: execution.wait?.reason === "model" ? 0 : backoffMs(execution.stalledTurns),
  };
  return waits ? { kind: "wait", onceDecided: { ...turn, turn_seq: turn.turn_seq + 1 } } : turn;
}

const askAgainMs = ({ hostTimeoutMs }: RunnerConfig): number => Math.ceil(hostTimeoutMs / ASKINGS_PER_HOST_TIMEOUT);

/** The task queue for a session's next turn, where hosts share a store. */
async function chooseRoute(
  services: WorkerServices,
  { session, execution }: { session: SessionRecord; execution: ExecutionRecord },
  fleet: Fleet,
): Promise<Route> {
  const { store, config } = services;
  const to = (hostId: string, waitMs = askAgainMs(config)): Route => ({
    task_queue: hostTaskQueue(config.taskQueue, hostId),
    wait_ms: waitMs,
  });

  const required = findRequiredHost({ session, execution, onlyToEnd: false }, fleet);
  if (required && session.workspace.kind === "directory" && getHostState(required, fleet) === "gone") {
    const name = fleet.workers.findLast(({ hostId }) => hostId === required)?.hostname ?? required;
    const text = `Waiting for the host ${name}: this session works in ${session.workspace.path}, which cannot move. Start a worker there, or cancel.`;
    await waitForHost(services, execution, text);
    return to(required, LONG_WAIT_MS);
  }
  if (required) return to(required);

  const hosts = listAvailableHosts(session.harness, fleet);
  if (hosts.length === 0) {
    const text = `Waiting for a worker that has the harness ${session.harness} and is not draining or out of disk space.`;
    await waitForHost(services, execution, text);
    return to(NO_HOST);
  }
  const openTurns = await countOpenTurnsByHost(store);
  const loads = hosts.map((hostId) => openTurns.get(hostId) ?? 0);
  const idlest = hosts.filter((_, index) => loads[index] === Math.min(...loads));
  return to(idlest[randomInt(idlest.length)] ?? NO_HOST);
}
