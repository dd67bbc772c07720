// Brings a worktree's result into the user's checkout, or takes it out again. Only files change, never the index or
// a ref. An apply's row is `partial` while they do, so whoever comes after a crash knows what to take back.
import type { ApplyOutcome, ApplyRequest } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import { hasEnded } from "../../domain/execution.js";
import { type ApplyRecord, findWorktree } from "../../domain/records.js";
import { formatList } from "../../domain/text.js";
import { insertApply, listApplies, removeApplies, removeApply, setApplyState } from "../../store/applies.js";
import { recordAudit } from "../../store/audit.js";
import { loadExecution } from "../../store/executions.js";
import type { Transaction } from "../../store/store.js";
import { type Change, listChanges, toChange } from "../../workspace/diff.js";
import { type Merge, planMerge, SAME_LINES } from "../../workspace/merge.js";
import { TouchedFilesError } from "../../workspace/reversible-files.js";
import { fetchSnapshots, keepTree } from "../../workspace/sharing.js";
import { applyUndo } from "../../workspace/staged-undo.js";
import { makeTree } from "../../workspace/trees.js";
import { type Obstacle, planUndo, type UndoPlan } from "../../workspace/undo.js";
import { checkOwnSession } from "../access.js";
import { operation } from "../control.js";
import { openReview } from "../review/context.js";
import { explainRefusal } from "../review/decide.js";
import { type HeldWorkspace, holdWorkspace } from "../review/hold-workspace.js";
import { formatPaths, isThrownAway, MAX_NAMED_FILES, mergeResult, type WorktreeContext } from "./result.js";

type ApplyContext = WorktreeContext & HeldWorkspace & { action: ApplyOutcome["action"]; actorName: string };

interface Done {
  changes?: Change[];
  notices: string[];
}

export const applyWorktree = operation(
  "submitter",
  async (control, caller, executionId: string, request: ApplyRequest): Promise<ApplyOutcome> => {
    const review = await openReview(control, caller, executionId);
    const { execution, session } = review;
    await checkOwnSession(control, caller, session.id);
    const worktree = findWorktree(session.workspace);
    if (!worktree) {
      const advice =
        session.workspace.kind === "directory" ? "its changes are in place" : "use `holdfast diff --patch`";
      throw new HoldfastError("conflict", `Execution ${execution.id} did not run in a worktree; ${advice}.`);
    }
    if (!hasEnded(execution.phase))
      throw new HoldfastError("conflict", `Execution ${execution.id} has not ended; wait for it or cancel it.`);

    const action = request.undo ? "undo" : "apply";
    const checkout = { ...review, workspaceDir: worktree.top, session: { ...session, workspaceDir: worktree.top } };
    const { changes = [], notices } = await holdWorkspace(checkout, (held) =>
      (request.undo ? undo : apply)({
        ...review,
        ...held,
        worktree,
        action,
        actorName: caller.name,
        markers: request.markers,
      }),
    ).catch((error: unknown) => explainRefusal(error, worktree.top));
    return { action, directory: worktree.top, files: changes.map(({ path, kind }) => ({ path, kind })), notices };
  },
);

async function apply(context: ApplyContext): Promise<Done> {
  const { store, execution, sessionId } = context;
  const applies = await listApplies(store, sessionId);
  const interrupted = applies.find(({ state }) => state === "partial");
  if (interrupted) await takeBack(context, interrupted);
  const latest = applies.findLast(({ state }) => state === "applied");
  const last = latest && (await isThrownAway(context, latest)) ? undefined : latest;
  const isSuperseded = last && (await loadExecution(store, last.executionId)).position > execution.position;
  const result = isSuperseded ? undefined : await mergeResult(context, last);
  if (!result) return { notices: [last ? "This has been applied already." : "The task changed no file."] };

  const { changes, snapshot, leftOut, marked } = result;
  const plan = await planWrites(context, result);
  const record: ApplyRecord = {
    sessionId,
    position: (last?.position ?? 0) + 1,
    executionId: execution.id,
    snapshot,
    filesBefore: await saveSide(context, changes, "before"),
    filesAfter: await saveSide(context, changes, "after"),
    state: "partial",
    createdAt: store.now(),
  };
  await keepTree(context, snapshot, store);
  await write(context, async (tx) => {
    if (!last) await removeApplies(tx, sessionId);
    await insertApply(tx, record);
  });
  await changeFiles(context, plan, (tx) => setApplyState(tx, record, "applied"));
  const notices = [
    marked.length > 0 && `Resolve the conflict markers in ${formatPaths(marked)}.`,
    leftOut.length > 0 &&
      `Left out as ignored or too large: ${formatPaths(leftOut)}. The worktree is ${context.workspaceDir}.`,
    changes.length + leftOut.length === 0 && "The checkout has these changes already.",
  ];
  return { changes, notices: notices.filter((notice) => notice !== false) };
}

