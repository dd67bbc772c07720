// Copies files from the workspace into the object store, and records their permissions.

import { createHash } from "node:crypto";
import { appendFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import { mapPaced, paced } from "../os/cancellation.js";
import { ignoreMissing } from "../os/files.js";
import { LARGE_FILE_BYTES, storeLargeFile } from "./large-files.js";
import { type LiveFiles, openLiveFiles } from "./live-files.js";
import type { ObjectStore, TreeEntry } from "./object-store.js";
import { parentDirectories, type RawPath } from "./raw-path.js";
import type { TreeFile } from "./trees.js";

const BATCH_BYTES = 1024 * 1024;
/** Opening a file costs about as much as hashing this much. */
const BYTES_PER_OPEN = 4096;

/** What a umask of 022 or 002 gives. */
const USUAL_PERMISSIONS = new Set([0o644, 0o755, 0o664, 0o775]);

/** Stands in for the object id of a directory. */
export const DIRECTORY_OID = "directory";

interface FileSelection {
  root: string;
  paths: readonly RawPath[];
}

interface ImportResult {
  /** Undefined where nothing that a snapshot holds is at the path. */
  entries: Map<RawPath, TreeEntry | undefined>;
  /** The work of reading the stored files again, in bytes. */
  cost: number;
}

/** Reads each path once and stores exactly the bytes read, so a file that changes or vanishes meanwhile is no error. */
export async function importFiles(store: ObjectStore, { root, paths }: FileSelection): Promise<ImportResult> {
  const live = openLiveFiles(root);
  const imported: ImportResult = { entries: new Map(), cost: 0 };
  await requireWithinLimits(live, { root, paths });

  const permissions: FilePermissions[] = [];
  const directories = new Set<RawPath>();
  function noteDirectory(path: RawPath): void {
    const stats = !directories.has(path) && live.stat(path);
    if (stats) permissions.push({ path, oid: DIRECTORY_OID, bits: stats.mode & 0o777 });
    directories.add(path);
  }

  async function* blobCommands(): AsyncGenerator<Buffer> {
    let batch: Buffer[] = [];
    let batchBytes = 0;
    for await (const path of paced(paths)) {
      const file = live.read(path);
      imported.entries.set(path, file?.entry);
      if (!file?.content) continue;
      const { content, entry, bits } = file;
      if (bits !== undefined) permissions.push({ path, oid: entry.oid, bits });
      parentDirectories(path).forEach(noteDirectory);
      imported.cost += content.length + BYTES_PER_OPEN;
      if (content.length >= LARGE_FILE_BYTES) {
        await storeLargeFile(store, { path, oid: entry.oid, content });
        continue;
      }
      batch.push(Buffer.from(`blob\ndata ${content.length}\n`), content);
      batchBytes += content.length + BYTES_PER_OPEN;
      if (batchBytes < BATCH_BYTES) continue;
      yield Buffer.concat(batch);
      [batch, batchBytes] = [[], 0];
    }
    if (batch.length > 0) yield Buffer.concat(batch);
  }

  const commands = blobCommands();
  const first = await commands.next();
  async function* input(): AsyncGenerator<Buffer> {
    yield first.value;
    yield* commands;
    yield Buffer.from("done\n");
  }
  if (!first.done) await store.git(["fast-import", "--quiet", "--done", "--depth=0"], { input: input() });
  await recordPermissions(store, permissions);
  return imported;
}

/** Stores the files that are at these paths, ready for a tree. */
export async function importTreeFiles(
  store: ObjectStore,
  selection: FileSelection,
  isIgnored: (path: RawPath) => boolean,
): Promise<TreeFile[]> {
  const { entries } = await importFiles(store, selection);
  return (await mapPaced(entries, ([path, entry]) => (entry ? { path, entry, ignored: isIgnored(path) } : []))).flat();
}

async function requireWithinLimits(live: LiveFiles, { root, paths }: FileSelection): Promise<void> {
  const { snapshotFiles, snapshotBytes, storedFileBytes } = LIMITS.workspace;
  const advice = "list what is generated in .gitignore, or work in a smaller directory";
  const refuse = (limit: string) =>
    new HoldfastError("snapshot_failed", `The workspace ${root} has more than ${limit} to record; ${advice}.`);
  if (paths.length > snapshotFiles) throw refuse(`${snapshotFiles.toLocaleString("en")} files`);
  let totalBytes = 0;
  for await (const path of paced(paths)) {
    const size = live.stat(path)?.size ?? 0;
    if (size <= storedFileBytes) totalBytes += size;
    if (totalBytes > snapshotBytes) throw refuse(formatBytes(snapshotBytes));
  }
}

interface FileVersion {
  path: RawPath;
  oid: string;
}

type FilePermissions = FileVersion & { bits: number };

/** A digest, so that no name outlives its session here. */
const permissionKey = ({ path, oid }: FileVersion): string =>
  createHash("sha1").update(`${oid}${path}`, "latin1").digest("hex");

/**
 * A git tree says only whether a file is executable. Other permissions are logged beside the objects, so that a
 * private file or directory does not come back readable by all.
 */
async function recordPermissions(store: ObjectStore, files: readonly FilePermissions[]): Promise<void> {
  const unusual = files.filter(({ bits }) => !USUAL_PERMISSIONS.has(bits));
  const lines = await mapPaced(unusual, (file) => `\n${permissionKey(file)} ${file.bits.toString(8)};`);
  if (lines.length > 0) await appendFile(join(store.dir, "permissions"), lines.join(""));
}

/** Gives a file's permission bits as last recorded, or undefined if they were the usual ones. */
export type Permissions = (file: FileVersion) => number | undefined;

export async function loadPermissions(store: ObjectStore): Promise<Permissions> {
  const text = (await readFile(join(store.dir, "permissions"), "latin1").catch(ignoreMissing)) ?? "";
  const noted = new Map<string | undefined, number>();
  for await (const [, key, bits = ""] of paced(text.matchAll(/^(\w{40}) (\d+);$/gm)))
    noted.set(key, Number.parseInt(bits, 8));
  return (file) => (noted.size === 0 ? undefined : noted.get(permissionKey(file)));
}
