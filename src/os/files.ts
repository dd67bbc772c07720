import { type PathLike, statSync } from "node:fs";
import { type FileHandle, mkdir, open, realpath, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { systemCodeOf } from "../domain/errors.js";
import { createQueue } from "../domain/queue.js";

/** Starts the name of a directory that holds a write until it is renamed into place. */
export const STAGING_PREFIX = ".holdfast-staged-";

/** The directory ignores itself, so that neither a snapshot nor the user's git takes what passes through it. */
export async function makeStagingDir(dir: string): Promise<void> {
  await mkdir(dirname(dir), { recursive: true });
  await mkdir(dir, { recursive: true, mode: 0o700 });
  await writeFile(join(dir, ".gitignore"), "*\n");
}

/** For `catch`: turns "there is no such file" into undefined. */
export function unlessMissing(error: unknown): undefined {
  if (systemCodeOf(error) === "ENOENT" || systemCodeOf(error) === "ENOTDIR") return undefined;
  throw error;
}

/** Undefined where the file is gone or cannot be read. */
export function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export const isFile = (path: string): boolean =>
  attempt(() => statSync(path, { throwIfNoEntry: false })?.isFile()) ?? false;

/** Makes a rename or a new entry in the directory survive a power cut. */
export async function syncDirectory(path: PathLike): Promise<void> {
  const directory = await open(path);
  try {
    await directory.sync();
  } catch (error) {
    // Some network and FUSE file systems cannot sync a directory.
    if (systemCodeOf(error) !== "EINVAL" && systemCodeOf(error) !== "ENOTSUP") throw error;
  } finally {
    await directory.close();
  }
}

/** Creates a file that must not exist yet, and syncs it. `exactMode` is not narrowed by the umask. */
export async function createSynced(
  path: PathLike,
  content: Uint8Array | string,
  { mode = 0o666, exactMode, owner }: { mode?: number; exactMode?: number; owner?: { uid: number; gid: number } } = {},
): Promise<void> {
  const file = await open(path, "wx", exactMode ?? mode);
  try {
    await file.writeFile(content);
    // Only root can always give a file away; for anyone else the new file is rightly their own.
    if (owner) await file.chown(owner.uid, owner.gid).catch(() => {});
    if (exactMode !== undefined) await file.chmod(exactMode);
    await file.sync();
  } finally {
    await file.close();
  }
}

export interface LogSyncer {
  /** Resolves when all that was committed before the call would survive a power cut. */
  sync(): Promise<void>;
  close(): Promise<void>;
}

/**
 * Syncs the write-ahead log of a SQLite database that runs with `synchronous = NORMAL`. `FULL` would do it for each
 * commit, on the event loop; here callers that wait together share one sync. SQLite holds no lock on the log, so
 * closing this handle releases none.
 */
export function logSyncerOf(databasePath: string): LogSyncer {
  const queue = createQueue();
  let log: FileHandle | undefined;
  let next: Promise<void> | undefined;
  return {
    sync: () =>
      (next ??= queue.add(async () => {
        next = undefined;
        log ??= await open(`${await realpath(databasePath)}-wal`, "r+");
        await log.datasync();
      })),
    close: () => queue.add(async () => log?.close()),
  };
}
