// Changes the workspace for a discard, or for the undoing of one.

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { ChangeDecision } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import type { SpanRecord } from "../../domain/records.js";
import { listed } from "../../domain/text.js";
import { ignoreMissing, syncDirectory } from "../../os/files.js";
import { loadFirstCommits } from "../../store/review.js";
import { describeCommits, findRemovedRepositories, listIgnored } from "../../workspace/beyond-undo.js";
import { type Change, toChange } from "../../workspace/diff.js";
import { importTreeFiles } from "../../workspace/import-files.js";
import { openLiveFiles } from "../../workspace/live-files.js";
import { GIT_MODE } from "../../workspace/object-store.js";
import { requireWorkspace } from "../../workspace/prepare.js";
import { parentDirectories, toHostPath } from "../../workspace/raw-path.js";
import { makeTree } from "../../workspace/trees.js";
import {
  CHANGED_SINCE,
  findMoves,
  type Obstacle,
  planUndo,
  type UndoStep,
  withStagedUndo,
} from "../../workspace/undo.js";
import { findRemade, findUnattributed, findUnignored, loadWrites } from "./authorship.js";
import { describeGaps, type ReviewContext } from "./context.js";
import { adjoins, type Chain, type Edit, groupChains, toNetChange } from "./edits.js";

const MAX_NAMED_OBSTACLES = 10;
const UNATTRIBUTED = "was changed during a turn, but not by one of the agent's calls";
const INTERRUPTED = "was also changed by someone else between the agent's turns";

/** Records the decision, and calls `changeFiles` as its last step before it commits. */
export type Commit = (changeFiles: () => void) => Promise<void>;

/** What a discard is to do. Nothing has been changed yet. */
export interface DiscardPlan {
  /** Each with the change to take back, whose `after` is what is on disk. */
  discarded: Map<Chain, Change>;
  /** The paths that stay, with the reason. */
  left: Map<string, string>;
  apply(commit: Commit): Promise<void>;
}

export async function planDiscard(
  subject: ReviewContext,
  chains: readonly Chain[],
  request: ChangeDecision,
): Promise<DiscardPlan> {
  // With nothing to change, the workspace need not be here.
  if (chains.length === 0) return { discarded: new Map(), left: new Map(), apply: async () => {} };
  const root = await requireWorkspace(subject.workspaceDir);
  if (request.step_back) return planStepBack(subject, root, chains);
  const discarded = new Map(chains.map((chain) => [chain, toNetChange(chain)]));
  const unignored = await findUnignored(chains, subject);
  const moved = new Set(findMoves([...discarded.values()]).values());
  const live = openLiveFiles(root);
  for (const [chain, change] of await saveLiveVersions(subject, root, await findRemade(chains, subject, live)))
    discarded.set(chain, change);
  const left = new Map<string, string>();
  for (const [chain, change] of discarded) {
    const isOnlyCopy =
      !change.before && change.after?.mode === GIT_MODE.unstored && !moved.has(change) && live.stat(change.rawPath);
    if (unignored.has(chain)) left.set(change.path, "it was ignored before, and may be yours");
    else if (isOnlyCopy)
      left.set(change.path, "it is too large or unreadable to keep a copy of, so only you can delete it");
    if (left.has(change.path)) discarded.delete(chain);
  }

  const { steps, obstacles } = await planUndo(root, [...discarded.values()]);
  const pending = new Set(steps.map(({ change }) => change.path));
  const toCheck = [...discarded.keys()].filter(([{ path }]) => pending.has(path));
  for (const chain of toCheck)
    if (groupChains(chain, (last, next) => last.foreign || adjoins(last, next)).length > 1)
      obstacles.push({ path: chain[0].path, reason: INTERRUPTED });
  const stopped = new Set(obstacles.map(({ path }) => path));
  const doubtful = request.include_unattributed ? [] : toCheck.filter(([{ path }]) => !stopped.has(path));
  for (const [{ path }] of await findUnattributed(doubtful, subject)) obstacles.push({ path, reason: UNATTRIBUTED });
  if (obstacles.length > 0) throw discardConflict(obstacles);
  return { discarded, left, apply: (commit) => applySteps(subject, { root, steps, refuse: discardConflict }, commit) };
}

/** Each chain's change up to what is on disk now, which is saved so that taking it back can be undone. */
async function saveLiveVersions(
  subject: ReviewContext,
  root: string,
  chains: readonly Chain[],
): Promise<Map<Chain, Change>> {
  const paths = chains.map(([{ rawPath }]) => rawPath);
  const found = await importTreeFiles(subject.objects, { root, paths }, () => true);
  if (found.length > 0) await subject.keep(await makeTree(subject.objects, found));
  const entries = new Map(found.map(({ path, entry }) => [path, entry]));
  return new Map(
    chains.map((chain) => [
      chain,
      toChange(chain[0].rawPath, { ...toNetChange(chain), after: entries.get(chain[0].rawPath) }),
    ]),
  );
}

