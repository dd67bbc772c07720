// Plans a three-way merge of changes into the files on disk. It writes only to the ledger; staged-undo.ts does the rest.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { paced } from "../os/cancellation.js";
import { byPath, type Change, findRenames, toChange } from "./diff.js";
import { GitError } from "./git.js";
import { importFiles } from "./import-files.js";
import { GIT_MODE, isSameEntry, isUnstored, type ObjectStore, type TreeEntry } from "./object-store.js";
import { formatRawPath, type RawPath } from "./raw-path.js";
import { readBlobs } from "./trees.js";
import type { Obstacle } from "./undo.js";

interface MergeRequest {
  root: string;
  /** From the common base to the side that is being brought in. */
  changes: readonly Change[];
  /** Lines that both sides changed are written between conflict markers, and are no conflict. */
  markers?: boolean;
  /** The files on disk that the base lacks, among which to look for one that has been renamed. */
  listNewFiles?(): Promise<RawPath[]>;
}

export interface Merge {
  /** From what is on disk to the merged files. The ledger has both sides. */
  changes: Change[];
  conflicts: Obstacle[];
  /** The files that get conflict markers. */
  marked: string[];
}

/** One file in the base, on disk, and on the side that is being brought in. */
interface Versions<Version = TreeEntry | undefined> {
  base: Version;
  ours: Version;
  theirs: Version;
}

/** The merged file, undefined if there is to be none, or why it cannot be merged. */
type Merged = (TreeEntry & { hasMarkers?: boolean }) | undefined | string;

export const SAME_LINES = "has lines that both sides changed";

export async function planMerge(store: ObjectStore, request: MergeRequest): Promise<Merge> {
  const { root, changes } = request;
  const { entries: onDisk } = await importFiles(store, { root, paths: changes.map(({ rawPath }) => rawPath) });
  const renamedFrom = await findRenames(store, changes);
  const renamedAway = new Set(renamedFrom.values());
  const movedOnDisk = await findMovedOnDisk(store, request, onDisk);
  const merge: Merge = { changes: [], conflicts: [], marked: [] };
  /** False on a conflict, which is reported under `name`. */
  function settle(path: RawPath, merged: Merged, name = path): boolean {
    if (typeof merged === "string" || (merged?.hasMarkers && !request.markers)) {
      merge.conflicts.push({ path: formatRawPath(name), reason: typeof merged === "string" ? merged : SAME_LINES });
      return false;
    }
    if (merged?.hasMarkers) merge.marked.push(formatRawPath(path));
    const before = onDisk.get(path);
    if (!isSameEntry(before, merged)) merge.changes.push(toChange(path, { before, after: merged, ignored: false }));
    return true;
  }

  for await (const change of paced(changes)) {
    if (renamedAway.has(change)) continue;
    const { rawPath, before: base, after: theirs } = change;
    const from = renamedFrom.get(change);
    if (!from) {
      const path = movedOnDisk.get(rawPath) ?? rawPath;
      settle(path, await mergeFile(store, { base, ours: onDisk.get(path), theirs }));
      continue;
    }
    const [atOld, atNew] = [onDisk.get(from.rawPath), onDisk.get(rawPath)];
    if (atOld && atNew) {
      settle(rawPath, await mergeFile(store, { base, ours: atNew, theirs }));
      settle(from.rawPath, await mergeFile(store, { base: from.before, ours: atOld, theirs: undefined }));
    } else if (atOld || atNew) {
      // Edits on disk follow the file to its new name.
      const merged = await mergeFile(store, { base: from.before, ours: atOld ?? atNew, theirs });
      if (settle(rawPath, merged, atOld ? from.rawPath : rawPath)) settle(from.rawPath, undefined);
    } else settle(from.rawPath, "was renamed on one side, and deleted or renamed on the other");
  }
  merge.changes.sort(byPath);
  return merge;
}

