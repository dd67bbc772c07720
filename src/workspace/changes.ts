import { HoldfastError, systemCodeOf } from "../domain/errors.js";
import { GitError } from "./git.js";
import type { Entry, ObjectStore } from "./object-store.js";
import { type RawPath, shownPathOf, splitRecords } from "./raw-path.js";
import { fromTreePath } from "./trees.js";

export interface Change {
  /** Workspace-relative, as people see it. */
  path: string;
  rawPath: RawPath;
  kind: "added" | "modified" | "deleted";
  before: Entry | undefined;
  after: Entry | undefined;
  /** Whether either side is of an ignored file. */
  ignored: boolean;
}

export function changeOf(
  rawPath: RawPath,
  { before, after, ignored }: Pick<Change, "before" | "after" | "ignored">,
): Change {
  const kind = before ? (after ? "modified" : "deleted") : "added";
  return { path: shownPathOf(rawPath), rawPath, kind, before, after, ignored };
}

/** The files that differ between two snapshots, in order of path. */
export async function changesBetween(store: ObjectStore, before: string, after: string): Promise<Change[]> {
  if (before === after) return [];
  const args = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", "--end-of-options", before, after];
  const records = splitRecords(await store.git(args).catch(snapshotsGone(store)));
  const changes = new Map<RawPath, Change>();
  for (let at = 0; at < records.length; at += 2) {
    const [beforeMode, afterMode, beforeOid, afterOid] = (records[at] ?? "").slice(1).split(" ");
    const { path, ignored } = fromTreePath(records[at + 1] ?? "");
    // A file that moves into or out of the annex is listed twice.
    const other = changes.get(path);
    const sides = {
      before: entryOf(beforeMode, beforeOid) ?? other?.before,
      after: entryOf(afterMode, afterOid) ?? other?.after,
    };
    changes.set(path, changeOf(path, { ...sides, ignored: ignored || !!other?.ignored }));
  }
  return [...changes.values()].sort(byPath);
}

export const byPath = (a: Change, b: Change): number => Number(a.rawPath > b.rawPath) - Number(a.rawPath < b.rawPath);

const entryOf = (mode = "", oid = ""): Entry | undefined => (mode === "000000" ? undefined : { mode, oid });

export const snapshotsGone =
  (store: ObjectStore) =>
  (cause: unknown): never => {
    if (!(cause instanceof GitError) && systemCodeOf(cause) !== "ENOENT") throw cause;
    const message = `A snapshot cannot be read from ${store.dir}; restore that directory, or start a new session.`;
    throw new HoldfastError("snapshot_failed", message, { cause });
  };
