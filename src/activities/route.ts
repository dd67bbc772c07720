// Chooses the task queue for a session's next activity, where hosts share a store.
import { randomInt } from "node:crypto";
import type { ExecutionRecord } from "../domain/execution.js";
import { type Fleet, findRequiredHost, getHostState, listAvailableHosts, type SessionWork } from "../domain/fleet.js";
import { hostTaskQueue, type Route } from "../domain/temporal-names.js";
import { findLastEvent } from "../store/events.js";
import { toExecutionRef, writeExecution } from "../store/locked-execution.js";
import type { Store } from "../store/store.js";
import { countOpenTurnsByHost } from "../store/workers.js";
import type { Services } from "../turn/attempt.js";

const ASKINGS_PER_HOST_TIMEOUT = 6;
/** Nothing but that host's return can help, and it finds the task waiting. */
const LONG_WAIT_MS = 10 * 60_000;
/** No worker polls this one. Its tasks time out, and the workflow asks again. */
const NO_HOST = "none";

export async function routeOf(
  { store, config }: Services,
  work: SessionWork & { execution: ExecutionRecord },
  fleet: Fleet,
): Promise<Route | undefined> {
  const { session, execution, onlyToEnd } = work;
  const to = (hostId: string, waitMs = Math.ceil(config.hostTimeoutMs / ASKINGS_PER_HOST_TIMEOUT)): Route => ({
    task_queue: hostTaskQueue(config.taskQueue, hostId),
    wait_ms: waitMs,
  });

  const keeper = findRequiredHost(work, fleet);
  if (keeper && !onlyToEnd && session.workspace.kind === "directory" && getHostState(keeper, fleet) === "gone") {
    const name = fleet.workers.findLast(({ hostId }) => hostId === keeper)?.hostname ?? keeper;
    await noteOnce(
      store,
      execution,
      `Waiting for the host ${name}: this session works in ${session.workspace.path}, which cannot move. Start a worker there, or cancel.`,
    );
    return to(keeper, LONG_WAIT_MS);
  }
  if (keeper) return to(keeper);
  if (onlyToEnd) return undefined;

  const takers = listAvailableHosts(session.harness, fleet);
  if (takers.length === 0) {
    await noteOnce(
      store,
      execution,
      `Waiting for a worker that has the harness ${session.harness} and is not draining.`,
    );
    return to(NO_HOST);
  }
  const openTurns = await countOpenTurnsByHost(store);
  const loads = takers.map((hostId) => openTurns.get(hostId) ?? 0);
  const idlest = takers.filter((_, index) => loads[index] === Math.min(...loads));
  return to(idlest[randomInt(idlest.length)] ?? NO_HOST);
}

async function noteOnce(store: Store, execution: ExecutionRecord, text: string): Promise<void> {
  const last = await findLastEvent(store, execution);
  if (last?.type === "notice" && last.text === text) return;
  await writeExecution(store, toExecutionRef(execution), (locked) => {
    if (locked.execution.endedAt === null) locked.emit({ type: "notice", text });
  });
}
