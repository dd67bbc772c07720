// Changes the workspace for a discard, or for the undoing of one.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { ChangeDecision, ChangeOutcome } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import type { SpanRecord } from "../../domain/records.js";
import { formatList, shortId } from "../../domain/text.js";
import { filterPaced, mapPaced, paced } from "../../os/cancellation.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../../store/locked-execution.js";
import { addNote } from "../../store/notes.js";
import { type DecidedFile, type FileDecision, loadFirstCommits } from "../../store/review.js";
import { findSavedWorkspace, recordSavedWorkspace } from "../../store/workspaces.js";
import { describeCommits, findRemovedRepositories, listIgnored } from "../../workspace/beyond-undo.js";
import { type Change, toChange } from "../../workspace/diff.js";
import { importTreeFiles } from "../../workspace/import-files.js";
import { openLiveFiles } from "../../workspace/live-files.js";
import { GIT_MODE, isSameEntry } from "../../workspace/object-store.js";
import { TouchedFilesError } from "../../workspace/reversible-files.js";
import { keepTree, shareState } from "../../workspace/sharing.js";
import { applyUndo, listAttempts } from "../../workspace/staged-undo.js";
import { makeTree } from "../../workspace/trees.js";
import { CHANGED_SINCE, findMoves, type Obstacle, planUndo, type UndoPlan } from "../../workspace/undo.js";
import { findRemade, findUnattributed, findUnignored, loadWrites } from "./authorship.js";
import { describeGaps, latestSnapshot, type ReviewContext } from "./context.js";
import {
  adjoins,
  type Chain,
  type Edit,
  editKey,
  groupChains,
  lastEdit,
  listDecidedKeys,
  toDecidedFile,
  toNetChange,
} from "./edits.js";
import { atWork, type HeldWorkspace, holdWorkspace } from "./hold-workspace.js";
import { loadReplacedVersions, saveReplacedVersions } from "./replaced-versions.js";

const MAX_NOTED_PATHS = 100;
const MAX_NAMED_OBSTACLES = 10;
const MAX_NAMED_IN_NOTICE = 5;
const UNATTRIBUTED = "has a change that cannot be traced to one of the agent's calls";
const INTERRUPTED = "was also changed by someone else between the agent's turns";

/** One try at a decision, on the execution's changes as they stood when it began. */
export interface DecisionContext extends ReviewContext {
  request: ChangeDecision;
  spans: SpanRecord[];
  decisions: FileDecision[];
  edits: Edit[];
  /** Stores the decision, unless another or a turn has come between. `more` runs last in that transaction. */
  record(files: DecidedFile[], more?: (locked: LockedExecution) => Promise<void>): Promise<void>;
}

/** Each chain with the change to take back, whose `after` is what is on disk. */
type Discarded = Map<Chain, Change>;

export async function discard(context: DecisionContext, chains: readonly Chain[]): Promise<ChangeOutcome> {
  // With nothing to change, the workspace need not be here.
  const { discarded, left } =
    chains.length > 0
      ? await holdWorkspace(context, (held) => takeBack(context, held, chains))
      : { discarded: [], left: [] };
  const paths = discarded.map(([{ path }]) => path);
  const notices = [
    ...left.map(({ path, reason }) => `Left ${JSON.stringify(path)}: ${reason}.`),
    ...(await describeWhatStays(context, discarded)),
  ];
  return {
    action: "discard",
    paths,
    left_in_place: left.map(({ path }) => path),
    ...(notices.length > 0 && { notices }),
    ...(paths.length > 0 && { undo_command: `holdfast discard ${shortId(context.execution.id)} --undo` }),
  };
}

/** Makes again the changes that the latest discard took back. */
export async function undo(context: DecisionContext): Promise<ChangeOutcome> {
  const standing: FileDecision[] = [];
  for (const decision of context.decisions) {
    if (decision.action === "discard") standing.push(decision);
    else if (decision.action === "undo") standing.pop();
  }
  const files = standing.at(-1)?.files ?? [];
  const keys = new Set<string>();
  for await (const file of paced(files)) for (const key of listDecidedKeys(file)) keys.add(key);
  const edits = await filterPaced(context.edits, (edit) => keys.has(editKey(edit)));
  const changes = await mapPaced(groupChains(edits), toNetChange);
  if (changes.length === 0) {
    if ((await listAttempts(context.workspaceDir, context.execution.id)).length === 0)
      return { action: "undo", paths: [], left_in_place: [] };
    const message = "A discard has not finished, so it cannot be undone yet; discard the same files again, then undo.";
    throw new HoldfastError("conflict", message);
  }

  const paths = changes.map(({ path }) => path);
  const note = `The user undid a discard, so these files are again as they were before it: ${quotePaths(paths, MAX_NOTED_PATHS)}.`;
  await holdWorkspace(context, async (held) => {
    const live = openLiveFiles(held.root);
    const foundByPath = new Map(files.map(({ path, found }) => [path, found]));
    const reversed = await mapPaced(changes, ({ path, rawPath, before, after, ignored }) => {
      const found = foundByPath.get(path);
      const wasOnDisk = found === undefined ? after : (found ?? undefined);
      // A file that has been moved out of the way since is no obstacle.
      return toChange(rawPath, { before: wasOnDisk, after: live.stat(rawPath) && before, ignored });
    });
    const plan = await planUndo(held.root, reversed, held.onProgress);
    refuseObstacles(context, plan.obstacles);
    await applyPlan(context, held, { plan, files, note });
  });
  return { action: "undo", paths, left_in_place: [] };
}

