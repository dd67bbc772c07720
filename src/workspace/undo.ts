// Plans how to take changes back. It only reads; staged-undo.ts carries the plan out.
import * as fs from "node:fs";
import { basename } from "node:path";
import type { ChangeProgress } from "../api/review.js";
import { paced } from "../os/cancellation.js";
import type { Change } from "./diff.js";
import { type LiveFiles, openLiveFiles } from "./live-files.js";
import { isSameEntry, isUnstored, type TreeEntry } from "./object-store.js";
import { parentDirectories, type RawPath, toHostPath } from "./raw-path.js";

export type OnProgress = (stage: ChangeProgress["stage"], done: number, total: number) => void;

export interface UndoStep {
  change: Change;
  /** What to put back; undefined to remove the file. */
  entry: TreeEntry | undefined;
  /** The file as it was when its content was checked. */
  checked: fs.Stats | undefined;
  /** Where the file is now, if it has no copy in the ledger and must be moved back. */
  movedTo?: RawPath;
}

export interface Obstacle {
  path: string;
  reason: string;
}

export interface UndoPlan {
  steps: UndoStep[];
  obstacles: Obstacle[];
  /** The files to remove that are gone already. */
  gone: RawPath[];
}

export const CHANGED_SINCE = "has been changed since";

/** No step removes or replaces a file of which the ledger has no copy. */
export async function planUndo(root: string, changes: readonly Change[], onProgress?: OnProgress): Promise<UndoPlan> {
  const live = openLiveFiles(root);
  const steps: UndoStep[] = [];
  const obstacles: Obstacle[] = [];
  const gone: RawPath[] = [];
  for await (const [index, change] of paced(changes.entries())) {
    const { path, rawPath, before, after } = change;
    const checked = live.stat(rawPath);
    const now = live.read(rawPath)?.entry;
    onProgress?.("checking", index + 1, changes.length);
    if (!now && !before) gone.push(rawPath);
    // Undone already: by hand, or by a discard that a crash cut short.
    if (isSameEntry(now, before)) continue;
    if (!isSameEntry(now, after)) obstacles.push({ path, reason: CHANGED_SINCE });
    else steps.push({ change, entry: before, checked: now && checked });
  }
  const moves = findMoves(steps.map(({ change }) => change));
  const moved = new Set([...moves].flat());
  for await (const step of paced(steps)) {
    const { path, before, after } = step.change;
    step.movedTo = moves.get(step.change)?.rawPath;
    if (moved.has(step.change)) continue;
    if (isUnstored(before)) obstacles.push({ path, reason: "was too large or unreadable to keep a copy of" });
    else if (isUnstored(after)) obstacles.push({ path, reason: "is too large or unreadable to keep a copy of" });
  }
  const removed = new Set(steps.flatMap(({ change, entry }) => (entry ? [] : change.rawPath)));
  for await (const { change, checked } of paced(steps)) {
    if (!checked && !(await hasRoomFor(change.rawPath, { root, live, removed }))) {
      obstacles.push({ path: change.path, reason: "has another file in its way" });
    }
  }
  return { steps, obstacles, gone };
}

/** Pairs each deleted file that has no copy with an added one of the same size and time, which is what `mv` leaves. */
export function findMoves(changes: readonly Change[]): Map<Change, Change> {
  const added = new Map<string | undefined, Change[]>();
  for (const change of changes.filter(({ before, after }) => !before && isUnstored(after))) {
    if (!added.get(change.after?.oid)?.push(change)) added.set(change.after?.oid, [change]);
  }
  const moves = new Map<Change, Change>();
  for (const change of changes.filter(({ before, after }) => !after && isUnstored(before))) {
    const twins = added.get(change.before?.oid) ?? [];
    const namesake = twins.findIndex(({ rawPath }) => basename(rawPath) === basename(change.rawPath));
    const [twin] = twins.splice(Math.max(0, namesake), 1);
    if (twin) moves.set(change, twin);
  }
  return moves;
}

async function hasRoomFor(path: RawPath, disk: { root: string; live: LiveFiles; removed: ReadonlySet<RawPath> }) {
  const { root, live, removed } = disk;
  const canBeDirectory = (at: RawPath): boolean => (live.stat(at)?.isDirectory() ?? true) || removed.has(at);
  if (!parentDirectories(path).every(canBeDirectory)) return false;
  const inTheWay = live.stat(path) ? [path] : [];
  for await (const at of paced(inTheWay)) {
    if (!live.stat(at)?.isDirectory()) {
      if (!removed.has(at)) return false;
    } else for (const name of fs.readdirSync(toHostPath(root, at), "latin1")) inTheWay.push(`${at}/${name}`);
  }
  return true;
}
