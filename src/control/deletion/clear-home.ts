// Removes what one home still holds of deleted sessions. It keeps no state: whatever is left on disk is the work to do.

import { dirname, join } from "node:path";
import { managedWorkspacePath, sessionDirectory } from "../../config/home.js";
import { errorMessage } from "../../domain/errors.js";
import type { Logger } from "../../domain/logger.js";
import { createQueue } from "../../domain/queue.js";
import { listDirectory, removeTree } from "../../os/file-tree.js";
import { hostTempDirectory } from "../../shell/temp-directory.js";
import { countDeletedSessions, findDeletedSessions } from "../../store/deletion.js";
import type { Reader, Store } from "../../store/store.js";
import { isWorkedInPlace, listWorkspaceDirs } from "../../store/workspaces.js";
import { openObjectStore } from "../../workspace/object-store.js";
import { pruneLedger } from "./prune-ledger.js";

interface HomeContext {
  store: Store;
  home: string;
  workspaceRootDir: string;
  log: Logger;
}

/** Each call clears the home, unless nothing has been deleted since a call that left nothing behind. */
export function createHomeClearer(context: HomeContext): () => Promise<void> {
  let clearedUpTo = 0;
  const queue = createQueue();
  return () =>
    queue.add(async () => {
      const count = await countDeletedSessions(context.store);
      if (count !== clearedUpTo && (await clearHome(context))) clearedUpTo = count;
    });
}

/** False if something has to wait for another attempt. */
async function clearHome({ store, home, workspaceRootDir, log }: HomeContext): Promise<boolean> {
  let isClear = true;
  const tryToClear = async (path: string, work: () => Promise<unknown>): Promise<void> => {
    const outcome = await work().catch((error: unknown) => {
      log.warn({ path, error: errorMessage(error) }, "deletion.failed");
      return false;
    });
    if (outcome === false) isClear = false;
  };

  const sessions = dirname(sessionDirectory(home, "id"));
  for (const name of await listDeletedEntries(store, sessions))
    await tryToClear(sessions, () => removeTree(hostTempDirectory(home, name)));
  for (const dir of [sessions, join(home, "blobs"), join(home, "history")]) {
    for (const name of await listDeletedEntries(store, dir)) await tryToClear(dir, () => removeTree(join(dir, name)));
  }
  // Only what lies under the root is Holdfast's own: no path from a session's record is ever removed.
  const workspaces = dirname(managedWorkspacePath(workspaceRootDir, "id"));
  for (const name of await listDeletedEntries(store, workspaces)) {
    const path = join(workspaces, name);
    await tryToClear(path, async () => (await isWorkedInPlace(store, path)) || removeTree(path));
  }
  const workspaceDirs = new Map((await listWorkspaceDirs(store)).map((dir) => [openObjectStore(home, dir).dir, dir]));
  const ledgers = join(home, "ledgers");
  for (const name of (await listDirectory(ledgers)).filter((entry) => !entry.includes("."))) {
    const dir = join(ledgers, name);
    const sessionIds = await listDeletedEntries(store, join(dir, "pins"));
    if (sessionIds.length === 0) continue;
    await tryToClear(dir, () => pruneLedger(store, { home, dir, sessionIds, workspaceDir: workspaceDirs.get(dir) }));
  }
  // Ledgers that pruning took out of use whole.
  await tryToClear(home, async () => {
    for (const name of await listDirectory(ledgers))
      if (name.includes(".deleted-")) await removeTree(join(ledgers, name));
  });
  return isClear;
}

/** The entries that are named after a deleted session, half-made workspaces among them. */
async function listDeletedEntries(reader: Reader, dir: string): Promise<string[]> {
  const parseSessionId = (name: string): string | undefined => /^\.?(ses_[0-9a-f]+)(\.|$)/.exec(name)?.[1];
  const names = await listDirectory(dir);
  const ids = names.flatMap((name) => parseSessionId(name) ?? []);
  const deleted: Set<string | undefined> = await findDeletedSessions(reader, ids);
  return names.filter((name) => deleted.has(parseSessionId(name)));
}