async function takeBack(context: DecisionContext, held: HeldWorkspace, chains: readonly Chain[]) {
  const { root, onProgress } = held;
  // A step back goes over whatever is on disk.
  const isStepBack = context.request.step_back;
  const { discarded, left } = isStepBack
    ? { discarded: await saveLiveVersions(context, root, chains), left: [] }
    : await chooseChanges(context, root, chains);
  const plan = await planUndo(root, [...discarded.values()], onProgress);
  const { steps, obstacles } = plan;
  const pending = new Set(steps.map(({ change }) => change.path));
  if (!isStepBack) {
    const toCheck = [...discarded.keys()].filter(([{ path }]) => pending.has(path));
    for await (const chain of paced(toCheck))
      if (groupChains(chain, (last, next) => last.foreign || adjoins(last, next)).length > 1)
        obstacles.push({ path: chain[0].path, reason: INTERRUPTED });
    const stopped = new Set(obstacles.map(({ path }) => path));
    const doubtful = context.request.include_unattributed ? [] : toCheck.filter(([{ path }]) => !stopped.has(path));
    for (const [{ path }] of await findUnattributed(doubtful, context)) obstacles.push({ path, reason: UNATTRIBUTED });
  }
  refuseObstacles(context, obstacles);

  const replaced = await loadReplacedVersions(context);
  const files = await mapPaced(discarded, ([chain, { path, after }]): DecidedFile => {
    if (pending.has(path)) {
      // A step back reads the disk, where the next attempt would find only what this one left.
      if (isStepBack || !isSameEntry(after, lastEdit(chain).after)) replaced.set(path, after ?? null);
      else replaced.delete(path);
    }
    const found = replaced.has(path) ? (replaced.get(path) ?? undefined) : after;
    return { ...toDecidedFile(chain), ...(!isSameEntry(found, lastEdit(chain).after) && { found: found ?? null }) };
  });
  await saveReplacedVersions(context, replaced);
  const paths = files.map(({ path }) => path);
  const note = `The user discarded your changes to these files, which are now as they were before those changes: ${quotePaths(paths, MAX_NOTED_PATHS)}. Do not make the changes again unless you are asked to.`;
  if (files.length > 0) await applyPlan(context, held, { plan, files, note });
  for (const path of paths) replaced.delete(path);
  await saveReplacedVersions(context, replaced);
  return { discarded: [...discarded.keys()], left };
}

/** Leaves in place what may be the user's own, and what could not be brought back. */
async function chooseChanges(context: ReviewContext, root: string, chains: readonly Chain[]) {
  const discarded = new Map(await mapPaced(chains, (chain) => [chain, toNetChange(chain)] as const));
  const unignored = await findUnignored(chains, context);
  const moved = new Set(findMoves([...discarded.values()]).values());
  const live = openLiveFiles(root);
  for (const [chain, change] of await saveLiveVersions(context, root, await findRemade(chains, context, live)))
    discarded.set(chain, change);
  const left: Obstacle[] = [];
  for await (const [chain, change] of paced(discarded)) {
    const { path, rawPath, before, after } = change;
    const isOnlyCopy = !before && after?.mode === GIT_MODE.unstored && !moved.has(change) && live.stat(rawPath);
    if (!unignored.has(chain) && !isOnlyCopy) continue;
    discarded.delete(chain);
    const reason = unignored.has(chain)
      ? "it was ignored before, and may be yours"
      : "it is too large or unreadable to keep a copy of, so only you can delete it";
    left.push({ path, reason });
  }
  return { discarded, left };
}

/** Each chain's change up to what is on disk now, which is saved so that taking it back can be undone. */
async function saveLiveVersions(context: ReviewContext, root: string, chains: readonly Chain[]): Promise<Discarded> {
  const paths = chains.map(([{ rawPath }]) => rawPath);
  const found = await importTreeFiles(context.objects, { root, paths }, () => true);
  if (found.length > 0) await keepTree(context, await makeTree(context.objects, found), context.store);
  const entries = new Map(found.map(({ path, entry }) => [path, entry]));
  const toLiveChange = (change: Change) => toChange(change.rawPath, { ...change, after: entries.get(change.rawPath) });
  return new Map(await mapPaced(chains, (chain) => [chain, toLiveChange(toNetChange(chain))] as const));
}

