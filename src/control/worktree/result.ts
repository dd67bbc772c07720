// What a worktree has to give: its changes since the last apply, merged with the user's checkout as it is now.
import { existsSync } from "node:fs";
import { HoldfastError } from "../../domain/errors.js";
import { hasEnded } from "../../domain/execution.js";
import { type ApplyRecord, findWorktree, type SpanRecord, type Worktree } from "../../domain/records.js";
import { listApplies } from "../../store/applies.js";
import { findLastExecution } from "../../store/executions.js";
import { listSessionSpans, listSpansUpTo } from "../../store/review.js";
import { findSession } from "../../store/sessions.js";
import { type Change, listChanges } from "../../workspace/diff.js";
import { openLiveFiles } from "../../workspace/live-files.js";
import { type Merge, planMerge } from "../../workspace/merge.js";
import { isSameEntry } from "../../workspace/object-store.js";
import { splitRecords } from "../../workspace/raw-path.js";
import { findRepositoryAt, queryRepository } from "../../workspace/repositories.js";
import { fetchSnapshots } from "../../workspace/sharing.js";
import { type EntryUpdate, isRefusedByGit, listTreeFiles, updateTree } from "../../workspace/trees.js";
import { hasOwnCommits } from "../../workspace/worktree.js";
import type { Control } from "../control.js";
import { latestSnapshot, openReview, type ReviewContext } from "../review/context.js";
import { groupChains, lastEdit } from "../review/edits.js";
import { loadEdits } from "../review/load-edits.js";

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
  const { objects, worktree, workspaceDir, isHere } = context;
  const range = await findSnapshots(context);
  if (!range) return undefined;
  const base = applied?.snapshot ?? worktree.baseSnapshot ?? range.first;
  const all = await listChanges(objects, base, range.last);
  if (all.length === 0) return undefined;

  const live = isHere && range.isLatest ? openLiveFiles(workspaceDir) : undefined;
  const isLeftOut = ({ ignored, rawPath, after }: Change): boolean =>
    // A file that git has only stopped tracking leaves the snapshots as if it had been deleted.
    ignored || (after ? isRefusedByGit(rawPath, after) : live?.read(rawPath) !== undefined);
  const merge = await planMerge(objects, {
    root: worktree.top,
    markers: context.markers,
    changes: all.filter((change) => !isLeftOut(change)),
    listNewFiles: () => listNewFiles(context, base),
  });
  return { ...merge, snapshot: range.last, leftOut: all.filter(isLeftOut).map(({ path }) => path) };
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

/** The execution to apply, if the session is over and has a worktree whose work deleting it would lose. */
export async function findUnappliedWork(control: Control, sessionId: string): Promise<string | undefined> {
  const session = await findSession(control.store, sessionId);
  const worktree = session && findWorktree(session.workspace);
  const last = worktree && (await findLastExecution(control.store, sessionId));
  if (!last || !hasEnded(last.phase)) return undefined;
  const review = await openReview(control, { ...last.submitter, orgId: last.orgId }, last.id);
  // What cannot be compared is not known to be safe.
  return (await hasUnappliedWork({ ...review, worktree }).catch(() => true)) ? last.id : undefined;
}

/** Work that the user took by other means, such as `git merge`, counts as applied. */
async function hasUnappliedWork(context: WorktreeContext): Promise<boolean> {
  const { store, sessionId, workspaceDir, worktree, isHere } = context;
  const applied = (await listApplies(store, sessionId)).at(-1);
  if (applied?.state === "partial") return true;
  const result = await mergeResult(context, applied);
  if (result && result.changes.length + result.conflicts.length + result.leftOut.length > 0) return true;
  return isHere && workspaceDir !== "" && hasOwnCommits(workspaceDir, worktree);
}
