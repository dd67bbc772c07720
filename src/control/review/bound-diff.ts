// The files that an approval is bound to. An execution's own diff leaves out what others changed between its turns.
import type { FileDiff } from "../../api/review.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import type { ApprovalRecord } from "../../domain/records.js";
import { filterPaced, mapPaced } from "../../os/cancellation.js";
import { loadMask } from "../../store/agents.js";
import { loadApproval } from "../../store/approvals.js";
import { resolveId } from "../../store/lookup.js";
import { listSpans } from "../../store/review.js";
import { type Change, formatDiffs, listChanges } from "../../workspace/diff.js";
import { loadSnapshotIgnoreMatcher } from "../../workspace/ignore-rules.js";
import { isSameEntry } from "../../workspace/object-store.js";
import { operation } from "../control.js";
import { type PageRequest, parseCursor, toPage } from "../paging.js";
import { findUnattributed } from "./authorship.js";
import { openReview, type ReviewContext } from "./context.js";
import { loadEdits } from "./load-edits.js";
import { listNetChanges, listSides, type NetChange } from "./net-changes.js";
import { toFileDiff } from "./read.js";

/** A change without a chain is not the agent's alone. */
type BoundChange = Change & Partial<NetChange>;

/** A page of the changes from the start of the execution to the approval's snapshot. Other people's come first. */
export const readBoundDiff = operation("viewer", async (control, caller, id: string, page: PageRequest = {}) => {
  const { cursor, limit = LIMITS.api.defaultPageItems } = page;
  const approval = await loadApproval(control.store, await resolveId(control.store, "approvals", caller.orgId, id));
  const context = await openReview(control, caller, approval.executionId);
  const start = cursor === undefined ? 0 : Number(parseCursor(cursor, /^\d{1,9}$/)[0]);
  const changes = (await listBoundChanges(context, approval)).slice(start, start + limit + 1);
  const doubted = await findUnattributed(
    changes.flatMap(({ chain }) => (chain ? [chain] : [])),
    context,
  );
  const marked = changes.map((change, index) => ({
    ...change,
    index,
    unattributed: !change.chain || doubted.has(change.chain),
  }));
  const shown = await formatDiffs(context.objects, marked.slice(0, limit));
  const mask = await loadMask(context.store, context.execution);
  return toPage(
    [marked],
    shown.length,
    ({ index }) => [start + index + 1],
    (change): FileDiff => ({
      ...toFileDiff(change, shown[change.index], mask),
      decision: null,
      version: computeDigest([approval.snapshot, change.path]).slice(0, 32),
    }),
  );
});

async function listBoundChanges(context: ReviewContext, approval: ApprovalRecord): Promise<BoundChange[]> {
  const { store, objects, workspaceDir } = context;
  const all = await listSpans(store, approval.executionId);
  const spans = all.filter(({ endedAt }) => endedAt !== null && endedAt <= approval.createdAt);
  const base = spans[0]?.snapshotBefore;
  if (!base) return [];
  const rows = await listNetChanges(objects, await loadEdits(context, spans));
  const bound = new Map((await listChanges(objects, base, approval.snapshot)).map((it) => [it.rawPath, it]));

  // The agent's rows know which content must stay hidden, so they stand wherever they lead to what is bound.
  const isWhole = ({ rawPath, before, after, ignored }: NetChange): boolean => {
    const whole = bound.get(rawPath);
    if (ignored) return isSameEntry(whole?.after, after);
    return whole !== undefined && isSameEntry(whole.before, before) && isSameEntry(whole.after, after);
  };
  const own = await filterPaced(rows, (row) => listSides(row).every(isWhole));
  for (const { rawPath } of own.flatMap(listSides)) bound.delete(rawPath);
  if (bound.size === 0) return own;

  const wasIgnored = await loadSnapshotIgnoreMatcher(objects, workspaceDir, base);
  const others = await mapPaced(bound.values(), (it) => ({ ...it, ignored: it.ignored || wasIgnored(it.rawPath) }));
  return [...others, ...own];
}
