import type { FileDiff } from "../api/review.js";
import { isCredentialFile } from "../domain/credentials.js";
import { LIMITS } from "../domain/limits.js";
import { mapPaced, paced } from "../os/cancellation.js";
import { toConfigArguments } from "./git.js";
import { EMPTY_BLOB, EMPTY_SNAPSHOT, isUnstored, type ObjectStore, type TreeEntry } from "./object-store.js";
import { formatDiffPath, formatRawPath, type RawPath, splitRecords } from "./raw-path.js";
import { type EntryUpdate, fromTreePath, toUpdate, updateTree } from "./trees.js";

const PATCH = ["diff-tree", "-r", "-p", "--no-renames", "--no-ext-diff", "--no-textconv"];
const NO_BIG_FILES = toConfigArguments({ "core.bigFileThreshold": String(LIMITS.review.textFileBytes) });

export interface Change {
  /** Workspace-relative, as people see it. */
  path: string;
  rawPath: RawPath;
  kind: "added" | "modified" | "deleted";
  before: TreeEntry | undefined;
  after: TreeEntry | undefined;
  /** Whether either side is of an ignored file. */
  ignored: boolean;
}

export function toChange(rawPath: RawPath, sides: Pick<Change, "before" | "after" | "ignored">): Change {
  const { before, after, ignored } = sides;
  const kind = before ? (after ? "modified" : "deleted") : "added";
  return { path: formatRawPath(rawPath), rawPath, kind, before, after, ignored };
}

/** The files that differ between two snapshots, in order of path. */
export async function listChanges(store: ObjectStore, before: string, after: string): Promise<Change[]> {
  if (before === after) return [];
  const args = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", "--end-of-options", before, after];
  const output = (await store.git(args).catch(store.rethrowUnreadable)).toString("latin1");
  const changes = new Map<RawPath, Change>();
  for await (const [, header = "", treePath = ""] of paced(output.matchAll(/:([^\0]*)\0([^\0]*)\0/g))) {
    const [beforeMode, afterMode, beforeOid, afterOid] = header.split(" ");
    const { path, ignored } = fromTreePath(treePath);
    // A file that moves into or out of the annex is listed twice.
    const other = changes.get(path);
    const sides = {
      before: parseEntry(beforeMode, beforeOid) ?? other?.before,
      after: parseEntry(afterMode, afterOid) ?? other?.after,
    };
    changes.set(path, toChange(path, { ...sides, ignored: ignored || !!other?.ignored }));
  }
  return [...changes.values()].sort(byPath);
}

export const byPath = (a: Change, b: Change): number => Number(a.rawPath > b.rawPath) - Number(a.rawPath < b.rawPath);

const parseEntry = (mode = "", oid = ""): TreeEntry | undefined => (mode === "000000" ? undefined : { mode, oid });

/** Pairs each added file with the deleted one that it came from, as git would. */
export async function findRenames<Item extends Change>(
  store: ObjectStore,
  changes: readonly Item[],
): Promise<Map<Item, Item>> {
  const withContent = changes.filter(({ before, after }) => (before ?? after)?.oid !== EMPTY_BLOB);
  const only = (kind: Change["kind"]) =>
    new Map(withContent.filter((it) => it.kind === kind).map((it) => [it.rawPath, it]));
  const [deleted, added] = [only("deleted"), only("added")];
  const renames = new Map<Item, Item>();
  if (deleted.size === 0 || added.size === 0) return renames;
  const listSide = async (side: "before" | "after", some: Map<RawPath, Item>) =>
    (
      await mapPaced(some, ([path, { [side]: entry }]) => (entry ? [toUpdate({ path, entry, ignored: false })] : []))
    ).flat();
  const args = ["diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status"];
  const output = await compareEntries(store, [await listSide("before", deleted), await listSide("after", added)], {
    args,
  });
  const paths = splitRecords(output).map((record) => fromTreePath(record).path);
  for (let at = 0; at < paths.length; at += 3) {
    const [from, to] = [deleted.get(paths[at + 1] ?? ""), added.get(paths[at + 2] ?? "")];
    if (from && to) renames.set(to, from);
  }
  return renames;
}

