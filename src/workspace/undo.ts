// Carries out an undo: everything slow happens first, out of sight, and what is left is renames.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { link, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { isCredentialFile } from "../domain/credential-files.js";
import { createFileSynced as createSynced } from "../os/files.js";
import { liveFilesOf } from "./live-files.js";
import { type Entry, MODE, type ObjectStore } from "./object-store.js";
import { DIRECTORY, loadPermissions } from "./permissions.js";
import { hostPathOf, parentsOf, type RawPath } from "./raw-path.js";
import { makeStagingDir, STAGING_PREFIX } from "./staging.js";
import { readBlobs } from "./stored-files.js";
import type { UndoStep } from "./undo-plan.js";

interface StagedUndo {
  /** The paths that have been touched since their content was checked. */
  touched(): string[];
  /** Changes every file, or throws with every file as it was. Synchronous, so that it fits inside a transaction. */
  apply(): void;
  /** Takes back `apply`. */
  revert(): void;
}

/** `name` is the same for each attempt at one undo, so that the one that succeeds clears up after any that crashed. */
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
  const at = (path: RawPath) => hostPathOf(root, path);
  const done = (reversal: () => void) => void reversals.push(reversal);

  function removeDirectory(path: RawPath): void {
    const { mode } = fs.lstatSync(at(path));
    fs.rmdirSync(at(path));
    done(() => fs.mkdirSync(at(path), mode));
  }

  function removeEmptyTree(path: RawPath): void {
    for (const child of fs.readdirSync(at(path), "latin1")) removeEmptyTree(`${path}/${child}`);
    removeDirectory(path);
  }

  function remove(path: RawPath, backup: string): void {
    fs.renameSync(at(path), backup);
    done(() => fs.renameSync(backup, at(path)));
  }

  function makeParents(path: RawPath): void {
    for (const parent of parentsOf(path).filter((dir) => !fs.existsSync(at(dir)))) {
      fs.mkdirSync(at(parent), (permissions({ path: parent, oid: DIRECTORY }) ?? 0o777) | 0o700);
      done(() => fs.rmdirSync(at(parent)));
    }
  }

  /** The only copy never passes through the staging directory, which a later attempt would clear away. */
  function moveBack(path: RawPath, from: RawPath): void {
    makeParents(path);
    if (fs.existsSync(at(path))) removeEmptyTree(path);
    fs.renameSync(at(from), at(path));
    done(() => fs.renameSync(at(path), at(from)));
  }

  function restore(path: RawPath, staged: string): void {
    makeParents(path);
    const existing = fs.lstatSync(at(path), { throwIfNoEntry: false });
    const backup = existing && !existing.isDirectory() && `${staged}.old`;
    // The path is never without a file, so a crash leaves either version and a second attempt can go on.
    if (backup) backUp(at(path), backup, existing);
    else if (existing) removeEmptyTree(path);
    fs.renameSync(staged, at(path));
    done(() => (backup ? fs.renameSync(backup, at(path)) : fs.unlinkSync(at(path))));
  }

  function revert(): void {
    for (const reversal of reversals.splice(0).reverse()) reversal();
  }

  function apply(): void {
    try {
      for (const [index, { change }] of removals.entries())
        if (!moved.has(change.rawPath)) remove(change.rawPath, join(stagingDir, `removed-${index}`));
      for (const { path, movedTo } of moves) moveBack(path, movedTo);
      for (const [index, { change }] of restorations.entries()) restore(change.rawPath, join(stagingDir, `${index}`));
      const parents = new Set(removals.flatMap(({ change }) => parentsOf(change.rawPath)));
      const live = liveFilesOf(root);
      for (const dir of [...parents].sort().reverse()) {
        if (live.stat(dir)?.isDirectory() && fs.readdirSync(at(dir)).length === 0) removeDirectory(dir);
      }
    } catch (error) {
      revert();
      throw error;
    }
    const crashed = fs
      .readdirSync(root)
      .filter((entry) => entry.startsWith(prefix) && join(root, entry) !== stagingDir);
    for (const entry of crashed) fs.rmSync(join(root, entry), { recursive: true, force: true, maxRetries: 3 });
  }

  function touched(): string[] {
    const live = liveFilesOf(root);
    const versionOf = (stats?: fs.Stats) =>
      stats && !stats.isDirectory() && `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    return steps.flatMap(({ change, checked }) =>
      (versionOf(live.stat(change.rawPath)) || "") === (versionOf(checked) || "") ? [] : change.path,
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

/** Permissions come from the file that is replaced. A deleted file gets those that the ledger noted. */
function stage(
  path: string,
  content: Buffer,
  { change, entry, checked: replaced, bits }: UndoStep & { entry: Entry; bits?: number },
): Promise<void> {
  if (entry.mode === MODE.symlink) return symlink(content, path);
  const executable = entry.mode === MODE.executable;
  if (!replaced?.isFile()) {
    const mode = (executable ? 0o777 : 0o666) & (isCredentialFile(change.path) ? 0o700 : 0o777);
    return createSynced(path, content, { mode, exactMode: bits });
  }
  const kept = replaced.mode & 0o777;
  const toggled = executable ? kept | 0o100 | ((kept & 0o444) >> 2) : kept & 0o666;
  return createSynced(path, content, {
    exactMode: executable === ((kept & 0o100) !== 0) ? kept : toggled,
    owner: replaced,
  });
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
