import { rmdir } from "node:fs/promises";
import { describeIncomplete } from "../api/review.js";
import { commandsDirectory } from "../config/home.js";
import { toFailure } from "../domain/errors.js";
import type { Ending } from "../domain/execution.js";
import type { CallRecord } from "../domain/records.js";
import { withCancellation } from "../os/cancellation.js";
import { endConfigurationWatch } from "../shell/sandbox/configuration-watch.js";
import { hostTempDirectory } from "../shell/temp-directory.js";
import { loadSecrets } from "../store/agents.js";
import { findCall, listOpenCalls, recordMove } from "../store/calls.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { addNote } from "../store/notes.js";
import { recordEnding } from "../store/phases.js";
import { closeSpan, findOpenSpan } from "../store/review.js";
import { loadSession } from "../store/sessions.js";
import { findSavedWorkspace } from "../store/workspaces.js";
import { noteFact } from "../telemetry/observer.js";
import { resultIfExited } from "../tools/shell/output.js";
import { settleBackground } from "./background.js";
import type { LeasedTurn } from "./context.js";
import { auditConnections } from "./network.js";
import { recordUnattendedChanges } from "./unattended-changes.js";
import { openTurnLedger } from "./workspace.js";
import { publishCommits } from "./worktree.js";

const STOPPED_FOR_USER = "What the agent left running in the background, such as a server, was stopped.";
const STOPPED_FOR_MODEL =
  "The background processes that your commands had started, such as servers, were stopped when that task ended. Start them again if you need them.";

/**
 * The one way in which an execution that has started ends. Its processes go first, so whoever sees the final phase
 * can rely on that. `unless` is asked in the last transaction, and may keep the execution open.
 */
export async function endExecution(
  turn: LeasedTurn,
  wanted: Ending,
  unless?: (locked: LockedExecution) => Promise<boolean>,
): Promise<boolean> {
  const { store, shell, session, execution, write, log } = turn;
  // A turn that has lost its lease must not kill its successor's commands.
  await turn.flush();
  for (const call of await listOpenCalls(store, execution.id)) {
    if (call.state !== "running" || call.inEngine) continue;
    // A frozen worker may be about to start it.
    await shell.revoke(session.id, call.id, call.runNumber);
    await settleRunning(turn, call);
  }
  const { wasRunning, untold } = await settleBackground(turn);
  const hadBackground = wasRunning || (await shell.hasBackgroundProcesses(session.id, execution.id));
  await Promise.all([shell.stopExecution(session.id, execution.id), turn.keptServers.release(execution.id)]);
  await auditConnections(turn);
  // Only if it is empty: the next message may need what it holds.
  await rmdir(hostTempDirectory(turn.config.home, session.id)).catch(() => {});
  const remarks = await endConfigurationWatch(commandsDirectory(turn.config.home, session.id));
  if (remarks.length > 0) await write((locked) => locked.emit({ type: "notice", text: remarks.join(" ") }));
  // A cancel must not cost the record of what the turn did.
  await withCancellation(undefined, () => recordUnattendedChanges(turn)).catch((error: unknown) =>
    log.warn({ err: error }, "snapshot.failed"),
  );
  const { snapshot, failure, partialSnapshot = null } = await withCancellation(undefined, () => takeLastSnapshot(turn));
  await withCancellation(undefined, () => publishCommits(turn));
  const incomplete = failure && describeIncomplete(failure.message);
  // A failed snapshot is never a success.
  const ending: Ending =
    failure && wanted.phase === "COMPLETED"
      ? { phase: "FAILED", error: { code: failure.code, message: `The agent finished. ${incomplete}` } }
      : wanted;

  const ended = await write(async (locked) => {
    const goesOn = await unless?.(locked);
    // After the question, or this very note would keep the execution open.
    if (hadBackground) {
      locked.emit({ type: "notice", text: STOPPED_FOR_USER });
      await addNote(locked, { sessionId: session.id, executionId: null, text: STOPPED_FOR_MODEL });
    }
    if (untold.length > 0) await addNote(locked, { sessionId: session.id, executionId: null, text: untold.join("\n") });
    if (goesOn) return false;
    await closeSpan(locked, snapshot, failure && { failure: failure.message, partialSnapshot });
    if (incomplete && ending === wanted) locked.emit({ type: "notice", text: incomplete });
    await recordEnding(locked, ending);
    return true;
  });
  if (ended && "error" in ending) noteFact({ kind: "failure", code: ending.error.code });
  if (ended) log.info({ phase: ending.phase, ...("error" in ending && { error: ending.error }) }, "execution.ended");
  return ended;
}

/**
 * A command that ran to its end while no worker was watching keeps its result. Any other is recorded as cancelled
 * before it is killed, or an attempt that overtakes this one would take the kill for the command's own exit.
 */
async function settleRunning({ store, config, execution, write, log }: LeasedTurn, call: CallRecord): Promise<void> {
  const { sessionId } = call;
  const masked = await loadSecrets(store, execution);
  const finished = await resultIfExited({ home: config.home, blobs: store.blobs, sessionId, masked, log }, call);
  await write(async (locked) => {
    // The pipeline, as it stops, may have recorded it too.
    if ((await findCall(locked, call.id))?.state !== "running") return;
    if (!finished) return void (await recordMove(locked, call, "cancel"));
    const { text, exitCode, outputBytes, failed } = finished;
    await recordMove(locked, call, failed ? "fail" : "complete", { outcome: { text, exitCode, outputBytes } });
  });
}

/** Where the snapshot fails, a partial one has only the files that were known before. */
async function takeLastSnapshot(turn: LeasedTurn) {
  const { store, session, execution, log } = turn;
  const span = await findOpenSpan(store, execution.id);
  if (!span) return { snapshot: null };
  const { workspaceDir, hostId } = await loadSession(store, session.id);
  if (workspaceDir === null || (store.shared && hostId !== turn.hostId))
    return { snapshot: (await findSavedWorkspace(store, session.id))?.detail.snapshot ?? null };
  const ledger = openTurnLedger(turn, workspaceDir);
  try {
    return { snapshot: await ledger.snapshot() };
  } catch (error) {
    const failure = toFailure(error);
    // The execution can end later, but the last of its work could never be saved again.
    if (failure.code === "store_busy") throw error;
    // The workspace may be the very reason for ending.
    log.warn({ err: error }, "snapshot.failed");
    const partialSnapshot = await ledger.partialSnapshot(span.snapshotBefore).catch(() => null);
    return { snapshot: null, failure, partialSnapshot };
  }
}
