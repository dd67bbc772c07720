import { setImmediate } from "node:timers/promises";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import { liveFilesOf } from "./live-files.js";
import type { Entry, ObjectStore } from "./object-store.js";
import { DIRECTORY, type FilePermissions, notePermissions } from "./permissions.js";
import { parentsOf, type RawPath } from "./raw-path.js";
import type { TreeFile } from "./trees.js";

const FILES_PER_TICK = 256;
const BYTES_PER_TICK = 1024 * 1024;
/** Opening a file costs about as much as hashing this much. */
const BYTES_PER_OPEN = 4096;

interface Selection {
  root: string;
  paths: readonly RawPath[];
  signal?: AbortSignal;
}

interface Imported {
  /** Undefined where nothing that a snapshot holds is at the path. */
  entries: Map<RawPath, Entry | undefined>;
  /** The work of reading the stored files again, in bytes. */
  cost: number;
}

/** Reads each path once and stores exactly the bytes read, so a file that changes or vanishes meanwhile is no fault. */
export async function importFiles(store: ObjectStore, { root, paths, signal }: Selection): Promise<Imported> {
  const live = liveFilesOf(root);
  const imported: Imported = { entries: new Map(), cost: 0 };
  if (paths.length > LIMITS.workspace.snapshotFiles)
    throw tooLarge(root, `${LIMITS.workspace.snapshotFiles.toLocaleString("en")} files`);
  let totalBytes = 0;
  for (const [position, path] of paths.entries()) {
    const size = live.stat(path)?.size ?? 0;
    if (size <= LIMITS.workspace.storedFileBytes) totalBytes += size;
    if (totalBytes > LIMITS.workspace.snapshotBytes) throw tooLarge(root, formatBytes(LIMITS.workspace.snapshotBytes));
    if (position % FILES_PER_TICK === FILES_PER_TICK - 1) await setImmediate();
  }

  const permissions: FilePermissions[] = [];
  const directories = new Set<RawPath>();
  function noteDirectory(path: RawPath): void {
    const stats = !directories.has(path) && live.stat(path);
    if (stats) permissions.push({ path, oid: DIRECTORY, bits: stats.mode & 0o777 });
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
      parentsOf(path).forEach(noteDirectory);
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
  await notePermissions(store, permissions);
  return imported;
}

/** Stores the files that are at these paths, ready for a tree. */
export async function importTreeFiles(
  store: ObjectStore,
  selection: Selection,
  isIgnored: (path: RawPath) => boolean,
): Promise<TreeFile[]> {
  const { entries } = await importFiles(store, selection);
  return [...entries].flatMap(([path, entry]) => (entry ? { path, entry, ignored: isIgnored(path) } : []));
}

const tooLarge = (root: string, limit: string): HoldfastError =>
  new HoldfastError(
    "snapshot_failed",
    `The workspace ${root} has more than ${limit} to record; list what is generated in .gitignore, or work in a smaller directory.`,
  );
