// Whole directories, as commands leave them: with links, sockets, read-only parts and names that are not UTF-8.

import { constants, type Stats } from "node:fs";
import { chmod, copyFile, lstat, mkdir, readdir, readlink, rm, symlink, unlink, utimes } from "node:fs/promises";
import { join } from "node:path";
import { systemErrorCode } from "../domain/errors.js";
import { ignoreMissing } from "./files.js";
import { readProgramOutput } from "./run-program.js";

type Path = string | Buffer;

const OWNER_ALL = 0o700;
const UNLINKS_AT_ONCE = 64;
const SYNC_MS = 30 * 60_000;

const joinRaw = (dir: Path, name: Buffer): Buffer => Buffer.concat([Buffer.from(dir), Buffer.from("/"), name]);
const listRawNames = (dir: Path): Promise<Buffer[]> => readdir(dir, { encoding: "buffer" });

export const listDirectory = async (dir: string): Promise<string[]> => (await readdir(dir).catch(ignoreMissing)) ?? [];
export const pathExists = async (path: string): Promise<boolean> => Boolean(await lstat(path).catch(ignoreMissing));

interface CopyOptions {
  /** Each is given a relative path. */
  skip?(path: string): boolean;
  /** Without this, what may not be read fails the copy. */
  onUnreadable?(path: string): void;
}

/**
 * Copies links as links, and leaves out sockets and pipes.
 * Returns false if something vanished before it was copied, as happens in a directory that is in use.
 */
export async function copyTree(from: Path, to: Path, options: CopyOptions = {}, path = ""): Promise<boolean> {
  try {
    const stats = await lstat(from);
    if (stats.isSymbolicLink()) await symlink(await readlink(from, { encoding: "buffer" }), to);
    if (stats.isFile()) {
      await copyFile(from, to, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
      await utimes(to, stats.atime, stats.mtime);
    }
    if (!stats.isDirectory()) return true;
    await mkdir(to, { recursive: true, mode: OWNER_ALL });
    let isWhole = true;
    for (const name of await listRawNames(from)) {
      const inner = join(path, name.toString());
      if (options.skip?.(inner)) continue;
      if (!(await copyTree(joinRaw(from, name), joinRaw(to, name), options, inner))) isWhole = false;
    }
    await chmod(to, stats.mode);
    return isWhole;
  } catch (error) {
    if (!options.onUnreadable || systemErrorCode(error) !== "EACCES") return ignoreMissing(error) ?? false;
    options.onUnreadable(path);
    return true;
  }
}

async function walk(path: Path, visit: (path: Path, stats: Stats) => unknown): Promise<void> {
  const stats = await lstat(path).catch(ignoreMissing);
  if (!stats) return;
  await visit(path, stats);
  if (stats.isDirectory()) for (const name of await listRawNames(path)) await walk(joinRaw(path, name), visit);
}

export async function measureTree(dir: string): Promise<{ files: number; bytes: number }> {
  const size = { files: 0, bytes: 0 };
  await walk(dir, (_path, stats) => {
    if (stats.isDirectory()) return;
    size.files += 1;
    size.bytes += stats.isFile() ? stats.size : 0;
  });
  return size;
}

/** Follows no link. It takes a few entries at a time, where `rm` would fill the thread pool's queue with all of them. */
export async function removeTree(path: Path): Promise<void> {
  const stats = await lstat(path).catch(ignoreMissing);
  if (!stats?.isDirectory()) return stats && unlink(path).catch(ignoreMissing);
  // Go's module cache, for one, takes away the right to write.
  if ((stats.mode & OWNER_ALL) !== OWNER_ALL) await chmod(path, OWNER_ALL);
  const entries = (await readdir(path, { encoding: "buffer", withFileTypes: true }).catch(ignoreMissing)) ?? [];
  const files = entries.filter((entry) => !entry.isDirectory());
  for (let at = 0; at < files.length; at += UNLINKS_AT_ONCE) {
    const some = files.slice(at, at + UNLINKS_AT_ONCE);
    await Promise.all(some.map(({ name }) => unlink(joinRaw(path, name)).catch(ignoreMissing)));
  }
  for (const entry of entries) if (entry.isDirectory()) await removeTree(joinRaw(path, entry.name));
  // For what has been written into it meanwhile.
  await rm(path, { recursive: true, force: true, maxRetries: 3 });
}

/** One sync of the file system costs far less than one for each of many files. */
export async function syncFileSystem(path: string): Promise<void> {
  const args = process.platform === "linux" ? ["-f", path] : [];
  await readProgramOutput("/bin/sync", args, { timeoutMs: SYNC_MS, foreground: true }).catch(ignoreMissing);
}
