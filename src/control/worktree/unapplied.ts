// What deleting a worktree would lose.
import { errorMessage } from "../../domain/errors.js";
import { findWorktree } from "../../domain/records.js";
import { shortId } from "../../domain/text.js";
import { listApplies } from "../../store/applies.js";
import { findLastExecution } from "../../store/executions.js";
import { findSession } from "../../store/sessions.js";
import { openLiveFiles } from "../../workspace/live-files.js";
import { isSameEntry } from "../../workspace/object-store.js";
import { hasOwnCommits } from "../../workspace/worktree.js";
import type { Control } from "../control.js";
import { openReview } from "../review/context.js";
import { formatPaths, isThrownAway, listWork, mergeResult, type WorktreeContext } from "./result.js";

/** For an idle session whose worktree holds work that is nowhere else: what that is, and how to keep it. */
export async function describeUnappliedWork(control: Control, sessionId: string): Promise<string | undefined> {
  const session = await findSession(control.store, sessionId);
  const worktree = session && findWorktree(session.workspace);
  const last = worktree && (await findLastExecution(control.store, sessionId));
  if (!last) return undefined;
  const review = await openReview(control, { ...last.submitter, orgId: last.orgId }, last.id);
  // What cannot be compared is not known to be safe.
  return describeWork({ ...review, worktree }).catch(
    (error: unknown) => `cannot be compared with ${worktree.top} (${errorMessage(error)}); put that right`,
  );
}

async function describeWork(context: WorktreeContext): Promise<string | undefined> {
  const { execution, workspaceDir, worktree, isHere } = context;
  if (await hasChangesToApply(context))
    return `holds changes that your checkout lacks; bring them over with \`holdfast apply ${shortId(execution.id)}\``;
  const checkout = openLiveFiles(worktree.top);
  const onlyThere = (await listWork(context))?.leftOut.flatMap(({ path, rawPath, after }) =>
    after && !isSameEntry(after, checkout.read(rawPath)?.entry) ? path : [],
  );
  if (onlyThere?.length)
    return `holds ${formatPaths(onlyThere)}, which apply leaves out; copy what you need from ${workspaceDir}`;
  if (isHere && workspaceDir !== "" && (await hasOwnCommits(workspaceDir, worktree)))
    return `holds commits or a stash that your repository lacks; fetch them from ${workspaceDir}`;
  return undefined;
}

/** Work that the user took by other means, such as `git merge`, counts as applied. */
async function hasChangesToApply(context: WorktreeContext): Promise<boolean> {
  const applied = (await listApplies(context.store, context.sessionId)).at(-1);
  if (applied?.state === "partial") return true;
  const result = await mergeResult(context, applied && (await isThrownAway(context, applied)) ? undefined : applied);
  return result !== undefined && result.changes.length + result.conflicts.length > 0;
}
