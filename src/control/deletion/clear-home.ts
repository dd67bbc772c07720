// Removes what one home still holds of deleted sessions. It keeps no state: whatever is left on disk is the work to do.

import { dirname, join } from "node:path";
import { managedWorkspacePath, sessionDirectory } from "../../config/home.js";
import { messageOf } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { createQueue } from "../../domain/queue.js";
import { listDirectory as namesIn, removeTree } from "../../os/file-tree.js";
import type { Queries } from "../../store/database.js";
import type { Store } from "../../store/store.js";
import { isWorkedInPlace } from "../../store/worked-in-place.js";
import { pruneLedger, removeDeletedLedgers, workspacesByLedger } from "./prune-ledger.js";

export interface Home {
  store: Store;
  home: string;
  workspaceRootDir: string;
  log: Logger;
}

const IDS_PER_QUERY = 500;

/** Each call clears the home, unless nothing has been deleted since a call that left nothing behind. */
export function homeClearer(place: Home): () => Promise<void> {
  const marks = place.store.db.selectFrom("deletedSessions");
  let clearedUpTo = 0;
  const queue = createQueue();
  return () =>
    queue.add(async () => {
      const row = await marks.select(({ fn }) => fn.countAll().as("count")).executeTakeFirstOrThrow();
      if (Number(row.count) !== clearedUpTo && (await clearHome(place))) clearedUpTo = Number(row.count);
    });
}

/** False if something has to wait for another attempt. */
async function clearHome({ store, home, workspaceRootDir, log }: Home): Promise<boolean> {
  let isClear = true;
  const attempt = async (path: string, work: () => Promise<unknown>): Promise<void> => {
    const outcome = await work().catch((error: unknown) => {
      log.warn({ path, error: messageOf(error) }, "deletion.failed");
      return false;
    });
    if (outcome === false) isClear = false;
  };

  for (const dir of [dirname(sessionDirectory(home, "id")), join(home, "blobs")]) {
    for (const name of await deletedIn(store.db, dir)) await attempt(dir, () => removeTree(join(dir, name)));
  }
  // Only what lies under the root is Holdfast's own: no path from a session's record is ever removed.
  const workspaces = dirname(managedWorkspacePath(workspaceRootDir, "id"));
  for (const name of await deletedIn(store.db, workspaces)) {
    const path = join(workspaces, name);
    await attempt(path, async () => (await isWorkedInPlace(store, path)) || removeTree(path));
  }
  const workspaceDirs = await workspacesByLedger(store.db, home);
  for (const name of (await namesIn(join(home, "ledgers"))).filter((entry) => !entry.includes("."))) {
    const dir = join(home, "ledgers", name);
    const sessionIds = await deletedIn(store.db, join(dir, "pins"));
    if (sessionIds.length === 0) continue;
    await attempt(dir, () => pruneLedger(store, { home, dir, sessionIds, workspaceDir: workspaceDirs.get(dir) }));
  }
  await attempt(home, () => removeDeletedLedgers(home));
  return isClear;
}

/** The entries that are named after a deleted session, half-made workspaces among them. */
async function deletedIn(db: Queries, dir: string): Promise<string[]> {
  const idOf = (name: string): string | undefined => /^\.?(ses_[0-9a-f]+)(\.|$)/.exec(name)?.[1];
  const names = await namesIn(dir);
  const ids = names.flatMap((name) => idOf(name) ?? []);
  const deleted = new Set<string | undefined>();
  for (let from = 0; from < ids.length; from += IDS_PER_QUERY) {
    const marks = db.selectFrom("deletedSessions").select("id");
    for (const { id } of await marks.where("id", "in", ids.slice(from, from + IDS_PER_QUERY)).execute())
      deleted.add(id);
  }
  return names.filter((name) => deleted.has(idOf(name)));
}