/** Makes a tree of each side's entries, and runs a git command on the two. */
function compareEntries(
  store: ObjectStore,
  sides: EntryUpdate[][],
  { args, cutAtBytes }: { args: string[]; cutAtBytes?: number },
): Promise<Buffer> {
  return Promise.all(sides.map((side) => updateTree(store, EMPTY_SNAPSHOT, side)))
    .then((trees) => store.git([...NO_BIG_FILES, ...args, ...trees], { cutAtBytes }))
    .catch(store.rethrowUnreadable);
}

/** What `git apply` needs to make these changes to the files of a snapshot. */
export function createPatch(store: ObjectStore, base: string, changes: readonly Change[]): Promise<Buffer> {
  const updates = changes.map(({ rawPath, after }) => [rawPath, after] as const);
  return updateTree(store, base, updates)
    .then((result) => store.git([...PATCH, "--binary", base, result]))
    .catch(store.rethrowUnreadable);
}

export type ShownDiff = Pick<FileDiff, "patch" | "additions" | "deletions" | "omitted">;

export interface ShownChange extends Change {
  /** For a rename, the deletion of the old name. */
  from?: Change;
  unattributed?: boolean;
}

const oldSide = (change: ShownChange): Change => change.from ?? change;

/** A diff to read for each change, in order. Where they are too large together, only the first few. */
export async function formatDiffs(store: ObjectStore, changes: readonly ShownChange[]): Promise<ShownDiff[]> {
  if (changes.length === 0) return [];
  // The files go by number, because one path can occur twice, or as both a file and a directory.
  const numbered = changes.map((change, index) => ({ change, name: String(index).padStart(8, "0") }));
  const compared = numbered.filter(({ change }) => !findOmission(change));
  const before = compared.map(({ change, name }) => [name, oldSide(change).before] as const);
  const after = compared.map(({ change, name }) => [name, change.after] as const);
  const cutAtBytes = LIMITS.review.diffPageBytes;
  const output = await compareEntries(store, [before, after], { args: PATCH, cutAtBytes });

  // A change of type has two sections. No line of a file can start one, since each has a sign before it.
  const sections = new Map<string, string[]>();
  for await (const section of paced(splitSections(output))) {
    const name = /^diff --git a\/(\d{8})/.exec(section)?.[1];
    if (name) sections.set(name, [...(sections.get(name) ?? []), section]);
  }
  const cutName = output.length === cutAtBytes ? [...sections.keys()].at(-1) : undefined;
  const whole = cutName === undefined ? numbered : numbered.slice(0, Math.max(1, Number(cutName)));
  return mapPaced(whole, ({ change, name }) => formatDiff(change, name, sections.get(name) ?? []));
}

function* splitSections(patch: Buffer): Generator<string> {
  for (let start = 0, end = 0; start < patch.length; start = end) {
    end = patch.indexOf("\ndiff --git ", start) + 1 || patch.length;
    yield patch.toString("utf8", start, end);
  }
}

function countLines(hunks: string, sign: "+" | "-"): number {
  let count = 0;
  for (let at = hunks.indexOf(`\n${sign}`); at >= 0; at = hunks.indexOf(`\n${sign}`, at + 1)) count++;
  return count;
}

