// Waiting between turns, which takes no worker slot: a turn records what it waits for, and is suspended.
import type { Failure } from "../domain/errors.js";
import { describeAgentWait, type ExecutionRecord, isSameRun, isToldTo, WAIT } from "../domain/execution.js";
import { getHostState } from "../domain/fleet.js";
import { LIMITS } from "../domain/limits.js";
import { addMs, msBetween } from "../domain/time.js";
import type { DelayedRetry } from "../harness/port.js";
import { findUnseenMessage } from "../store/background.js";
import { listOpenCalls } from "../store/calls.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../store/locked-execution.js";
import { loadSession } from "../store/sessions.js";
import { loadFleet } from "../store/workers.js";
import { joinQueue, leaveQueue, lockQueue } from "../store/workspace-queue.js";
import { type Blocker, describeBlocker, findBlocker, releaseWorkspace } from "../store/workspaces.js";
import { readWaitTimes } from "../tools/wait.js";
import { checkBackground } from "./background.js";
import { type LeasedTurn, MustEnd, type WorkerServices } from "./context.js";

const FIRST_LOOK_MS = 500;
const DISCARD_LOOK_MS = 1000;

/**
 * How long the execution may sleep unless it is woken. Undefined if it has nothing to wait for, and 0 if the wait has
 * just run out, which the store then holds as the cause for ending.
 */
export async function checkWait(services: WorkerServices, execution: ExecutionRecord): Promise<number | undefined> {
  const { store, config } = services;
  const { turnOpen, wait, queuedDir } = execution;
  if (turnOpen) return undefined;
  if (queuedDir === null) {
    const leftMs = wait?.until ? msBetween(store.now(), wait.until) : 0;
    if (leftMs <= 0) return undefined;
    return wait?.reason === "agent" && execution.background.length > 0
      ? checkCommands(services, execution, leftMs)
      : leftMs;
  }
  if (!(await findBlocker(store, execution, queuedDir, store.now()))) return undefined;

  const look = async (locked: LockedExecution): Promise<number | undefined> => {
    const { turnOpen, queuedDir, queuedAt } = locked.execution;
    if (turnOpen || queuedDir === null || queuedAt === null) return 0;
    await lockQueue(locked);
    const blocker = await findBlocker(locked, locked.execution, queuedDir, locked.now);
    if (!blocker) return undefined;
    const until = await waitForDirectory(locked, { dir: queuedDir, blocker, timeoutMs: config.workspaceLockTimeoutMs });
    // A discard can end by falling silent, which wakes nobody. Only the first in the queue waits for it.
    if (blocker.state === "discarding") return DISCARD_LOOK_MS;
    // Nobody is woken when the lock is taken, and the time limit counts from then. The gaps double.
    return until ? Math.max(0, msBetween(locked.now, until)) : Math.max(FIRST_LOOK_MS, msBetween(queuedAt, locked.now));
  };
  return writeExecution(store, toExecutionRef(execution), look, { synced: false });
}

/** A worker of the commands' host wakes the execution. This covers a user's own worker, and a host that has gone. */
async function checkCommands(services: WorkerServices, execution: ExecutionRecord, leftMs: number) {
  const { store, config } = services;
  const { hostId } = await loadSession(store, execution.sessionId);
  if (!store.shared || hostId === services.hostId) {
    if (await checkBackground(services, execution)) return undefined;
  } else {
    const fleet = await loadFleet(store, config, store.now());
    const known = fleet.workers.find((worker) => worker.hostId === hostId);
    if (known && getHostState(known.hostId, fleet) === "gone") return undefined;
  }
  return store.shared ? Math.min(leftMs, config.hostTimeoutMs) : leftMs;
}

