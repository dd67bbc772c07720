// What a host does about sessions that went on, or were deleted, without it.
import { randomUUID } from "node:crypto";
import { renameSync } from "node:fs";
import { rm } from "node:fs/promises";
import { engineDirectory, filesDirectory, sessionDirectory } from "../config/home.js";
import { systemErrorCode } from "../domain/errors.js";
import type { LeftoverRecord } from "../domain/fleet.js";
import { findSessionHost } from "../store/sessions.js";
import { listLeftovers, removeLeftover } from "../store/workers.js";
import { isWorkedInPlace } from "../store/workspaces.js";
import { openObjectStore } from "../workspace/object-store.js";
import type { Services } from "./attempt.js";

/** Stops the commands, and deletes the stale copies, of one session or of all. Claims stay, and go on barring their runs. */
export async function clearLeftovers(services: Services, sessionId?: string): Promise<void> {
  const { store, hostId } = services;
  for (const leftover of await listLeftovers(store, { hostId, sessionId })) await clear(services, leftover);
}

async function clear({ store, shell, config, hostId, log }: Services, { id, sessionId, detail }: LeftoverRecord) {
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
