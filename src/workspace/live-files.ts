import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  type Stats,
} from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { systemErrorCode } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { computeBlobId, GIT_MODE, type TreeEntry } from "./object-store.js";
import { type RawPath, toHostPath } from "./raw-path.js";

const GONE = new Set(["ENOENT", "ENOTDIR", "ELOOP", "EINVAL", "ENXIO", "ENAMETOOLONG"]);
const FORBIDDEN = new Set(["EACCES", "EPERM"]);

export interface LiveFile {
  entry: TreeEntry;
  /** Undefined where the entry is `toUnstoredFile`. */
  content?: Buffer;
  /** The permissions of a regular file whose content was read. */
  bits?: number;
}

/** The workspace as it is on disk, seen without following any symlink. Synchronous, which is far cheaper per file. */
export interface LiveFiles {
  stat(path: RawPath): Stats | undefined;
  /** Undefined unless a regular file or a symlink is there. */
  read(path: RawPath): LiveFile | undefined;
}

export function openLiveFiles(root: string): LiveFiles {
  const listings = new Map<RawPath, Set<string>>();
  // Names come from the directory's own listing, since some file systems would answer to another spelling as well.
  function namesIn(dir: RawPath): Set<string> {
    const list = () => unlessInaccessible(() => readdirSync(toHostPath(root, dir), "latin1"));
    const names = listings.get(dir) ?? new Set(dir === "" || stat(dir)?.isDirectory() ? list() : []);
    listings.set(dir, names);
    return names;
  }
  function stat(path: RawPath): Stats | undefined {
    const slash = path.lastIndexOf("/");
    if (!namesIn(path.slice(0, Math.max(slash, 0))).has(path.slice(slash + 1))) return undefined;
    return unlessInaccessible(() => lstatSync(toHostPath(root, path)));
  }

  return {
    stat,
    read(path) {
      const stats = stat(path);
      if (!stats) return undefined;
      const hostPath = toHostPath(root, path);
      try {
        if (stats.isSymbolicLink()) return toStoredFile(GIT_MODE.symlink, readlinkSync(hostPath, "buffer"));
        return stats.isFile() ? readRegular(hostPath) : undefined;
      } catch (error) {
        if (FORBIDDEN.has(systemErrorCode(error) ?? "")) return toUnstoredFile(stats);
        if (GONE.has(systemErrorCode(error) ?? "")) return undefined;
        throw error;
      }
    },
  };
}

function unlessInaccessible<Result>(look: () => Result): Result | undefined {
  try {
    return look();
  } catch (error) {
    const code = systemErrorCode(error) ?? "";
    if (GONE.has(code) || FORBIDDEN.has(code)) return undefined;
    throw error;
  }
}

function readRegular(hostPath: Buffer): LiveFile | undefined {
  // It may have become a FIFO or a symlink since it was looked at.
  const descriptor = openSync(hostPath, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) return undefined;
    if (stats.size > LIMITS.workspace.storedFileBytes) return toUnstoredFile(stats);
    const content = Buffer.allocUnsafe(stats.size);
    let length = 0;
    while (length < content.length) {
      const count = readSync(descriptor, content, length, content.length - length, length);
      if (count === 0) break;
      length += count;
    }
    const mode = stats.mode & 0o100 ? GIT_MODE.executable : GIT_MODE.file;
    return { ...toStoredFile(mode, content.subarray(0, length)), bits: stats.mode & 0o777 };
  } finally {
    closeSync(descriptor);
  }
}

const toStoredFile = (mode: string, content: Buffer): LiveFile => ({
  entry: { mode, oid: computeBlobId(content) },
  content,
});

const toUnstoredFile = ({ size, mtimeMs }: Stats): LiveFile => ({
  entry: { mode: GIT_MODE.unstored, oid: computeBlobId(Buffer.from(`${size} ${mtimeMs}`)) },
});

/** Starts the name of a directory that holds a write until it is renamed into place. */
export const STAGING_PREFIX = ".holdfast-staged-";

/** The directory ignores itself, so that neither a snapshot nor the user's git takes what passes through it. */
export async function makeStagingDir(dir: string): Promise<void> {
  await mkdir(dirname(dir), { recursive: true });
  await mkdir(dir, { recursive: true, mode: 0o700 });
  await writeFile(join(dir, ".gitignore"), "*\n");
}
