import { type FileHandle, open, realpath } from "node:fs/promises";
import { createQueue } from "../domain/queue.js";

/**
 * Syncs the write-ahead log of a SQLite database that runs with `synchronous = NORMAL`. `FULL` would do it for each
 * commit, on the event loop; here callers that wait together share one sync. SQLite holds no lock on the log, so
 * closing this handle releases none.
 */
export function createWalSyncer(databasePath: string) {
  const queue = createQueue();
  let log: FileHandle | undefined;
  let next: Promise<void> | undefined;
  return {
    /** Resolves when all that was committed before the call would survive a power cut. */
    sync: () =>
      (next ??= queue.add(async () => {
        next = undefined;
        log ??= await open(`${await realpath(databasePath)}-wal`, "r+");
        await log.datasync();
      })),
    close: () => queue.add(async () => log?.close()),
  };
}