/** The decision is stored last. After a crash the files that have changed count as undone, so asking again goes on. */
async function applyPlan(
  context: DecisionContext,
  { root, onProgress, confirm }: HeldWorkspace,
  { plan, files, note }: { plan: UndoPlan; files: DecidedFile[]; note: string },
): Promise<void> {
  const { objects, execution, session, record } = context;
  const commit = () =>
    record(files, async (locked) => {
      await confirm(locked);
      if (locked.session.hostId !== session.hostId) throw atWork(execution.id);
      await addNote(locked, { sessionId: session.id, executionId: null, text: note });
    });
  await applyUndo({ store: objects, root, name: execution.id, plan, onProgress, commit }).catch((error: unknown) => {
    if (error instanceof TouchedFilesError)
      refuseObstacles(
        context,
        error.paths.map((path) => ({ path, reason: CHANGED_SINCE })),
      );
    throw error;
  });
  if (context.store.shared) await shareWorkspace(context);
}

/** Otherwise the discarded changes would come back when the session moves to another host. */
async function shareWorkspace(context: ReviewContext): Promise<void> {
  const { store, home, session, sessionId, execution, workspaceDir } = context;
  const last = await findSavedWorkspace(store, sessionId);
  const savedAt = store.now();
  const snapshot = await latestSnapshot(context);
  if (snapshot === undefined) return;
  const saving = { home, workspaceDir, snapshot, last: last?.detail, withEngine: false };
  const withHistory = session.workspace.kind === "managed";
  const detail = await shareState(context, { ...saving, withHistory });
  await writeExecution(store, toExecutionRef(execution), async (locked) => {
    // A turn that has begun meanwhile saves for itself.
    const current = await findSavedWorkspace(locked, sessionId);
    if (locked.session.hostId === session.hostId && current?.savedAt === last?.savedAt)
      await recordSavedWorkspace(locked, { sessionId, savedAt, detail });
  });
}

function refuseObstacles({ request }: DecisionContext, obstacles: readonly Obstacle[]): void {
  if (obstacles.length === 0) return;
  const causes = obstacles.map(({ path, reason }) => `${JSON.stringify(path)} ${reason}`);
  const because = formatList(causes, MAX_NAMED_OBSTACLES);
  if (request.action === "undo") {
    const message = `The discard was not undone, because ${because}; move what is named here out of the way, and try again.`;
    throw new HoldfastError("discard_conflict", message);
  }
  const has = (...reasons: string[]): boolean => obstacles.some(({ reason }) => reasons.includes(reason));
  const sentences = [
    `Nothing was discarded, because ${because}; keep what is named here, and discard again for the rest.`,
    has(UNATTRIBUTED) &&
      "If the agent's background process made such a change, discard the file by name with --include-unattributed.",
    has(CHANGED_SINCE, INTERRUPTED) &&
      "To get such a file as it was before the agent's last change, discard it by name with --step-back.",
  ];
  throw new HoldfastError("discard_conflict", sentences.filter(Boolean).join(" "));
}

/** Tells a person what a discard did not take back. */
async function describeWhatStays(context: DecisionContext, discarded: readonly Chain[]): Promise<string[]> {
  const { store, execution, objects, workspaceDir, request, spans, edits } = context;
  const taken = new Set(discarded.flat());
  const paths = new Set(discarded.map(([{ path }]) => path));
  const stoppedAt = edits
    .filter((edit) => edit.foreign && !edit.decision && !taken.has(edit) && paths.has(edit.path))
    .map(({ path }) => `${JSON.stringify(path)} is back to what someone else saved while the agent worked.`);
  const notices = [...new Set(stoppedAt), ...describeGaps(spans)];
  if (!context.isHere || !existsSync(workspaceDir)) return notices;
  const ranCommands = (await loadWrites(context)).some(({ path }) => path === undefined);
  const heads = await loadFirstCommits(store, execution.id);
  // A commit of work that was there before changes no file.
  const endMs = execution.endedAt ? Date.parse(execution.endedAt) : Infinity;
  const allUntilMs = ranCommands && !request.paths ? endMs : undefined;
  if (heads) notices.push(...(await describeCommits(workspaceDir, heads, { paths: [...paths], allUntilMs })));
  const removed = findRemovedRepositories(workspaceDir, heads ?? {}).map((top) => join(top, ".git"));
  if (removed.length > 0 && paths.size > 0)
    notices.push(`No copy is kept of a repository's history, so it is still gone: ${quotePaths(removed)}.`);
  const ignored = ranCommands ? (await listIgnored(objects, workspaceDir)).filter((path) => !paths.has(path)) : [];
  if (ignored.length > 0) notices.push(`Whatever commands changed in ignored files stays: ${quotePaths(ignored)}.`);
  return notices;
}

function quotePaths(paths: readonly string[], most = MAX_NAMED_IN_NOTICE): string {
  const quoted = paths.map((path) => JSON.stringify(path));
  return formatList(quoted, most);
}
