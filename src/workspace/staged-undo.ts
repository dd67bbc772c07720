// Carries out what `planUndo` planned. Each file changes by one rename, so a crash leaves every file whole.
import { randomUUID } from "node:crypto";
import type { Stats } from "node:fs";
import { link, symlink } from "node:fs/promises";
import { join } from "node:path";
import { isCredentialFile } from "../domain/credentials.js";
import { currentSignal, filterPaced, paced } from "../os/cancellation.js";
import { listDirectory, removeTree, syncFileSystem } from "../os/file-tree.js";
import { createFileSynced, createFileUnsynced, ignoreMissing, syncDirectory } from "../os/files.js";
import { loadPermissions, type Permissions } from "./import-files.js";
import { makeStagingDir, openLiveFiles, STAGING_PREFIX } from "./live-files.js";
import { GIT_MODE, type ObjectStore, type TreeEntry } from "./object-store.js";
import { parentDirectories, type RawPath, toHostPath } from "./raw-path.js";
import { ReversibleFiles, TouchedFilesError } from "./reversible-files.js";
import { readBlobs } from "./trees.js";
import type { OnProgress, UndoPlan, UndoStep } from "./undo.js";

/** With more files or directories than this, one sync of the file system costs less than one for each. */
const MAX_SINGLE_SYNCS = 200;

interface UndoOptions {
  store: ObjectStore;
  root: string;
  /** The same for each attempt at one undo, so that the one that succeeds clears up after any that crashed. */
  name: string;
  plan: UndoPlan;
  onProgress?: OnProgress;
  /** Runs once the files have changed, and takes that back by failing. */
  commit?(): Promise<void>;
}

type Restoration = UndoStep & { entry: TreeEntry };

/** The staging directories of attempts that are under way, or have crashed since the last one succeeded. */
export const listAttempts = async (root: string, name: string): Promise<string[]> =>
  (await listDirectory(root)).filter((entry) => entry.startsWith(`${STAGING_PREFIX}${name}-`));

/** Changes every file, or throws with every file as it was. A cancel stops it where it is, as a crash would. */
export async function applyUndo(options: UndoOptions): Promise<void> {
  const { store, root, name, plan, onProgress, commit } = options;
  const crashed = await listAttempts(root, name);
  const stagingDir = join(root, `${STAGING_PREFIX}${name}-${randomUUID()}`);
  const permissions = await loadPermissions(store);
  const restorations = plan.steps.filter((step): step is Restoration => !!step.entry && !step.movedTo);
  const files = new ReversibleFiles(root, permissions);

  await makeStagingDir(stagingDir);
  try {
    await stageOldContent(options, { stagingDir, restorations, permissions });
    await requireUntouched(root, plan.steps);
    const moved = new Set(plan.steps.flatMap(({ movedTo }) => movedTo ?? []));
    const removals = plan.steps.filter(({ entry }) => !entry);
    let done = 0;
    const advance = (): void => onProgress?.("changing", ++done, plan.steps.length);
    for await (const step of paced(removals)) {
      if (!moved.has(step.change.rawPath)) files.remove(step, join(stagingDir, `removed-${done}`));
      advance();
    }
    for await (const { change, movedTo } of paced(plan.steps.filter((step) => step.movedTo))) {
      if (movedTo) await files.moveBack(change.rawPath, movedTo);
      advance();
    }
    for await (const [index, step] of paced(restorations.entries())) {
      await files.restore(step, join(stagingDir, `${index}`));
      advance();
    }
    const removed = removals.map(({ change }) => change.rawPath);
    await files.removeEmptyParents(crashed.length > 0 ? [...removed, ...plan.gone] : removed);
    await syncParents(root, plan.steps);
    await commit?.();
    onProgress?.("clearing", done, done);
  } catch (error) {
    if (!currentSignal()?.aborted) await files.revert();
    throw error;
  } finally {
    await removeTree(stagingDir);
  }
  for (const entry of crashed) await removeTree(join(root, entry));
}

/** Writes the old content beside the workspace's files first, so that changing them is only renames. */
async function stageOldContent(
  { store, onProgress }: UndoOptions,
  {
    stagingDir,
    restorations,
    permissions,
  }: { stagingDir: string; restorations: Restoration[]; permissions: Permissions },
): Promise<void> {
  const synced = restorations.length <= MAX_SINGLE_SYNCS;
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
    if (twin) await link(twin, staged);
    else if (step.entry.mode === GIT_MODE.symlink) await symlink(content, staged);
    else await (synced ? createFileSynced : createFileUnsynced)(staged, content, choosePermissions(step, bits));
    if (identity) stagedLinks.set(identity, staged);
    onProgress?.("preparing", index, restorations.length);
  }
  if (!synced) await syncFileSystem(stagingDir);
}

/** Permissions come from the file that is replaced. A deleted file gets those that the ledger recorded. */
function choosePermissions({ change, entry, checked: replaced }: Restoration, recorded: number | undefined) {
  const executable = entry.mode === GIT_MODE.executable;
  if (!replaced?.isFile()) {
    const mode = (executable ? 0o777 : 0o666) & (isCredentialFile(change.path) ? 0o700 : 0o777);
    return { mode, exactMode: recorded };
  }
  const kept = replaced.mode & 0o777;
  const toggled = executable ? kept | 0o100 | ((kept & 0o444) >> 2) : kept & 0o666;
  return { exactMode: executable === ((kept & 0o100) !== 0) ? kept : toggled, owner: replaced };
}

async function requireUntouched(root: string, steps: readonly UndoStep[]): Promise<void> {
  const live = openLiveFiles(root);
  const fingerprint = (stats?: Stats) =>
    stats && !stats.isDirectory() ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : undefined;
  const isTouched = ({ change, checked }: UndoStep) => fingerprint(live.stat(change.rawPath)) !== fingerprint(checked);
  const touched = await filterPaced(steps, isTouched);
  if (touched.length > 0) throw new TouchedFilesError(touched.map(({ change }) => change.path));
}

async function syncParents(root: string, steps: readonly UndoStep[]): Promise<void> {
  const dirs = new Set<RawPath>([""]);
  for await (const { change } of paced(steps)) for (const dir of parentDirectories(change.rawPath)) dirs.add(dir);
  if (dirs.size > MAX_SINGLE_SYNCS) return syncFileSystem(root);
  for (const dir of dirs) await syncDirectory(toHostPath(root, dir)).catch(ignoreMissing);
}
