// The pure part of review: from the changes of single spans to what is shown and what is undone.
import { posix } from "node:path";
import { pathWithin } from "../../domain/containment.js";
import { HoldfastError } from "../../domain/errors.js";
import type { SpanRecord } from "../../domain/records.js";
import type { FileChange } from "../../domain/review.js";
import { headOf } from "../../domain/text.js";
import { type Change, changeOf } from "../../workspace/changes.js";
import { sameEntry } from "../../workspace/object-store.js";

/** What one span did to one file. */
export interface Edit extends Change {
  span: SpanRecord;
  decision: FileChange["decision"];
}

/** Edits of one file, oldest first. */
export type Chain = [Edit, ...Edit[]];

/** Groups edits by file, in order of path. A file's chain ends wherever `continues` says no. */
export function chainsOf(edits: readonly Edit[], continues: (last: Edit, next: Edit) => boolean = () => true): Chain[] {
  const chains: Chain[] = [];
  for (const edit of edits.toSorted((a, b) => Number(a.rawPath > b.rawPath) - Number(a.rawPath < b.rawPath))) {
    const chain = chains.at(-1);
    if (chain?.[0].rawPath === edit.rawPath && continues(lastOf(chain), edit)) chain.push(edit);
    else chains.push([edit]);
  }
  return chains;
}

export const lastOf = (chain: Chain): Edit => chain.at(-1) ?? chain[0];

/** Whether nobody else changed the file between the two edits. */
export const adjoins = (last: Edit, next: Edit): boolean => sameEntry(last.after, next.before);

export const netChangeOf = (chain: Chain): Change => changeOf(chain[0].rawPath, chain[0].before, lastOf(chain).after);

export const changesAnything = (chain: Chain): boolean => !sameEntry(chain[0].before, lastOf(chain).after);

/** The edits at or below the paths that a person names. Each must match at least one. */
export function editsAt(edits: readonly Edit[], paths: readonly string[], workspaceDir: string): Edit[] {
  const named = new Map(paths.map((path) => [relativeOf(path, workspaceDir), path]));
  const matched = new Set<string>();
  const chosen = edits.filter(({ path }) => {
    const names = [".", ...[...path.matchAll(/\/|$/g)].map(({ index }) => path.slice(0, index))];
    const hits = names.filter((name) => named.has(name));
    for (const name of hits) matched.add(name);
    return hits.length > 0;
  });
  for (const [name, given] of named) {
    if (matched.has(name) || name === ".") continue;
    const message = `The execution did not change ${JSON.stringify(headOf(given, 200))}; \`holdfast diff\` shows what it changed.`;
    throw new HoldfastError("not_found", message);
  }
  return chosen;
}

function relativeOf(path: string, workspaceDir: string): string {
  const inner = posix.isAbsolute(path) ? (pathWithin(workspaceDir, path) ?? path) : path;
  return posix.normalize(inner).replace(/(?<=.)\/$/, "");
}
