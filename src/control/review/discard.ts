// Changes the workspace for a discard, or for the undoing of one.

import type { ChangeDecision } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import { listed } from "../../domain/text.js";
import { ignoreMissing, syncDirectory } from "../../os/files.js";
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
import { adjoins, type Chain, chainsOf, netChangeOf } from "./edits.js";
import type { Subject } from "./history.js";
import { findRemade, findUnignored, unattributedAmong } from "./unattributed.js";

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
  subject: Subject,
  chains: readonly Chain[],
  request: ChangeDecision,
): Promise<DiscardPlan> {
  // With nothing to change, the workspace need not be here.
  if (chains.length === 0) return { discarded: new Map(), left: new Map(), apply: async () => {} };
  const root = await requireWorkspace(subject.workspaceDir);
  if (request.step_back) return planStepBack(subject, root, chains);
  const discarded = new Map(chains.map((chain) => [chain, netChangeOf(chain)]));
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
    if (chainsOf(chain, (last, next) => last.foreign || adjoins(last, next)).length > 1)
      obstacles.push({ path: chain[0].path, reason: INTERRUPTED });
  const stopped = new Set(obstacles.map(({ path }) => path));
  const doubtful = request.include_unattributed ? [] : toCheck.filter(([{ path }]) => !stopped.has(path));
  for (const [{ path }] of await unattributedAmong(doubtful, subject)) obstacles.push({ path, reason: UNATTRIBUTED });
  if (obstacles.length > 0) throw discardConflict(obstacles);
  return { discarded, left, apply: (commit) => applySteps(subject, { root, steps, refuse: discardConflict }, commit) };
}

/** Each chain's change up to what is on disk now, which is saved so that taking it back can be undone. */
async function saveLiveVersions(subject: Subject, root: string, chains: readonly Chain[]): Promise<Map<Chain, Change>> {
  const paths = chains.map(([{ rawPath }]) => rawPath);
  const found = await importTreeFiles(subject.objects, { root, paths }, () => true);
  if (found.length > 0) await subject.keep(await makeTree(subject.objects, found));
  const entries = new Map(found.map(({ path, entry }) => [path, entry]));
  return new Map(
    chains.map((chain) => [
      chain,
      toChange(chain[0].rawPath, { ...netChangeOf(chain), after: entries.get(chain[0].rawPath) }),
    ]),
  );
}

/** Takes back each chain over whatever is on disk. */
async function planStepBack(subject: Subject, root: string, chains: readonly Chain[]): Promise<DiscardPlan> {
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
export async function undoDiscard(subject: Subject, discarded: readonly Change[], commit: Commit): Promise<void> {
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
  { objects, execution }: Subject,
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
