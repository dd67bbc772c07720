// What a worktree has to give: its changes since the last apply, merged with the user's checkout as it is now.
import { existsSync } from "node:fs";
import { HoldfastError } from "../../domain/errors.js";
import type { ApplyRecord, SpanRecord, Worktree } from "../../domain/records.js";
import { formatList } from "../../domain/text.js";
import { listSessionSpans, listSpansUpTo } from "../../store/review.js";
import { type Change, listChanges } from "../../workspace/diff.js";
import { openLiveFiles } from "../../workspace/live-files.js";
import { type Merge, planMerge } from "../../workspace/merge.js";
import { isSameEntry, isUnstored } from "../../workspace/object-store.js";
import { splitRecords } from "../../workspace/raw-path.js";
import { findRepositoryAt, queryRepository } from "../../workspace/repositories.js";
import { fetchSnapshots } from "../../workspace/sharing.js";
import { type EntryUpdate, isRefusedByGit, listTreeFiles, updateTree } from "../../workspace/trees.js";
import { latestSnapshot, type ReviewContext } from "../review/context.js";
import { groupChains, lastEdit } from "../review/edits.js";
import { loadEdits } from "../review/load-edits.js";

export const MAX_NAMED_FILES = 50;

export const formatPaths = (paths: string[]): string =>
  formatList(
    paths.map((path) => JSON.stringify(path)),
    MAX_NAMED_FILES,
  );

export interface WorktreeContext extends ReviewContext {
  worktree: Worktree;
  markers?: boolean;
}

export interface PendingResult extends Merge {
  snapshot: string;
  /** The paths that changed in the worktree and are never applied. */
  leftOut: string[];
}

/** Undefined if the worktree has not changed since `applied`, or else since it was made and set up. */
export async function mergeResult(context: WorktreeContext, applied?: ApplyRecord): Promise<PendingResult | undefined> {
  const work = await listWork(context, applied);
  if (!work || work.changes.length + work.leftOut.length === 0) return undefined;
  const merge = await planMerge(context.objects, {
    root: context.worktree.top,
    markers: context.markers,
    changes: work.changes,
    listNewFiles: () => listNewFiles(context, work.base),
  });
  return { ...merge, snapshot: work.snapshot, leftOut: work.leftOut.map(({ path }) => path) };
}

/** The worktree's changes since `applied`: those that an apply brings over, and the rest. */
export async function listWork(context: WorktreeContext, applied?: ApplyRecord) {
  const { objects, worktree, workspaceDir, isHere } = context;
  const range = await findSnapshots(context);
  if (!range) return undefined;
  const base = applied?.snapshot ?? worktree.baseSnapshot ?? range.first;
  const all = await listChanges(objects, base, range.last);
  const live = isHere && range.isLatest ? openLiveFiles(workspaceDir) : undefined;
  // A file that git has only stopped tracking leaves the snapshots as if it had been deleted.
  const isApplied = (change: Change): boolean => canCarry(change) && !(!change.after && live?.read(change.rawPath));
  return { base, snapshot: range.last, changes: all.filter(isApplied), leftOut: all.filter((it) => !isApplied(it)) };
}

const canCarry = ({ ignored, rawPath, before, after }: Change): boolean =>
  !ignored && ![before, after].some((entry) => entry && (isUnstored(entry) || isRefusedByGit(rawPath, entry)));

/** Whether the checkout has nothing left of the applies up to this one, as after `git restore` or on another branch. */
export async function isThrownAway(context: WorktreeContext, applied: ApplyRecord): Promise<boolean> {
  const { store, objects, execution, worktree } = context;
  const base = worktree.baseSnapshot ?? (await listSpansUpTo(store, execution))[0]?.snapshotBefore;
  if (!base) return false;
  if (store.shared) await fetchSnapshots(context);
  const reverse = (await listChanges(objects, applied.snapshot, base)).filter(canCarry);
  const { changes, conflicts } = await planMerge(objects, { root: worktree.top, changes: reverse });
  return reverse.length > 0 && changes.length + conflicts.length === 0;
}

/** The result is the worktree as the next execution found it, or as it is now, so discards and edits by hand count. */
async function findSnapshots(context: WorktreeContext) {
  const { store, execution, sessionId, workspaceDir, isHere } = context;
  const own = await listSpansUpTo(store, execution);
  const first = own[0]?.snapshotBefore;
  if (!first) return undefined;
  // Before the spans are read again, so that it holds nothing of a turn that begins meanwhile.
  const latest = isHere && !existsSync(workspaceDir) ? own.at(-1)?.snapshotAfter : await latestSnapshot(context);
  if (store.shared) await fetchSnapshots(context);
  const next = (await listSessionSpans(store, sessionId))[own.length]?.snapshotBefore;
  const last = next ? await withoutDiscards(context, next, own) : latest;
  if (last) return { first, last, isLatest: !next };
  throw new HoldfastError(
    "workspace_missing",
    `The worktree ${workspaceDir} is gone, and was not recorded; put it back.`,
  );
}

/** An execution's changes can still be discarded after the next one has found them. */
async function withoutDiscards(context: WorktreeContext, snapshot: string, spans: SpanRecord[]): Promise<string> {
  const entries = new Map((await listTreeFiles(context.objects, snapshot)).map(({ path, entry }) => [path, entry]));
  const updates = groupChains(await loadEdits(context, spans)).flatMap((chain): EntryUpdate[] => {
    const first = chain[chain.findLastIndex(({ decision }) => decision !== "discard") + 1];
    const isStillThere = first && !first.ignored && isSameEntry(entries.get(first.rawPath), lastEdit(chain).after);
    return isStillThere ? [[first.rawPath, first.before]] : [];
  });
  return updateTree(context.objects, snapshot, updates);
}

async function listNewFiles({ objects, worktree }: WorktreeContext, base: string) {
  const repository = await findRepositoryAt(worktree.top);
  const listing = repository && (await queryRepository(repository, ["ls-files", "-z", "-co", "--exclude-standard"]));
  const known = new Set((await listTreeFiles(objects, base)).map(({ path }) => path));
  return listing ? splitRecords(listing).filter((path) => !known.has(path)) : [];
}