/** Takes back each chain over whatever is on disk. */
async function planStepBack(subject: ReviewContext, root: string, chains: readonly Chain[]): Promise<DiscardPlan> {
  const discarded = await saveLiveVersions(subject, root, chains);
  const { steps, obstacles } = await planUndo(root, [...discarded.values()]);
  if (obstacles.length > 0) throw discardConflict(obstacles);
  return {
    discarded,
    left: new Map(),
    apply: (commit) => applySteps(subject, { root, steps, refuse: discardConflict }, commit),
  };
}

/** Makes again the changes that a discard took back. */
export async function undoDiscard(subject: ReviewContext, discarded: readonly Change[], commit: Commit): Promise<void> {
  const root = await requireWorkspace(subject.workspaceDir);
  const live = openLiveFiles(root);
  // A file that has been moved out of the way since is no obstacle.
  const reversed = discarded.map(({ rawPath, before, after, ignored }) =>
    toChange(rawPath, { before: after, after: live.stat(rawPath) && before, ignored }),
  );
  const { steps, obstacles } = await planUndo(root, reversed);
  if (obstacles.length > 0) throw undoConflict(obstacles);
  await applySteps(subject, { root, steps, refuse: undoConflict }, commit);
}

async function applySteps(
  { objects, execution }: ReviewContext,
  { root, steps, refuse }: { root: string; steps: UndoStep[]; refuse(obstacles: Obstacle[]): HoldfastError },
  commit: Commit,
): Promise<void> {
  await withStagedUndo({ store: objects, root, name: execution.id, steps }, (undo) =>
    commit(() => {
      const touched = undo.touched();
      if (touched.length > 0) throw refuse(touched.map((path) => ({ path, reason: CHANGED_SINCE })));
      undo.apply();
    }).catch((error: unknown) => {
      undo.revert();
      throw error;
    }),
  );
  const directories = new Set(["", ...steps.flatMap(({ change }) => parentDirectories(change.rawPath))]);
  for (const dir of directories) await syncDirectory(toHostPath(root, dir)).catch(ignoreMissing);
}

const describe = (obstacles: readonly Obstacle[]): string =>
  listed(
    obstacles.map(({ path, reason }) => `${JSON.stringify(path)} ${reason}`),
    MAX_NAMED_OBSTACLES,
  );

function discardConflict(obstacles: readonly Obstacle[]): HoldfastError {
  const has = (...reasons: string[]): boolean => obstacles.some(({ reason }) => reasons.includes(reason));
  const sentences = [
    `Nothing was discarded, because ${describe(obstacles)}; keep what is named here, and discard again for the rest.`,
    has(UNATTRIBUTED) &&
      "If the agent's background process made such a change, discard the file by name with --include-unattributed.",
    has(CHANGED_SINCE, INTERRUPTED) &&
      "To get such a file as it was before the agent's last change, discard it by name with --step-back.",
  ];
  return new HoldfastError("discard_conflict", sentences.filter(Boolean).join(" "));
}

const undoConflict = (obstacles: readonly Obstacle[]): HoldfastError =>
  new HoldfastError(
    "discard_conflict",
    `The discard was not undone, because ${describe(obstacles)}; move what is named here out of the way, and try again.`,
  );

// Tells a person what a discard did not take back.

const MAX_NAMED = 5;

export const quotePaths = (paths: readonly string[], most: number): string =>
  listed(
    paths.map((path) => JSON.stringify(path)),
    most,
  );

export async function describeWhatStays(
  subject: ReviewContext,
  { discarded, left }: DiscardPlan,
  { request, spans, edits }: { request: ChangeDecision; spans: readonly SpanRecord[]; edits: readonly Edit[] },
): Promise<string[]> {
  const taken = new Set([...discarded.keys()].flat());
  const paths = new Set([...taken].map(({ path }) => path));
  const stoppedAt = edits.filter((edit) => edit.foreign && !edit.decision && !taken.has(edit) && paths.has(edit.path));
  const notices = [
    ...[...left].map(([path, reason]) => `Left ${JSON.stringify(path)}: ${reason}.`),
    ...new Set(
      stoppedAt.map(({ path }) => `${JSON.stringify(path)} is back to what someone else saved while the agent worked.`),
    ),
    ...describeGaps(spans),
  ];

  const { store, execution, objects, workspaceDir } = subject;
  if (!subject.isHere || !existsSync(workspaceDir)) return notices;
  const ranCommands = (await loadWrites(subject)).some(({ path }) => path === undefined);
  const heads = await loadFirstCommits(store, execution.id);
  // A commit of work that was there before changes no file.
  const endMs = execution.endedAt ? Date.parse(execution.endedAt) : Infinity;
  const allUntilMs = ranCommands && !request.paths ? endMs : undefined;
  if (heads) notices.push(...(await describeCommits(workspaceDir, heads, { paths: [...paths], allUntilMs })));
  const removed = findRemovedRepositories(workspaceDir, heads ?? {}).map((top) => join(top, ".git"));
  if (removed.length > 0 && paths.size > 0)
    notices.push(`No copy is kept of a repository's history, so it is still gone: ${quotePaths(removed, MAX_NAMED)}.`);
  const ignored = ranCommands ? (await listIgnored(objects, workspaceDir)).filter((path) => !paths.has(path)) : [];
  if (ignored.length > 0)
    notices.push(`Whatever commands changed in ignored files stays: ${quotePaths(ignored, MAX_NAMED)}.`);
  return notices;
}
