// Works out what undoing some changes takes, and what stands in its way. It only reads.
import { readdirSync, type Stats } from "node:fs";
import { basename } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { Change } from "./changes.js";
import { type LiveFiles, liveFilesOf } from "./live-files.js";
import { type Entry, MODE, sameEntry } from "./object-store.js";
import { hostPathOf, parentsOf, type RawPath } from "./raw-path.js";

export interface UndoStep {
  change: Change;
  /** What to put back; undefined to remove the file. */
  entry: Entry | undefined;
  /** The file as it was when its content was checked. */
  checked: Stats | undefined;
  /** Where the file is now, if it has no copy in the ledger and must be moved back. */
  movedTo?: RawPath;
}

export interface Obstacle {
  path: string;
  reason: string;
}

export const CHANGED_SINCE = "has been changed since";

/** No step removes or replaces a file of which the ledger has no copy. */
export async function planUndo(
  root: string,
  changes: readonly Change[],
): Promise<{ steps: UndoStep[]; obstacles: Obstacle[] }> {
  const live = liveFilesOf(root);
  const steps: UndoStep[] = [];
  const obstacles: Obstacle[] = [];
  for (const change of changes) {
    const { path, rawPath, before, after } = change;
    const checked = live.stat(rawPath);
    const now = live.read(rawPath)?.entry;
    await setImmediate();
    // Undone already: by hand, or by a discard that a crash cut short.
    if (sameEntry(now, before)) continue;
    if (!sameEntry(now, after)) obstacles.push({ path, reason: CHANGED_SINCE });
    else steps.push({ change, entry: before, checked: now && checked });
  }
  const moves = findMoves(steps.map(({ change }) => change));
  const moved = new Set([...moves].flat());
  for (const step of steps) {
    const { path, before, after } = step.change;
    step.movedTo = moves.get(step.change)?.rawPath;
    if (moved.has(step.change)) continue;
    if (before?.mode === MODE.unstored)
      obstacles.push({ path, reason: "was too large or unreadable to keep a copy of" });
    else if (after?.mode === MODE.unstored)
      obstacles.push({ path, reason: "is too large or unreadable to keep a copy of" });
  }
  const removed = new Set(steps.flatMap(({ change, entry }) => (entry ? [] : change.rawPath)));
  for (const { change, checked } of steps) {
    if (!checked && !hasRoomFor(change.rawPath, { root, live, removed })) {
      obstacles.push({ path: change.path, reason: "has another file in its way" });
    }
  }
  return { steps, obstacles };
}

/** Pairs each deleted file that has no copy with an added one of the same size and time, which is what `mv` leaves. */
export function findMoves(changes: readonly Change[]): Map<Change, Change> {
  const added = new Set(changes.filter(({ before, after }) => !before && after?.mode === MODE.unstored));
  const moves = new Map<Change, Change>();
  for (const change of changes.filter(({ before, after }) => !after && before?.mode === MODE.unstored)) {
    const twins = [...added].filter(({ after }) => sameEntry(after, change.before));
    const twin = twins.find(({ rawPath }) => basename(rawPath) === basename(change.rawPath)) ?? twins[0];
    if (twin && added.delete(twin)) moves.set(change, twin);
  }
  return moves;
}

function hasRoomFor(path: RawPath, disk: { root: string; live: LiveFiles; removed: ReadonlySet<RawPath> }): boolean {
  const { root, live, removed } = disk;
  const willBeEmpty = (at: RawPath): boolean =>
    live.stat(at)?.isDirectory()
      ? readdirSync(hostPathOf(root, at), "latin1").every((name) => willBeEmpty(`${at}/${name}`))
      : removed.has(at);
  const canBeDirectory = (at: RawPath): boolean => (live.stat(at)?.isDirectory() ?? true) || removed.has(at);
  return parentsOf(path).every(canBeDirectory) && (!live.stat(path) || willBeEmpty(path));
}
