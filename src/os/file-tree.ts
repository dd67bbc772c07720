// Whole directories, as commands leave them: with links, sockets, read-only parts and names that are not UTF-8.
import { constants, type Stats } from "node:fs";
import { chmod, copyFile, lstat, mkdir, readdir, readlink, rm, symlink, utimes } from "node:fs/promises";
import { join } from "node:path";
import { systemErrorCode } from "../domain/errors.js";
import { ignoreMissing } from "./files.js";

type Path = string | Buffer;

const OWNER_ALL = 0o700;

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

/** Follows no link. */
export async function removeTree(path: string): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 3 });
  await remove().catch(async (error: unknown) => {
    if (systemErrorCode(error) !== "EACCES" && systemErrorCode(error) !== "EPERM") throw error;
    // Go's module cache, for one, takes away the right to write.
    await walk(path, (entry, stats) => stats.isDirectory() && chmod(entry, OWNER_ALL));
    await remove();
  });
}