async function undo(context: ApplyContext): Promise<Done> {
  const last = (await listApplies(context.store, context.sessionId)).at(-1);
  return last ? takeBack(context, last) : { notices: ["Nothing of this session is applied."] };
}

/** Merges the apply's reverse, so later edits stay. After a crash, a file that cannot be merged is left as it is. */
async function takeBack(context: ApplyContext, record: ApplyRecord): Promise<Done> {
  const { store, objects, root } = context;
  if (store.shared) await fetchSnapshots(context);
  const reverse = await listChanges(objects, record.filesAfter, record.filesBefore);
  const { changes, conflicts } = await planMerge(objects, { root, changes: reverse });
  const plan = await planWrites(context, { changes, conflicts: record.state === "partial" ? [] : conflicts });
  await write(context, (tx) => setApplyState(tx, record, "partial"));
  await changeFiles(context, plan, (tx) => removeApply(tx, record));
  return { changes, notices: conflicts.map(({ path, reason }) => `Left ${quote(path)}, which ${reason}.`) };
}

/** Writing a merge is undoing the change from the merged files to those on disk. */
async function planWrites(context: ApplyContext, { changes, conflicts }: Omit<Merge, "marked">): Promise<UndoPlan> {
  const reversed = changes.map((it) => toChange(it.rawPath, { before: it.after, after: it.before, ignored: false }));
  const plan = await planUndo(context.root, reversed, context.onProgress);
  if (conflicts.length + plan.obstacles.length > 0) throw refuse(context, [...conflicts, ...plan.obstacles]);
  return plan;
}

async function changeFiles(context: ApplyContext, plan: UndoPlan, record: (tx: Transaction) => Promise<unknown>) {
  const { objects: store, root, sessionId: name, onProgress, execution, actorName } = context;
  const commit = () =>
    write(context, async (tx) => {
      await record(tx);
      const action = context.action === "undo" ? "undo_apply" : "apply";
      const detail = { directory: root, files: plan.steps.length };
      await recordAudit(tx, { orgId: execution.orgId, executionId: execution.id, actorName, action, detail });
    });
  await applyUndo({ store, root, name, plan, onProgress, commit }).catch((error: unknown) => {
    if (!(error instanceof TouchedFilesError)) throw error;
    const touched = error.paths.map((path) => ({ path, reason: "was saved just now" }));
    throw refuse(context, touched);
  });
}

const write = ({ store, confirm }: ApplyContext, record: (tx: Transaction) => Promise<unknown>): Promise<void> =>
  store.write(async (tx) => {
    await confirm(tx);
    await record(tx);
  });

async function saveSide(context: ApplyContext, changes: Change[], side: "before" | "after"): Promise<string> {
  const files = changes.flatMap(({ rawPath: path, [side]: entry }) => (entry ? { path, entry, ignored: false } : []));
  const tree = await makeTree(context.objects, files);
  if (files.length > 0) await keepTree(context, tree, context.store);
  return tree;
}

function refuse({ action }: ApplyContext, conflicts: Obstacle[]): HoldfastError {
  const causes = formatList(
    conflicts.map(({ path, reason }) => `${quote(path)} ${reason}`),
    MAX_NAMED_FILES,
  );
  const advice = conflicts.every(({ reason }) => reason === SAME_LINES)
    ? "To get both versions and resolve them yourself, apply with --markers."
    : "Set your version aside, or discard the agent's with `holdfast discard`, and apply again.";
  const message =
    action === "undo"
      ? `Nothing was undone, because ${causes}. Take your later edits out of these files, and try again.`
      : `Nothing was applied, because ${causes}. ${advice}`;
  return new HoldfastError("apply_conflict", message);
}

const quote = (path: string): string => JSON.stringify(path);