function formatDiff(change: ShownChange, name: string, sections: readonly string[]): ShownDiff {
  const shown: ShownDiff = { patch: "", additions: 0, deletions: 0, omitted: findOmission(change) };
  const old = oldSide(change);
  const hidesOld = (change.ignored || old.ignored) && old.before !== undefined;
  for (const section of sections) {
    const hunksAt = section.includes("\n@@") ? section.indexOf("\n@@") : section.length;
    const [header, hunks] = [section.slice(0, hunksAt), section.slice(hunksAt)];
    const isTooLarge = hidesOld && change.after && hunks.length > LIMITS.review.ignoredFileDiffChars;
    if (header.includes("\nBinary files ")) shown.omitted = "binary";
    else if (hidesOld) shown.omitted = isTooLarge ? "too_large" : "ignored";
    shown.patch += header.replace(new RegExp(`([ab])/${name}`, "g"), (_, side) =>
      formatDiffPath(`${side}/${(side === "a" ? old : change).rawPath}`),
    );
    if (!hidesOld && hunks.length > LIMITS.review.fileDiffChars) shown.omitted = "too_large";
    if (!hidesOld) shown.patch += withoutKeys(hunks);
    else shown.patch += change.after && !isTooLarge ? withoutKeys(onlyAdditions(hunks)) : "\n";
    shown.additions += countLines(hunks, "+");
    shown.deletions += countLines(hunks, "-");
  }
  if (shown.patch.length <= LIMITS.review.fileDiffChars) return shown;
  const patch = shown.patch.slice(0, shown.patch.lastIndexOf("\n", LIMITS.review.fileDiffChars) + 1);
  return { ...shown, patch, omitted: "too_large" };
}

/** Why nothing of the content is shown, if so. */
function findOmission(change: ShownChange): FileDiff["omitted"] {
  if ([change, oldSide(change)].some(({ path }) => isCredentialFile(path))) return "secret";
  // Here even the new lines are a person's own.
  if (change.ignored && change.unattributed) return "secret";
  return [oldSide(change).before, change.after].some(isUnstored) ? "not_stored" : undefined;
}

const HIDDEN = "[hidden]";
const MIN_SHARED_CHARS = 5;

/** Makes a function that hides whatever a line shares with these, since a secret can have any shape. */
function createRedactor(oldLines: readonly string[]): (line: string) => string {
  const pieces = new Set<string>();
  for (const line of oldLines)
    for (let end = MIN_SHARED_CHARS; end <= line.length; end++) pieces.add(line.slice(end - MIN_SHARED_CHARS, end));
  return (line) => {
    let [shown, hiddenUntil] = ["", -1];
    for (let at = 0; at < line.length; at++) {
      if (pieces.has(line.slice(at, at + MIN_SHARED_CHARS))) {
        if (at > hiddenUntil) shown += HIDDEN;
        hiddenUntil = at + MIN_SHARED_CHARS;
      }
      if (at >= hiddenUntil) shown += line[at];
    }
    return shown;
  };
}

/** The new lines alone, less what an edited line carries over from the old one. */
function onlyAdditions(hunks: string): string {
  const lines = hunks.split("\n");
  const redact = createRedactor(lines.flatMap((line) => (line.startsWith("-") ? line.slice(1) : [])));
  let [shown, number, wasAdded] = ["\n", 0, false];
  for (const line of lines) {
    const isAdded = line.startsWith("+");
    if (isAdded && !wasAdded) shown += `@@ -0,0 +${number} @@\n`;
    if (isAdded) shown += `+${redact(line.slice(1))}\n`;
    if (isAdded || line.startsWith(" ")) number++;
    else number = Number(/^@@ \S+ \+(\d+)/.exec(line)?.[1] ?? number);
    wasAdded = isAdded;
  }
  return shown;
}

/** Only the body of a key is hidden, so that a made-up key cannot hide code from review. */
function withoutKeys(hunks: string): string {
  // Only so much is shown. It ends with a whole line, or a part of a key would not be recognised.
  const { fileDiffChars } = LIMITS.review;
  const start = hunks.length > fileDiffChars ? hunks.slice(0, hunks.lastIndexOf("\n", fileDiffChars) + 1) : hunks;
  if (!hunks.includes("PRIVATE KEY")) return start;
  return start.replace(/(?<=^[ +-]\s{0,40}|\\n)[A-Za-z0-9+/]{16,}={0,2}(?=\r?$|\\n)/gm, HIDDEN);
}
