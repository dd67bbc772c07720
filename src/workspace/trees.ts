// Writes and reads the ledger's git trees. Most files are at their own paths. Ignored files, and names that git's index
// refuses, are in an annex, where `_` goes before each part of the path.

import { join } from "node:path";
import { mapPaced, paced } from "../os/cancellation.js";
import { EMPTY_SNAPSHOT, GIT_MODE, type ObjectStore, type TreeEntry } from "./object-store.js";
import { joinRecords, type RawPath, splitRecords } from "./raw-path.js";

/** Longer than any file system allows, so that no file can have this name. */
const ANNEX = "annex".padEnd(256, "-");
const NO_OID = "0".repeat(40);

const MAX_BATCH_BYTES = 16 * 1024 * 1024;
/** Past this, listing the whole tree is safer than a long command line. */
const MAX_ARGUMENT_CHARS = 50_000;

export interface TreeFile {
  path: RawPath;
  entry: TreeEntry;
  /** Git would pass over it. Such a file is kept for undo and for the seal, and may hold secrets. */
  ignored: boolean;
}

export type EntryUpdate = readonly [path: RawPath, entry: TreeEntry | undefined];

/** Git drops these from an index in silence. */
export const isRefusedByGit = (path: RawPath, { mode }: TreeEntry): boolean =>
  /(^|\/)\.git(\/|$)/i.test(path) || (mode === GIT_MODE.symlink && /(^|\/)\.gitmodules(\/|$)/i.test(path));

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

export const makeTree = (store: ObjectStore, files: readonly TreeFile[]): Promise<string> =>
  updateTree(store, EMPTY_SNAPSHOT, files.map(toUpdate));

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

/** Sets entries of an index, and removes those that are undefined. */
export async function updateIndex(
  store: ObjectStore,
  updates: readonly EntryUpdate[],
  options: { index: string },
): Promise<void> {
  if (updates.length === 0) return;
  // Git keeps the index as a sorted array: removing from the end and adding in order moves the least.
  const sorted = updates.toSorted(([a], [b]) => (a < b ? -1 : 1));
  const ordered = [...sorted.filter(([, entry]) => !entry).reverse(), ...sorted.filter(([, entry]) => entry)];
  const input = joinRecords(
    await mapPaced(ordered, ([path, entry]) => `${entry?.mode ?? 0} ${entry?.oid ?? NO_OID}\t${path}`),
  );
  await store.git(["update-index", "--add", "--replace", "-z", "--index-info"], { ...options, input });
}

export async function writeTree(store: ObjectStore, options: { index: string }): Promise<string> {
  return (await store.git(["write-tree"], options)).toString().trim();
}

/** The files of a tree. With `paths`, which must be UTF-8, it lists those at or below them, and may list more. */
export async function listTreeFiles(store: ObjectStore, tree: string, paths?: readonly string[]): Promise<TreeFile[]> {
  const isShort = paths && paths.join().length < MAX_ARGUMENT_CHARS;
  const args = ["--literal-pathspecs", "ls-tree", "-r", "-z", tree, "--", ...(isShort ? [ANNEX, ...paths] : [])];
  return mapPaced(splitRecords(await store.git(args).catch(store.rethrowUnreadable)), (record) => {
    const tab = record.indexOf("\t");
    const [mode = "", , oid = ""] = record.slice(0, tab).split(" ");
    return { ...fromTreePath(record.slice(tab + 1)), entry: { mode, oid } };
  });
}

/** The content of each blob, in order, with a bounded amount in memory at once. */
export async function* readBlobs(store: ObjectStore, oids: readonly string[]): AsyncGenerator<Buffer> {
  if (oids.length === 0) return;
  const catFile = (option: string, some: readonly string[]) =>
    store.git(["cat-file", option], { input: [Buffer.from(`${some.join("\n")}\n`)] }).catch(store.rethrowUnreadable);
  const sizes = (await catFile("--batch-check=%(objectsize)", oids)).toString().trimEnd().split("\n").map(Number);
  if (sizes.some(Number.isNaN)) store.rethrowUnreadable(Object.assign(new Error("Missing blob"), { code: "ENOENT" }));
  for (let start = 0, end = 0; start < oids.length; start = end) {
    for (let bytes = 0; end < oids.length && bytes < MAX_BATCH_BYTES; end++) bytes += sizes[end] ?? 0;
    // Each blob comes as a header line, its bytes and a line feed.
    const output = await catFile("--batch", oids.slice(start, end));
    let position = 0;
    for await (const size of paced(sizes.slice(start, end))) {
      position = output.indexOf("\n", position) + 1;
      yield output.subarray(position, position + size);
      position += size + 1;
    }
  }
}
