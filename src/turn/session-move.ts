// A session's move between hosts: taking it over, restoring its files here, and clearing what it left there.

import { randomUUID } from "node:crypto";
import { renameSync } from "node:fs";
import { mkdir, realpath, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { engineDirectory, filesDirectory, sessionDirectory } from "../config/home.js";
import { askedAfresh, ONE_PERSON } from "../domain/approval.js";
import { HoldfastError, systemErrorCode } from "../domain/errors.js";
import { canMove, findRequiredHost, getHostState, type SavedState } from "../domain/fleet.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars, formatBytes } from "../domain/text.js";
import { listCallsEndedAfter, listOpenCalls, recordMove } from "../store/calls.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { addNote } from "../store/notes.js";
import { findSessionHost } from "../store/sessions.js";
import { insertLeftover, listLeftovers, loadFleet, removeLeftover } from "../store/workers.js";
import { findSavedWorkspace, isWorkedInPlace, loadWrittenPaths, releaseWorkspace } from "../store/workspaces.js";
import { openObjectStore } from "../workspace/object-store.js";
import { restoreState } from "../workspace/sharing.js";
import type { LeasedTurn, WorkerServices } from "./context.js";

/** Refuses work that is another host's, and moves the session here if that host has given it up or is gone. */
export async function takeSession(
  locked: LockedExecution,
  { config, hostId, log }: WorkerServices,
  { onlyToEnd }: { onlyToEnd: boolean },
): Promise<void> {
  const { session, execution } = locked;
  const fleet = await loadFleet(locked, config, locked.now);
  const requiredHost = findRequiredHost({ session, execution, onlyToEnd }, fleet);
  const isUnwilling = !requiredHost && !onlyToEnd && getHostState(hostId, fleet) === "draining";
  if ((requiredHost && requiredHost !== hostId) || isUnwilling)
    throw new HoldfastError("conflict", `Session ${session.id} is for ${requiredHost ?? "another host"} to work on.`);
  const from = session.hostId;
  if (from === null || from === hostId) return;

  const calls = await listOpenCalls(locked, execution.id);
  await insertLeftover(locked, {
    id: locked.newId("msg"),
    hostId: from,
    sessionId: session.id,
    detail: {
      executionId: execution.id,
      runs: calls.filter(({ state }) => state === "running").map(({ id, runNumber }) => ({ callId: id, runNumber })),
      workspaceDir: canMove(session) ? session.workspaceDir : null,
    },
  });
  if (!canMove(session)) return;

  if (session.workspaceDir !== null) await announceMove(locked, session.workspaceDir);
  await releaseWorkspace(locked);
  // Without a directory on record, the turn makes one from what was saved.
  locked.updateSession({ hostId, workspaceDir: null });
  log.info({ session_id: session.id, from }, "session.taken_over");
}

async function announceMove(locked: LockedExecution, oldDir: string): Promise<void> {
  const { session, execution } = locked;
  const saved = await findSavedWorkspace(locked, session.id);
  const since = await listCallsEndedAfter(locked, execution.id, saved?.savedAt ?? "");
  const unsaved = [
    ...since.filter(({ inEngine }) => !inEngine).map(({ message }) => message),
    ...execution.background.map(({ title }) => `In the background: ${title}`),
  ].map((message) => firstChars(message, LIMITS.fleet.unsavedCallChars));
  let text = [
    `This session has moved to another host, and its workspace was restored from ${saved ? `the snapshot of ${saved.savedAt}` : "its source"}.`,
    "Ignored files, such as installed dependencies and build output, are gone.",
    `So are background processes, files over ${formatBytes(LIMITS.workspace.storedFileBytes)}, git's staging area and anything outside the workspace.`,
  ].join(" ");
  if (unsaved.length > 0)
    text += ` These calls ended after that snapshot, so what they changed in the workspace is gone too: ${JSON.stringify(unsaved.slice(-LIMITS.fleet.unsavedCalls))}.`;
  locked.emit({ type: "notice", text });
  const forModel = `${text} The workspace may no longer be at ${oldDir}, so use relative paths.`;
  await addNote(locked, { sessionId: session.id, executionId: null, text: forModel });

  // The rest of a batch was approved to follow calls whose changes may now be missing.
  if (execution.sealSpentBy === null) return;
  const explanation =
    "The session moved to another host after the calls before this one began, so its approval is void.";
  for (const call of await listOpenCalls(locked, execution.id)) {
    if (call.state !== "approved") continue;
    const terms = call.hold?.terms ?? askedAfresh(ONE_PERSON);
    await recordMove(locked, call, "void", { hold: { explanation, terms, changedPaths: [] }, approvers: [] });
  }
}

/** Makes `dir` and the session's files from what another host saved, in place of any older copies. */
export async function restoreMovedSession(turn: LeasedTurn, dir: string, state: SavedState): Promise<void> {
  const { store } = turn;
  const { home } = turn.config;
  const sessionId = turn.session.id;
  await clearLeftovers(turn, sessionId);
  await removeAll(await turn.write(() => setAside([dir, ...listSharedDirectories(home, sessionId)])));
  // The object store is named for the real path.
  await mkdir(dirname(dir), { recursive: true, mode: 0o700 });
  const objects = openObjectStore(home, join(await realpath(dirname(dir)), basename(dir)));
  const written = await loadWrittenPaths(store, sessionId);
  await restoreState({ blobs: store.blobs, objects, sessionId }, { home, dir, state, written });
}

/**
 * Stops the commands, and deletes the stale copies, of sessions that moved away or were deleted on another host.
 * Claims stay, and go on barring their runs.
 */
export async function clearLeftovers(services: WorkerServices, onlySessionId?: string): Promise<void> {
  const { store, shell, hostId, log } = services;
  const { home } = services.config;
  for (const { id, sessionId, detail } of await listLeftovers(store, { hostId, sessionId: onlySessionId })) {
    const { executionId, runs, workspaceDir } = detail;
    for (const { callId, runNumber } of runs) await shell.revoke(sessionId, callId, runNumber);
    if (executionId) await shell.stopExecution(sessionId, executionId);

    const isStale = workspaceDir && !(await isWorkedInPlace(store, workspaceDir));
    const stale = await store.write(
      async (tx) => {
        await removeLeftover(tx, id);
        const session = await findSessionHost(tx, sessionId);
        // A session that has come back makes its own copy afresh.
        if (session?.hostId === hostId) return [];
        return setAside([
          ...(isStale ? [workspaceDir, openObjectStore(home, workspaceDir).dir] : []),
          ...(session ? listSharedDirectories(home, sessionId) : [sessionDirectory(home, sessionId)]),
        ]);
      },
      { scope: sessionId },
    );
    await removeAll(stale);
    log.info({ session_id: sessionId }, "leftovers.cleared");
  }
}

function listSharedDirectories(home: string, sessionId: string): string[] {
  return [filesDirectory(home, sessionId), engineDirectory(home, sessionId)];
}

/** Renames directories for deleting later. That is quick enough to do under the lock that keeps their session away. */
function setAside(dirs: readonly string[]): string[] {
  return dirs.flatMap((dir) => {
    const aside = `${dir}.stale-${randomUUID()}`;
    try {
      renameSync(dir, aside);
      return aside;
    } catch (error) {
      if (systemErrorCode(error) !== "ENOENT") throw error;
      return [];
    }
  });
}

async function removeAll(dirs: readonly string[]): Promise<void> {
  for (const dir of dirs) await rm(dir, { recursive: true, force: true, maxRetries: 3 });
}
