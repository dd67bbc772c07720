// Removes what one home still holds of deleted sessions. It keeps no state: whatever is left on disk is the work to do.

import { dirname, join } from "node:path";
import { managedWorkspacePath, sessionDirectory } from "../../config/home.js";
import { errorMessage } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { createQueue } from "../../domain/queue.js";
import { listDirectory, removeTree } from "../../os/file-tree.js";
import { countDeletedSessions, findDeletedSessions } from "../../store/deletion.js";
import type { Reader, Store } from "../../store/store.js";
import { isWorkedInPlace } from "../../store/workspaces.js";
import { pruneLedger, removeDeletedLedgers, workspacesByLedger } from "./prune-ledger.js";

export interface Home {
  store: Store;
  home: string;
  workspaceRootDir: string;
  log: Logger;
}

/** Each call clears the home, unless nothing has been deleted since a call that left nothing behind. */
export function createHomeClearer(place: Home): () => Promise<void> {
  let clearedUpTo = 0;
  const queue = createQueue();
  return () =>
    queue.add(async () => {
      const count = await countDeletedSessions(place.store);
      if (count !== clearedUpTo && (await clearHome(place))) clearedUpTo = count;
    });
}

/** False if something has to wait for another attempt. */
async function clearHome({ store, home, workspaceRootDir, log }: Home): Promise<boolean> {
  let isClear = true;
  const attempt = async (path: string, work: () => Promise<unknown>): Promise<void> => {
    const outcome = await work().catch((error: unknown) => {
      log.warn({ path, error: errorMessage(error) }, "deletion.failed");
      return false;
    });
    if (outcome === false) isClear = false;
  };

  for (const dir of [dirname(sessionDirectory(home, "id")), join(home, "blobs")]) {
    for (const name of await listDeletedEntries(store, dir)) await attempt(dir, () => removeTree(join(dir, name)));
  }
  // Only what lies under the root is Holdfast's own: no path from a session's record is ever removed.
  const workspaces = dirname(managedWorkspacePath(workspaceRootDir, "id"));
  for (const name of await listDeletedEntries(store, workspaces)) {
    const path = join(workspaces, name);
    await attempt(path, async () => (await isWorkedInPlace(store, path)) || removeTree(path));
  }
  const workspaceDirs = await workspacesByLedger(store, home);
  for (const name of (await listDirectory(join(home, "ledgers"))).filter((entry) => !entry.includes("."))) {
    const dir = join(home, "ledgers", name);
    const sessionIds = await listDeletedEntries(store, join(dir, "pins"));
    if (sessionIds.length === 0) continue;
    await attempt(dir, () => pruneLedger(store, { home, dir, sessionIds, workspaceDir: workspaceDirs.get(dir) }));
  }
  await attempt(home, () => removeDeletedLedgers(home));
  return isClear;
}

/** The entries that are named after a deleted session, half-made workspaces among them. */
async function listDeletedEntries(reader: Reader, dir: string): Promise<string[]> {
  const idOf = (name: string): string | undefined => /^\.?(ses_[0-9a-f]+)(\.|$)/.exec(name)?.[1];
  const names = await listDirectory(dir);
  const ids = names.flatMap((name) => idOf(name) ?? []);
  const deleted: Set<string | undefined> = await findDeletedSessions(reader, ids);
  return names.filter((name) => deleted.has(idOf(name)));
}
