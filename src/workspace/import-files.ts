// Copies files from the workspace into the object store, and records their permissions.
import { createHash } from "node:crypto";
import { appendFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import { ignoreMissing } from "../os/files.js";
import { type LiveFiles, openLiveFiles } from "./live-files.js";
import type { ObjectStore, TreeEntry } from "./object-store.js";
import { parentDirectories, type RawPath } from "./raw-path.js";
import type { TreeFile } from "./trees.js";

const FILES_PER_TICK = 256;
const BYTES_PER_TICK = 1024 * 1024;
/** Opening a file costs about as much as hashing this much. */
const BYTES_PER_OPEN = 4096;

/** What a umask of 022 or 002 gives. */
const USUAL_PERMISSIONS = new Set([0o644, 0o755, 0o664, 0o775]);

/** Stands in for the object id of a directory. */
export const DIRECTORY_OID = "directory";

interface FileSelection {
  root: string;
  paths: readonly RawPath[];
  signal?: AbortSignal;
}

interface ImportResult {
  /** Undefined where nothing that a snapshot holds is at the path. */
  entries: Map<RawPath, TreeEntry | undefined>;
  /** The work of reading the stored files again, in bytes. */
  cost: number;
}

/** Reads each path once and stores exactly the bytes read, so a file that changes or vanishes meanwhile is no error. */
export async function importFiles(store: ObjectStore, { root, paths, signal }: FileSelection): Promise<ImportResult> {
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
    let flushedCost = 0;
    for (const path of paths) {
      const file = live.read(path);
      imported.entries.set(path, file?.entry);
      if (!file?.content) continue;
      if (file.bits !== undefined) permissions.push({ path, oid: file.entry.oid, bits: file.bits });
      parentDirectories(path).forEach(noteDirectory);
      batch.push(Buffer.from(`blob\ndata ${file.content.length}\n`), file.content);
      imported.cost += file.content.length + BYTES_PER_OPEN;
      if (imported.cost - flushedCost < BYTES_PER_TICK) continue;
      yield Buffer.concat(batch);
      await setImmediate();
      batch = [];
      flushedCost = imported.cost;
    }
    if (batch.length > 0) yield Buffer.concat(batch);
  }

  const commands = blobCommands();
  const first = await commands.next();
  if (first.done) return imported;
  async function* input(): AsyncGenerator<Buffer> {
    yield first.value;
    yield* commands;
    yield Buffer.from("done\n");
  }
  await store.git(["fast-import", "--quiet", "--done", "--depth=0"], { input: input(), signal });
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
  return [...entries].flatMap(([path, entry]) => (entry ? { path, entry, ignored: isIgnored(path) } : []));
}

async function requireWithinLimits(live: LiveFiles, { root, paths }: FileSelection): Promise<void> {
  const { snapshotFiles, snapshotBytes, storedFileBytes } = LIMITS.workspace;
  const advice = "list what is generated in .gitignore, or work in a smaller directory";
  const refuse = (limit: string) =>
    new HoldfastError("snapshot_failed", `The workspace ${root} has more than ${limit} to record; ${advice}.`);
  if (paths.length > snapshotFiles) throw refuse(`${snapshotFiles.toLocaleString("en")} files`);
  let totalBytes = 0;
  for (const [position, path] of paths.entries()) {
    const size = live.stat(path)?.size ?? 0;
    if (size <= storedFileBytes) totalBytes += size;
    if (totalBytes > snapshotBytes) throw refuse(formatBytes(snapshotBytes));
    if (position % FILES_PER_TICK === FILES_PER_TICK - 1) await setImmediate();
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
  const lines = files.flatMap((file) =>
    USUAL_PERMISSIONS.has(file.bits) ? [] : `\n${permissionKey(file)} ${file.bits.toString(8)};`,
  );
  if (lines.length > 0) await appendFile(join(store.dir, "permissions"), lines.join(""));
}

/** Gives a file's permission bits as last recorded, or undefined if they were the usual ones. */
export async function loadPermissions(store: ObjectStore): Promise<(file: FileVersion) => number | undefined> {
  const text = (await readFile(join(store.dir, "permissions"), "latin1").catch(ignoreMissing)) ?? "";
  const noted = new Map(
    [...text.matchAll(/^(\w{40}) (\d+);$/gm)].map(([, key, bits = ""]) => [key, Number.parseInt(bits, 8)]),
  );
  return (file) => (noted.size === 0 ? undefined : noted.get(permissionKey(file)));
}
