import { constants, lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { systemErrorCode } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { readUpTo, withOpenFile } from "../os/files.js";
import { computeBlobId, GIT_MODE, type TreeEntry } from "./object-store.js";
import { type RawPath, toHostPath } from "./raw-path.js";

const GONE = new Set(["ENOENT", "ENOTDIR", "ELOOP", "EINVAL", "ENXIO", "ENAMETOOLONG"]);
const FORBIDDEN = new Set(["EACCES", "EPERM"]);

interface LiveFile {
  entry: TreeEntry;
  /** Undefined where the entry is `GIT_MODE.unstored`. */
  content?: Buffer;
  /** The permissions of a regular file whose content was read. */
  bits?: number;
}

export type LiveFiles = ReturnType<typeof openLiveFiles>;

/** The workspace as it is on disk, seen without following any symlink. Synchronous, which is far cheaper per file. */
export function openLiveFiles(root: string) {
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

  /** Undefined unless a regular file or a symlink is there. */
  function read(path: RawPath): LiveFile | undefined {
    const stats = stat(path);
    if (!stats) return undefined;
    const hostPath = toHostPath(root, path);
    try {
      if (stats.isSymbolicLink()) return toStoredFile(GIT_MODE.symlink, readlinkSync(hostPath, "buffer"));
      return stats.isFile() ? withOpenFile(hostPath, constants.O_NOFOLLOW, readOpenFile) : undefined;
    } catch (error) {
      if (FORBIDDEN.has(systemErrorCode(error) ?? "")) return toUnstoredFile(stats);
      if (GONE.has(systemErrorCode(error) ?? "")) return undefined;
      throw error;
    }
  }
  return { stat, read };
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

function readOpenFile(descriptor: number, stats: Stats): LiveFile | undefined {
  // It may have been replaced since it was looked at.
  if (!stats.isFile()) return undefined;
  if (stats.size > LIMITS.workspace.storedFileBytes) return toUnstoredFile(stats);
  const mode = stats.mode & 0o100 ? GIT_MODE.executable : GIT_MODE.file;
  return { ...toStoredFile(mode, readUpTo(descriptor, stats.size)), bits: stats.mode & 0o777 };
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
  await writeFile(join(dir, ".gitignore"), "*\n").catch(async (error: unknown) => {
    await rm(dir, { recursive: true, force: true });
    throw error;
  });
}
