import { join } from "node:path";
import type { FileDiff } from "../domain/review.js";
import { type Change, snapshotsGone } from "./changes.js";
import { settingsOf } from "./git.js";
import { EMPTY_SNAPSHOT, type EntryUpdate, MODE, type ObjectStore, updateIndex, writeTree } from "./object-store.js";
import { quotedPathOf } from "./raw-path.js";

const MAX_FILE_PATCH_CHARS = 512 * 1024;
const MAX_PAGE_BYTES = 32 * 1024 * 1024;
const PATCH = ["diff-tree", "-r", "-p", "--no-renames", "--no-ext-diff", "--no-textconv"];

type ShownDiff = Pick<FileDiff, "patch" | "additions" | "deletions" | "omitted">;

const isStored = ({ before, after }: Change): boolean =>
  before?.mode !== MODE.unstored && after?.mode !== MODE.unstored;

async function treeWith(store: ObjectStore, base: string, updates: readonly EntryUpdate[]): Promise<string> {
  return store.withScratch(async (scratchDir) => {
    const options = { index: join(scratchDir, "index") };
    if (base !== EMPTY_SNAPSHOT) await store.git(["read-tree", base], options);
    await updateIndex(store, updates, options);
    return writeTree(store, options);
  });
}

/** A diff to read for each change, in order. Where they are too large together, only the first few. */
export async function showChanges(store: ObjectStore, changes: readonly Change[]): Promise<ShownDiff[]> {
  if (changes.length === 0) return [];
  // The files go by number, because one path can occur twice, or as both a file and a directory.
  const numbered = changes.map((change, index) => ({ change, name: String(index).padStart(8, "0") }));
  const sideOf = (side: "before" | "after") =>
    treeWith(
      store,
      EMPTY_SNAPSHOT,
      numbered.flatMap(({ change, name }) => (isStored(change) ? [[name, change[side]] as const] : [])),
    );
  const output = await Promise.all([sideOf("before"), sideOf("after")])
    .then((trees) =>
      store.git([...settingsOf({ "core.bigFileThreshold": "8m" }), ...PATCH, ...trees], { cutAtBytes: MAX_PAGE_BYTES }),
    )
    .catch(snapshotsGone(store));

  // A change of type has two sections. No line of a file can start one, since each has a sign before it.
  const sections = new Map<string, string[]>();
  for (const section of output.toString().split(/(?<=\n)(?=diff --git )/)) {
    const name = /^diff --git a\/(\d{8})/.exec(section)?.[1];
    if (name) sections.set(name, [...(sections.get(name) ?? []), section]);
  }
  const cutName = output.length === MAX_PAGE_BYTES ? [...sections.keys()].at(-1) : undefined;
  const whole = cutName === undefined ? numbered : numbered.slice(0, Math.max(1, Number(cutName)));
  return whole.map(({ change, name }) => shownOf(change, name, sections.get(name) ?? []));
}

function shownOf(change: Change, name: string, sections: readonly string[]): ShownDiff {
  if (!isStored(change)) return { patch: "", additions: 0, deletions: 0, omitted: "not_stored" };
  const shown: ShownDiff = { patch: "", additions: 0, deletions: 0 };
  for (const section of sections) {
    const hunksAt = section.includes("\n@@") ? section.indexOf("\n@@") : section.length;
    const [header, hunks] = [section.slice(0, hunksAt), section.slice(hunksAt)];
    if (header.includes("\nBinary files ")) shown.omitted = "binary";
    shown.patch += header.replace(new RegExp(`([ab])/${name}`, "g"), (_, side) =>
      quotedPathOf(`${side}/${change.rawPath}`),
    );
    shown.patch += hunks;
    shown.additions += hunks.split("\n+").length - 1;
    shown.deletions += hunks.split("\n-").length - 1;
  }
  if (shown.patch.length <= MAX_FILE_PATCH_CHARS) return shown;
  const patch = shown.patch.slice(0, shown.patch.lastIndexOf("\n", MAX_FILE_PATCH_CHARS) + 1);
  return { ...shown, patch, omitted: "too_large" };
}

/** What `git apply` needs to make these updates to the files of a snapshot. */
export async function patchOf(store: ObjectStore, base: string, updates: readonly EntryUpdate[]): Promise<Buffer> {
  return treeWith(store, base, updates)
    .then((result) => store.git([...PATCH, "--binary", base, result]))
    .catch(snapshotsGone(store));
}