/** Records the wait of the execution's `wait` calls, if it has any. What came since they last looked ends it at once. */
export async function waitForAgent(locked: LockedExecution): Promise<void> {
  const { execution, now } = locked;
  const open = await listOpenCalls(locked, execution.id);
  const calls = open.filter(({ state, tool }) => state === "running" && tool === WAIT);
  const [earliest] = calls.map(({ prepared }) => readWaitTimes(prepared).until).sort();
  // A person comes first. The turn after their answer looks at the wait again.
  if (earliest === undefined || open.some(({ state }) => state === "held" || state === "unknown")) return;
  const ended = execution.background.filter(({ end }) => end);
  const isOver =
    calls.some(({ parentCallId }) => ended.some(isToldTo(parentCallId))) ||
    calls.some(({ id, runNumber }) => execution.interrupted.some(isSameRun({ callId: id, runNumber }))) ||
    (await findUnseenMessage(locked, execution)) !== undefined;
  const until = isOver ? now : earliest;
  locked.update({ wait: { reason: "agent", until }, stalledTurns: 0, error: null });
  if (until > now && !execution.requested)
    locked.emit({ type: "notice", text: describeAgentWait(execution, msBetween(now, until)) });
}

/** Returns when the wait runs out. No time counts during a discard, or while those ahead only wait for a worker. */
export async function waitForDirectory(
  locked: LockedExecution,
  { dir, blocker, timeoutMs }: { dir: string; blocker: Blocker; timeoutMs: number },
): Promise<string | null> {
  const { wait } = locked.execution;
  let until = wait?.reason === "directory" && blocker.state !== "discarding" ? wait.until : null;
  if (until === null && blocker.state === "working") {
    until = addMs(locked.now, timeoutMs);
    locked.emit({ type: "notice", text: describeBlocker(blocker) });
  } else if (blocker.state === "discarding" && wait?.reason !== "directory")
    locked.emit({ type: "notice", text: describeBlocker(blocker) });
  if (locked.session.driver === "caller") locked.update({ movedAt: locked.now });
  joinQueue(locked, dir);
  locked.update({ wait: { reason: "directory", until } });
  if (until === null || until > locked.now) return until;

  const message = `${blocker.id} kept ${dir} busy for ${Math.round(timeoutMs / 1000)} s; wait for it or cancel it, then try again.`;
  const error: Failure = { code: "workspace_locked", message };
  locked.update({ wait: { reason: "directory", until, error } });
  await leaveQueue(locked);
  return until;
}

/** The turn counts as stalled, which bounds the attempts, and waits with no progress between them are added up. */
export function waitForModel(
  locked: LockedExecution,
  turn: LeasedTurn,
  { afterMs, attempts, error }: DelayedRetry,
): void {
  const { stalledTurns, usage } = locked.execution;
  const last = turn.execution.wait;
  const waitedMs = afterMs + (stalledTurns > 0 && last?.reason === "model" ? last.waitedMs : 0);
  if (waitedMs > LIMITS.models.askedWaitMs) throw new MustEnd({ phase: "FAILED", error });
  if (afterMs > LIMITS.models.totalWaitMs) {
    const text = "The run goes on by itself when the limit lifts. To ask again sooner, pause and resume it.";
    locked.emit({ type: "notice", text });
  }
  locked.update({
    wait: { reason: "model", until: addMs(locked.now, afterMs), waitedMs, attempts },
    error,
    // The next turn makes the same request, and counts it.
    usage: { ...usage, steps: Math.max(0, usage.steps - 1) },
  });
}

/** Leaves the directory to others meanwhile, unless a command may be running in it. */
export async function waitForHost({ store }: WorkerServices, execution: ExecutionRecord, text: string): Promise<void> {
  if (execution.wait?.reason === "host" && execution.wait.text === text) return;
  await writeExecution(store, toExecutionRef(execution), async (locked) => {
    if (locked.execution.endedAt !== null || locked.execution.phase === "PAUSED") return;
    if (!locked.execution.turnOpen) await releaseWorkspace(locked);
    locked.update({ wait: { reason: "host", until: null, text } });
    locked.emit({ type: "notice", text });
    await leaveQueue(locked);
  });
}
