// From the changes of single spans to what is shown and what is undone.

import { posix } from "node:path";
import type { FileChange } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import { pathWithin } from "../../domain/paths.js";
import type { SaveRecord, SpanRecord } from "../../domain/records.js";
import { firstChars } from "../../domain/text.js";
import { filterPaced, paced } from "../../os/cancellation.js";
import { findNearName } from "../../os/near-path.js";
import type { DecidedFile } from "../../store/review.js";
import { byPath, type Change, toChange } from "../../workspace/diff.js";
import { isSameEntry } from "../../workspace/object-store.js";
import { parentDirectories } from "../../workspace/raw-path.js";
import type { TreeFile } from "../../workspace/trees.js";

/** What one span did to one file, or the part of that between two saves. */
export interface Edit extends Change {
  span: SpanRecord;
  /** The saves at which it begins and ends, where it does not reach the span's own ends. */
  since?: SaveRecord;
  until?: SaveRecord;
  /** It ends at a save of what someone else, and no call of the agent's, had put there. */
  foreign: boolean;
  decision: FileChange["decision"];
}

/** Cuts a span's changes at the versions that file tools saved. `recorded` is what the span began with. */
export async function splitAtSaves(
  span: SpanRecord,
  changes: readonly Change[],
  { saves, recorded }: { saves: readonly { save: SaveRecord; files: TreeFile[] }[]; recorded: readonly TreeFile[] },
): Promise<Edit[]> {
  const toEdit = (change: Change): Edit => ({ ...change, span, foreign: false, decision: null });
  const latest = new Map<string, Edit>();
  for await (const change of paced(changes)) latest.set(change.rawPath, toEdit(change));
  const atStart = new Map(recorded.map(({ path, entry }) => [path, entry]));
  const earlier: Edit[] = [];
  for (const { save, files } of saves) {
    for await (const { path, entry, ...file } of paced(files)) {
      const unchanged = { before: atStart.get(path), after: atStart.get(path), ignored: false };
      const edit = latest.get(path) ?? toEdit(toChange(path, unchanged));
      const ignored = edit.ignored || file.ignored;
      if (save.kind === "version" || edit.since)
        earlier.push({ ...edit, ...toChange(path, { before: edit.before, after: entry, ignored }), until: save });
      latest.set(path, { ...edit, ...toChange(path, { before: entry, after: edit.after, ignored }), since: save });
    }
  }
  return [...earlier, ...latest.values()].filter(({ before, after }) => !isSameEntry(before, after));
}

/** Names an edit within its execution. */
export const editKey = ({ path, span, since }: Edit): string =>
  since ? `save ${since.position} ${path}` : `${span.lease} ${path}`;

/** The keys of the edits that a decision on one file covers. */
export const listDecidedKeys = ({ path, leases, saves = [] }: DecidedFile): string[] => [
  ...leases.map((lease) => `${lease} ${path}`),
  ...saves.map((position) => `save ${position} ${path}`),
];

export function toDecidedFile(chain: Chain): DecidedFile {
  const saves = chain.flatMap(({ since }) => since?.position ?? []);
  const leases = chain.flatMap(({ since, span }) => (since ? [] : span.lease));
  return { path: chain[0].path, leases, ...(saves.length > 0 && { saves }) };
}

/** Edits of one file, oldest first. */
export type Chain = [Edit, ...Edit[]];

/** Groups edits by file, in order of path. A file's chain ends wherever `continues` says no. */
export function groupChains(
  edits: readonly Edit[],
  continues: (last: Edit, next: Edit) => boolean = () => true,
): Chain[] {
  const chains: Chain[] = [];
  for (const edit of edits.toSorted(byPath)) {
    const chain = chains.at(-1);
    if (chain?.[0].rawPath === edit.rawPath && continues(lastEdit(chain), edit)) chain.push(edit);
    else chains.push([edit]);
  }
  return chains;
}

export const lastEdit = (chain: Chain): Edit => chain.at(-1) ?? chain[0];

/** Whether nobody else changed the file between the two edits. */
export const adjoins = (last: Edit, next: Edit): boolean => !last.foreign && isSameEntry(last.after, next.before);

export const toNetChange = (chain: Chain): Change =>
  toChange(chain[0].rawPath, {
    before: chain[0].before,
    after: lastEdit(chain).after,
    ignored: chain.some(({ ignored }) => ignored),
  });

export const changesAnything = (chain: Chain): boolean => !isSameEntry(chain[0].before, lastEdit(chain).after);

/** The edits at or below the paths that a person names. Each must match at least one. */
export async function selectEdits(edits: readonly Edit[], paths: readonly string[], workspaceDir: string) {
  const named = new Map(paths.map((path) => [toRelativePath(path, workspaceDir), path]));
  const matched = new Set<string>();
  const chosen = await filterPaced(edits, ({ path }) => {
    const names = [".", ...parentDirectories(path), path];
    const hits = names.filter((name) => named.has(name));
    for (const name of hits) matched.add(name);
    return hits.length > 0;
  });
  for (const [name, given] of named) {
    if (matched.has(name) || name === ".") continue;
    const changed = edits.map(({ path }) => path);
    const near = changed.find((path) => path.endsWith(`/${name}`)) ?? findNearName(name, changed);
    const advice = near ? `did you mean ${JSON.stringify(near)}?` : "`holdfast diff` shows what it changed.";
    const message = `The execution did not change ${JSON.stringify(firstChars(given, 200))}; ${advice}`;
    throw new HoldfastError("not_found", message);
  }
  return chosen;
}

function toRelativePath(path: string, workspaceDir: string): string {
  const inner = posix.isAbsolute(path) ? (pathWithin(workspaceDir, path) ?? path) : path;
  return posix.normalize(inner).replace(/(?<=.)\/$/, "");
}
