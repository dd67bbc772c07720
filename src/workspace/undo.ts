// Takes changes back in two steps: `planUndo` only reads, and `withStagedUndo` carries the plan out.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { link, rm, symlink } from "node:fs/promises";
import { basename, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { isCredentialFile } from "../domain/credentials.js";
import { createFileSynced } from "../os/files.js";
import type { Change } from "./diff.js";
import { DIRECTORY_OID, loadPermissions } from "./import-files.js";
import { type LiveFiles, makeStagingDir, openLiveFiles, STAGING_PREFIX } from "./live-files.js";
import { GIT_MODE, isSameEntry, isUnstored, type ObjectStore, type TreeEntry } from "./object-store.js";
import { parentDirectories, type RawPath, toHostPath } from "./raw-path.js";
import { readBlobs } from "./trees.js";

export interface UndoStep {
  change: Change;
  /** What to put back; undefined to remove the file. */
  entry: TreeEntry | undefined;
  /** The file as it was when its content was checked. */
  checked: fs.Stats | undefined;
  /** Where the file is now, if it has no copy in the ledger and must be moved back. */
  movedTo?: RawPath;
}

export interface Obstacle {
  path: string;
  reason: string;
}

export const CHANGED_SINCE = "has been changed since";

/** No step removes or replaces a file of which the ledger has no copy. */
export async function planUndo(root: string, changes: readonly Change[]) {
  const live = openLiveFiles(root);
  const steps: UndoStep[] = [];
  const obstacles: Obstacle[] = [];
  for (const change of changes) {
    const { path, rawPath, before, after } = change;
    const checked = live.stat(rawPath);
    const now = live.read(rawPath)?.entry;
    await setImmediate();
    // Undone already: by hand, or by a discard that a crash cut short.
    if (isSameEntry(now, before)) continue;
    if (!isSameEntry(now, after)) obstacles.push({ path, reason: CHANGED_SINCE });
    else steps.push({ change, entry: before, checked: now && checked });
  }
  const moves = findMoves(steps.map(({ change }) => change));
  const moved = new Set([...moves].flat());
  for (const step of steps) {
    const { path, before, after } = step.change;
    step.movedTo = moves.get(step.change)?.rawPath;
    if (moved.has(step.change)) continue;
    if (isUnstored(before)) obstacles.push({ path, reason: "was too large or unreadable to keep a copy of" });
    else if (isUnstored(after)) obstacles.push({ path, reason: "is too large or unreadable to keep a copy of" });
  }
  const removed = new Set(steps.flatMap(({ change, entry }) => (entry ? [] : change.rawPath)));
  for (const { change, checked } of steps) {
    if (!checked && !hasRoomFor(change.rawPath, { root, live, removed })) {
      obstacles.push({ path: change.path, reason: "has another file in its way" });
    }
  }
  return { steps, obstacles };
}

/** Pairs each deleted file that has no copy with an added one of the same size and time, which is what `mv` leaves. */
export function findMoves(changes: readonly Change[]): Map<Change, Change> {
  const added = new Set(changes.filter(({ before, after }) => !before && isUnstored(after)));
  const moves = new Map<Change, Change>();
  for (const change of changes.filter(({ before, after }) => !after && isUnstored(before))) {
    const twins = [...added].filter(({ after }) => isSameEntry(after, change.before));
    const twin = twins.find(({ rawPath }) => basename(rawPath) === basename(change.rawPath)) ?? twins[0];
    if (twin && added.delete(twin)) moves.set(change, twin);
  }
  return moves;
}

function hasRoomFor(path: RawPath, disk: { root: string; live: LiveFiles; removed: ReadonlySet<RawPath> }): boolean {
  const { root, live, removed } = disk;
  const willBeEmpty = (at: RawPath): boolean =>
    live.stat(at)?.isDirectory()
      ? fs.readdirSync(toHostPath(root, at), "latin1").every((name) => willBeEmpty(`${at}/${name}`))
      : removed.has(at);
  const canBeDirectory = (at: RawPath): boolean => (live.stat(at)?.isDirectory() ?? true) || removed.has(at);
  return parentDirectories(path).every(canBeDirectory) && (!live.stat(path) || willBeEmpty(path));
}

interface StagedUndo {
  /** The paths that have been touched since their content was checked. */
  touched(): string[];
  /** Changes every file, or throws with every file as it was. Synchronous, so that it fits inside a transaction. */
  apply(): void;
  /** Takes back `apply`. */
  revert(): void;
}

/**
 * Writes the old content into a staging directory first, so that `apply` is only renames.
 * `name` is the same for each attempt at one undo, so that the one that succeeds clears up after any that crashed.
 */
export async function withStagedUndo<Result>(
  { store, root, name, steps }: { store: ObjectStore; root: string; name: string; steps: readonly UndoStep[] },
  use: (undo: StagedUndo) => Promise<Result>,
): Promise<Result> {
  const prefix = `${STAGING_PREFIX}${name}-`;
  const stagingDir = join(root, prefix + randomUUID());
  const moves = steps.flatMap(({ change, movedTo }) => (movedTo ? { path: change.rawPath, movedTo } : []));
  const moved = new Set(moves.map(({ movedTo }) => movedTo));
  const removals = steps.filter(({ entry }) => !entry);
  const restorations = steps.flatMap(({ entry, ...step }) => (entry && !step.movedTo ? { ...step, entry } : []));
  const permissions = await loadPermissions(store);
  const reversals: (() => void)[] = [];
  const at = (path: RawPath) => toHostPath(root, path);
  const onRevert = (reversal: () => void) => void reversals.push(reversal);

  function removeDirectory(path: RawPath): void {
    const { mode } = fs.lstatSync(at(path));
    fs.rmdirSync(at(path));
    onRevert(() => fs.mkdirSync(at(path), mode));
  }

  function removeEmptyTree(path: RawPath): void {
    for (const child of fs.readdirSync(at(path), "latin1")) removeEmptyTree(`${path}/${child}`);
    removeDirectory(path);
  }

  function move(from: fs.PathLike, to: fs.PathLike): void {
    fs.renameSync(from, to);
    onRevert(() => fs.renameSync(to, from));
  }

  function makeParents(path: RawPath): void {
    for (const parent of parentDirectories(path).filter((dir) => !fs.existsSync(at(dir)))) {
      fs.mkdirSync(at(parent), (permissions({ path: parent, oid: DIRECTORY_OID }) ?? 0o777) | 0o700);
      onRevert(() => fs.rmdirSync(at(parent)));
    }
  }

  /** The only copy never passes through the staging directory, which a later attempt would clear away. */
  function moveBack(path: RawPath, from: RawPath): void {
    makeParents(path);
    if (fs.existsSync(at(path))) removeEmptyTree(path);
    move(at(from), at(path));
  }

  function restore(path: RawPath, staged: string): void {
    makeParents(path);
    const existing = fs.lstatSync(at(path), { throwIfNoEntry: false });
    const backup = existing && !existing.isDirectory() && `${staged}.old`;
    // The path is never without a file, so a crash leaves either version and a second attempt can go on.
    if (backup) backUp(at(path), backup, existing);
    else if (existing) removeEmptyTree(path);
    fs.renameSync(staged, at(path));
    onRevert(() => (backup ? fs.renameSync(backup, at(path)) : fs.unlinkSync(at(path))));
  }

  function revert(): void {
    for (const reversal of reversals.splice(0).reverse()) reversal();
  }

  function apply(): void {
    try {
      for (const [index, { change }] of removals.entries())
        if (!moved.has(change.rawPath)) move(at(change.rawPath), join(stagingDir, `removed-${index}`));
      for (const { path, movedTo } of moves) moveBack(path, movedTo);
      for (const [index, { change }] of restorations.entries()) restore(change.rawPath, join(stagingDir, `${index}`));
      const parents = new Set(removals.flatMap(({ change }) => parentDirectories(change.rawPath)));
      const live = openLiveFiles(root);
      for (const dir of [...parents].sort().reverse()) {
        if (live.stat(dir)?.isDirectory() && fs.readdirSync(at(dir)).length === 0) removeDirectory(dir);
      }
    } catch (error) {
      revert();
      throw error;
    }
    const crashed = fs.readdirSync(root).filter((entry) => entry.startsWith(prefix) && entry !== basename(stagingDir));
    for (const entry of crashed) fs.rmSync(join(root, entry), { recursive: true, force: true, maxRetries: 3 });
  }

  function touched(): string[] {
    const live = openLiveFiles(root);
    const fingerprint = (stats?: fs.Stats) =>
      stats && !stats.isDirectory() ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : undefined;
    return steps.flatMap(({ change, checked }) =>
      fingerprint(live.stat(change.rawPath)) === fingerprint(checked) ? [] : change.path,
    );
  }

  await makeStagingDir(stagingDir);
  try {
    const stagedLinks = new Map<string, string>();
    let index = 0;
    const oids = restorations.map(({ entry }) => entry.oid);
    for await (const content of readBlobs(store, oids)) {
      const step = restorations[index];
      if (!step) continue;
      const staged = join(stagingDir, `${index++}`);
      // Names of one file stay names of one file.
      const identity = step.checked && step.checked.nlink > 1 && `${step.checked.ino} ${step.entry.oid}`;
      const twin = identity && stagedLinks.get(identity);
      const bits = permissions({ path: step.change.rawPath, oid: step.entry.oid });
      await (twin ? link(twin, staged) : stage(staged, content, { ...step, bits }));
      if (identity) stagedLinks.set(identity, staged);
    }
    return await use({ touched, apply, revert });
  } finally {
    await rm(stagingDir, { recursive: true, force: true });
  }
}

/** Permissions come from the file that is replaced. A deleted file gets those that the ledger recorded. */
function stage(
  path: string,
  content: Buffer,
  { change, entry, checked: replaced, bits }: UndoStep & { entry: TreeEntry; bits?: number },
): Promise<void> {
  if (entry.mode === GIT_MODE.symlink) return symlink(content, path);
  const executable = entry.mode === GIT_MODE.executable;
  if (!replaced?.isFile()) {
    const mode = (executable ? 0o777 : 0o666) & (isCredentialFile(change.path) ? 0o700 : 0o777);
    return createFileSynced(path, content, { mode, exactMode: bits });
  }
  const kept = replaced.mode & 0o777;
  const toggled = executable ? kept | 0o100 | ((kept & 0o444) >> 2) : kept & 0o666;
  const exactMode = executable === ((kept & 0o100) !== 0) ? kept : toggled;
  return createFileSynced(path, content, { exactMode, owner: replaced });
}

function backUp(path: Buffer, backup: string, stats: fs.Stats): void {
  if (stats.isSymbolicLink()) {
    fs.symlinkSync(fs.readlinkSync(path, "buffer"), backup);
    return;
  }
  try {
    fs.linkSync(path, backup);
  } catch {
    // Not every file system has hard links.
    fs.copyFileSync(path, backup);
  }
}
