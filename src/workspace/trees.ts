// How files stand in a git tree of the ledger. Most are at their own paths. Ignored files, and names that git's index
// refuses, are in an annex, where `_` goes before each part of the path.
import { join } from "node:path";
import {
  EMPTY_SNAPSHOT,
  type Entry,
  type EntryUpdate,
  MODE,
  type ObjectStore,
  updateIndex,
  writeTree,
} from "./object-store.js";
import type { RawPath } from "./raw-path.js";

/** Longer than any file system allows, so that no file can have this name. */
export const ANNEX = "annex".padEnd(256, "-");

export interface TreeFile {
  path: RawPath;
  entry: Entry;
  /** Git would pass over it. Such a file is kept for undo and for the seal, and may hold secrets. */
  ignored: boolean;
}

/** Git drops these from an index in silence. */
export const isRefusedByGit = (path: RawPath, { mode }: Entry): boolean =>
  /(^|\/)\.git(\/|$)/i.test(path) || (mode === MODE.symlink && /(^|\/)\.gitmodules(\/|$)/i.test(path));

export function toTreePath({ path, entry, ignored }: TreeFile): RawPath {
  if (!ignored && !isRefusedByGit(path, entry)) return path;
  return `${ANNEX}/${ignored ? "ignored" : "refused"}/_${path.replaceAll("/", "/_")}`;
}

export function fromTreePath(treePath: RawPath): Pick<TreeFile, "path" | "ignored"> {
  if (!treePath.startsWith(`${ANNEX}/`)) return { path: treePath, ignored: false };
  const [, section, ...parts] = treePath.split("/");
  return { path: parts.map((part) => part.slice(1)).join("/"), ignored: section === "ignored" };
}

export const toUpdate = (file: TreeFile): EntryUpdate => [toTreePath(file), file.entry];

/** Makes a tree from another, with these entries set or removed. */
export async function updateTree(store: ObjectStore, base: string, updates: readonly EntryUpdate[]): Promise<string> {
  if (updates.length === 0) return base;
  return store.withScratch(async (scratchDir) => {
    const options = { index: join(scratchDir, "index") };
    if (base !== EMPTY_SNAPSHOT) await store.git(["read-tree", base], options);
    await updateIndex(store, updates, options);
    return writeTree(store, options);
  });
}

export const makeTree = (store: ObjectStore, files: readonly TreeFile[]): Promise<string> =>
  updateTree(store, EMPTY_SNAPSHOT, files.map(toUpdate));
