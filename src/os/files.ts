import { randomUUID } from "node:crypto";
import {
  chmodSync,
  chownSync,
  closeSync,
  constants,
  existsSync,
  fstatSync,
  fsyncSync,
  linkSync,
  mkdirSync,
  openSync,
  type PathLike,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { systemErrorCode } from "../domain/errors.js";

/** For `catch`: turns "there is no such file" into undefined. */
export function ignoreMissing(error: unknown): undefined {
  if (systemErrorCode(error) === "ENOENT" || systemErrorCode(error) === "ENOTDIR") return undefined;
  throw error;
}

/** For a synchronous step on what may be gone, closed or malformed. Given `codes`, any other error is thrown. */
export function tryOrUndefined<Value>(step: () => Value, codes?: readonly string[]): Value | undefined {
  try {
    return step();
  } catch (error) {
    if (codes && !codes.includes(systemErrorCode(error) ?? "")) throw error;
    return undefined;
  }
}

export const isFile = (path: string): boolean =>
  tryOrUndefined(() => statSync(path, { throwIfNoEntry: false })?.isFile()) ?? false;

/** Opens a path for reading, with any further `flags`, and never waits on a FIFO. */
export function withOpenFile<Result>(path: PathLike, flags: number, use: (fd: number, stats: Stats) => Result): Result {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY | flags);
  try {
    return use(descriptor, fstatSync(descriptor));
  } finally {
    closeSync(descriptor);
  }
}

/** The first bytes of an open file: fewer where it ends sooner. */
export function readUpTo(descriptor: number, maxBytes: number): Buffer {
  const content = Buffer.allocUnsafe(maxBytes);
  let length = 0;
  while (length < maxBytes) {
    const count = readSync(descriptor, content, length, maxBytes - length, length);
    if (count === 0) break;
    length += count;
  }
  return content.subarray(0, length);
}

/** Undefined unless a regular file is there and can be read. */
export function readFileStart(path: PathLike, maxBytes: number): Buffer | undefined {
  const read = (descriptor: number, stats: Stats) =>
    stats.isFile() ? readUpTo(descriptor, Math.min(stats.size, maxBytes)) : undefined;
  return tryOrUndefined(() => withOpenFile(path, 0, read));
}

/** Makes a rename or a new entry in the directory survive a power cut. */
export async function syncDirectory(path: PathLike): Promise<void> {
  const directory = await open(path, constants.O_RDONLY | constants.O_DIRECTORY);
  try {
    await directory.sync();
  } catch (error) {
    // Some network and FUSE file systems cannot sync a directory.
    if (systemErrorCode(error) !== "EINVAL" && systemErrorCode(error) !== "ENOTSUP") throw error;
  } finally {
    await directory.close();
  }
}

interface NewFileOptions {
  mode?: number;
  /** Not narrowed by the umask. */
  exactMode?: number;
  owner?: { uid: number; gid: number };
}

/** For one of many files, which the caller syncs together. The thread pool would cost several times the work. */
export function createFileUnsynced(
  path: PathLike,
  content: Uint8Array,
  { mode = 0o666, exactMode, owner }: NewFileOptions,
) {
  writeFileSync(path, content, { flag: "wx", mode: exactMode ?? mode });
  if (owner) tryOrUndefined(() => chownSync(path, owner.uid, owner.gid));
  if (exactMode !== undefined) chmodSync(path, exactMode);
}

/** Creates a file that must not exist yet, and syncs it. */
export async function createFileSynced(
  path: PathLike,
  content: Uint8Array | string,
  { mode = 0o666, exactMode, owner }: NewFileOptions = {},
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

/** Reads a one-line private file, making it first if need be. Processes that race agree on one whole value. */
export function readOrCreateValue(path: string, make: () => string): string {
  if (!existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const draft = `${path}.${randomUUID()}`;
    const file = openSync(draft, "wx", 0o600);
    try {
      writeFileSync(file, `${make()}\n`);
      fsyncSync(file);
      tryOrUndefined(() => linkSync(draft, path), ["EEXIST"]);
    } finally {
      closeSync(file);
      rmSync(draft, { force: true });
    }
  }
  return readFileSync(path, "utf8").trim();
}

/** Replaces a private file in one step, so that no reader sees a part of it. It does not sync. */
export function replaceFile(path: string, content: string): void {
  const draft = `${path}.${process.pid}.tmp`;
  writeFileSync(draft, content, { mode: 0o600 });
  renameSync(draft, path);
}
