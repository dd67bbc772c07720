// The fence between hosts, and what changes in the store when a session passes from one to another.

import { randomUUID } from "node:crypto";
import { renameSync } from "node:fs";
import { rm } from "node:fs/promises";
import { engineDirectory, filesDirectory, sessionDirectory } from "../config/home.js";
import { askedAfresh, ONE_PERSON } from "../domain/approval.js";
import { HoldfastError, systemErrorCode } from "../domain/errors.js";
import { canMove, findRequiredHost, getHostState, type LeftoverRecord } from "../domain/fleet.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars, formatBytes } from "../domain/text.js";
import { listCallsEndedAfter, listOpenCalls, recordMove } from "../store/calls.js";
import type { LockedExecution } from "../store/locked-execution.js";
import { addNote } from "../store/notes.js";
import { findSessionHost } from "../store/sessions.js";
import { insertLeftover, listLeftovers, loadFleet, removeLeftover } from "../store/workers.js";
import { findSavedWorkspace, isWorkedInPlace, releaseWorkspace } from "../store/workspaces.js";
import { openObjectStore } from "../workspace/object-store.js";
import type { WorkerServices } from "./context.js";

/** Refuses work that is another host's, and moves the session here if that host has given it up or is gone. */
export async function takeSession(
  locked: LockedExecution,
  { config, hostId, log }: WorkerServices,
  { onlyToEnd }: { onlyToEnd: boolean },
): Promise<void> {
  const { session, execution } = locked;
  const fleet = await loadFleet(locked, config, locked.now);
  const keeper = findRequiredHost({ session, execution, onlyToEnd }, fleet);
  const isUnwilling = !keeper && !onlyToEnd && getHostState(hostId, fleet) === "draining";
  if ((keeper && keeper !== hostId) || isUnwilling)
    throw new HoldfastError("conflict", `Session ${session.id} is for ${keeper ?? "another host"} to work on.`);
  const from = session.hostId;
  if (from === null || from === hostId) return;

  const calls = await listOpenCalls(locked, execution.id);
  const leftover: LeftoverRecord = {
    id: locked.newId("msg"),
    hostId: from,
    sessionId: session.id,
    detail: {
      executionId: execution.id,
      runs: calls.filter(({ state }) => state === "running").map(({ id, runNumber }) => ({ callId: id, runNumber })),
      workspaceDir: canMove(session) ? session.workspaceDir : null,
    },
  };
  await insertLeftover(locked, leftover);
  if (!canMove(session)) return;

  if (session.workspaceDir !== null) await tellOfMove(locked, session.workspaceDir);
  await releaseWorkspace(locked);
  // Without a directory on record, the turn makes one from what was saved.
  locked.updateSession({ hostId, workspaceDir: null });
  log.info({ session_id: session.id, from }, "session.taken_over");
}

async function tellOfMove(locked: LockedExecution, oldDir: string): Promise<void> {
  const { session, execution } = locked;
  const saved = await findSavedWorkspace(locked, session.id);
  const since = await listCallsEndedAfter(locked, execution.id, saved?.savedAt ?? "");
  const unsaved = since
    .filter(({ inEngine }) => !inEngine)
    .map(({ message }) => firstChars(message, LIMITS.fleet.unsavedCallChars));
  const text = [
    `This session has moved to another host, and its workspace was restored from ${saved ? `the snapshot of ${saved.savedAt}` : "its source"}.`,
    "Ignored files, such as installed dependencies and build output, are gone.",
    `So are background processes, files over ${formatBytes(LIMITS.workspace.storedFileBytes)}, git's staging area and anything outside the workspace.`,
    ...(unsaved.length === 0
      ? []
      : [
          `These calls ended after that snapshot, so what they changed in the workspace is gone too: ${JSON.stringify(unsaved.slice(-LIMITS.fleet.unsavedCalls))}.`,
        ]),
  ].join(" ");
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

// What a host does about sessions that went on, or were deleted, without it.

/** Stops the commands, and deletes the stale copies, of one session or of all. Claims stay, and go on barring their runs. */
export async function clearLeftovers(services: WorkerServices, sessionId?: string): Promise<void> {
  const { store, hostId } = services;
  for (const leftover of await listLeftovers(store, { hostId, sessionId })) await clear(services, leftover);
}

async function clear({ store, shell, config, hostId, log }: WorkerServices, { id, sessionId, detail }: LeftoverRecord) {
  const { home } = config;
  const { executionId, runs } = detail;
  for (const { callId, runNumber } of runs) await shell.revoke(sessionId, callId, runNumber);
  if (executionId) await shell.stopExecution(sessionId, executionId);

  const workspaceDir =
    detail.workspaceDir && !(await isWorkedInPlace(store, detail.workspaceDir)) && detail.workspaceDir;
  const stale = await store.write(
    async (tx) => {
      await removeLeftover(tx, id);
      const session = await findSessionHost(tx, sessionId);
      // A session that has come back makes its own copy afresh.
      if (session?.hostId === hostId) return [];
      return setAside([
        ...(workspaceDir ? [workspaceDir, openObjectStore(home, workspaceDir).dir] : []),
        ...(session
          ? [filesDirectory(home, sessionId), engineDirectory(home, sessionId)]
          : [sessionDirectory(home, sessionId)]),
      ]);
    },
    { scope: sessionId },
  );
  await removeAll(stale);
  log.info({ session_id: sessionId }, "leftovers.cleared");
}

/** Quick enough to do while the session is locked, so that it cannot come back in the middle. */
export function setAside(dirs: readonly string[]): string[] {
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

export async function removeAll(dirs: readonly string[]): Promise<void> {
  for (const dir of dirs) await rm(dir, { recursive: true, force: true, maxRetries: 3 });
}