/** The new names of the modified files that have been renamed on disk. Their entries are added to `onDisk`. */
async function findMovedOnDisk(
  store: ObjectStore,
  { root, changes, listNewFiles }: MergeRequest,
  onDisk: Map<RawPath, TreeEntry | undefined>,
): Promise<Map<RawPath, RawPath>> {
  const missing = changes.filter(({ kind, rawPath }) => kind === "modified" && !onDisk.get(rawPath));
  if (missing.length === 0 || !listNewFiles) return new Map();
  const paths = (await listNewFiles()).filter((path) => !onDisk.has(path));
  const added: Change[] = [];
  for (const [path, after] of (await importFiles(store, { root, paths })).entries) {
    onDisk.set(path, after);
    if (after && !isUnstored(after)) added.push(toChange(path, { before: undefined, after, ignored: false }));
  }
  const deleted = missing.map((change) => toChange(change.rawPath, { ...change, after: undefined }));
  const renames = await findRenames(store, [...deleted, ...added]);
  return new Map([...renames].map(([to, from]) => [from.rawPath, to.rawPath]));
}

async function mergeFile(store: ObjectStore, { base, ours, theirs }: Versions): Promise<Merged> {
  if ([base, ours, theirs].some(isUnstored)) return "is too large or unreadable to keep a copy of";
  if (isSameEntry(ours, theirs) || isSameEntry(base, theirs)) return ours;
  if (isSameEntry(base, ours)) return theirs;
  if (!ours || !theirs) return "was deleted on one side and changed on the other";
  if ([base, ours, theirs].some((it) => it?.mode === GIT_MODE.symlink)) return "is a link that both sides changed";
  const mode = ours.mode === base?.mode ? theirs.mode : ours.mode;
  if (theirs.oid === base?.oid || theirs.oid === ours.oid) return { mode, oid: ours.oid };
  if (ours.oid === base?.oid) return { mode, oid: theirs.oid };

  // A file that both sides added is merged from an empty one.
  const texts = base ? [] : [""];
  const oids = [base, ours, theirs].flatMap((entry) => entry?.oid ?? []);
  for await (const blob of readBlobs(store, oids)) texts.push(blob.toString("latin1"));
  if (texts.some((text) => text.includes("\0"))) return "is a binary file that both sides changed";
  return { mode, ...(await mergeText(store, alignLineEndings(texts))) };
}

/** Where one side converted the whole file, the others are converted too, or every line would conflict. */
function alignLineEndings([base = "", ours = "", theirs = ""]: string[]): Versions<string> {
  const findEnding = (text: string): string | undefined => {
    const [hasCrlf, hasLf] = [text.includes("\r\n"), /(?<!\r)\n/.test(text)];
    return hasCrlf === hasLf ? undefined : hasCrlf ? "\r\n" : "\n";
  };
  const [original, ...sides] = [base, ours, theirs].map(findEnding);
  const converted = original && sides.find((ending) => ending && ending !== original);
  const convert = (text: string): string => (converted ? text.replace(/\r?\n/g, converted) : text);
  return { base: convert(base), ours: convert(ours), theirs: convert(theirs) };
}

function mergeText(store: ObjectStore, versions: Versions<string>): Promise<{ oid: string; hasMarkers: boolean }> {
  return store.withScratch(async (dir) => {
    for (const [name, text] of Object.entries(versions)) await writeFile(join(dir, name), text, "latin1");
    const merged = join(dir, "ours");
    const labels = ["-L", "yours", "-L", "base", "-L", "agent"];
    const hasMarkers = await store.git(["merge-file", ...labels, merged, join(dir, "base"), join(dir, "theirs")]).then(
      () => false,
      async (error: unknown) => {
        // Git fails on a conflict too, but has then written the file.
        if (error instanceof GitError && (await readFile(merged, "latin1")) !== versions.ours) return true;
        throw error;
      },
    );
    return { oid: (await store.git(["hash-object", "-w", "--no-filters", merged])).toString().trim(), hasMarkers };
  });
}
