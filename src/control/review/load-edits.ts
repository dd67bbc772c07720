import type { SaveRecord, SpanRecord } from "../../domain/records.js";
import { filterPaced, paced } from "../../os/cancellation.js";
import { listFileDecisions } from "../../store/review.js";
import { loadSaves } from "../../store/workspaces.js";
import { listChanges } from "../../workspace/diff.js";
import { loadSnapshotIgnoreMatcher } from "../../workspace/ignore-rules.js";
import { openLiveFiles } from "../../workspace/live-files.js";
import { fetchSnapshots } from "../../workspace/sharing.js";
import { listTreeFiles } from "../../workspace/trees.js";
import { findUnattributed, findUnignored } from "./authorship.js";
import { latestSnapshot, type ReviewContext } from "./context.js";
import { type Chain, type Edit, editKey, groupChains, listDecidedKeys, splitAtSaves } from "./edits.js";

/** Every edit of the spans, oldest first. A span that is still open counts up to now. */
export async function loadEdits(context: ReviewContext, spans: readonly SpanRecord[]): Promise<Edit[]> {
  if (spans.length === 0) return [];
  const { store, execution } = context;
  // Before the saves are read: an ignored file without its save would look as if the agent had written all of it.
  const latest = spans.at(-1)?.endedAt === null ? await latestSnapshot(context) : undefined;
  const saves: SaveRecord[] = [];
  const decided = new Map<string, Edit["decision"]>();
  for (const executionId of new Set(spans.map((span) => span.executionId))) {
    saves.push(...(await loadSaves(store, executionId)));
    for (const { action, files } of await listFileDecisions(store, executionId)) {
      for await (const file of paced(files))
        for (const key of listDecidedKeys(file))
          decided.set(`${executionId} ${key}`, action === "undo" ? null : action);
    }
  }
  if (!context.isHere) await fetchSnapshots(context);

  const edits: Edit[] = [];
  for (const [index, span] of spans.entries()) {
    const end =
      span.endedAt === null
        ? (spans[index + 1]?.snapshotBefore ?? latest)
        : (span.snapshotAfter ?? span.detail?.partialSnapshot);
    const own = saves.filter(({ executionId, lease }) => executionId === span.executionId && lease === span.lease);
    const spanEdits = await loadSpanEdits(context, span, { end: end ?? span.snapshotBefore, saves: own });
    for await (const edit of paced(spanEdits)) {
      edits.push({ ...edit, decision: decided.get(`${span.executionId} ${editKey(edit)}`) ?? null });
    }
  }
  const saved = edits.filter(({ until }) => until?.executionId === execution.id).map((edit): Chain => [edit]);
  for (const [edit] of await findUnattributed(saved, context)) edit.foreign = true;
  return dropUnignoringEdits(edits, context);
}

/** Where a file stopped being ignored and was then changed, what it held at first is the version to go back to. */
async function dropUnignoringEdits(edits: Edit[], context: ReviewContext): Promise<Edit[]> {
  const own = edits.filter(({ span }) => span.executionId === context.execution.id);
  const changedAgain = groupChains(own).filter((chain) => chain.length > 1);
  const dropped = new Set<Edit>();
  for (const [first, ...later] of await findUnignored(changedAgain, context)) {
    dropped.add(first);
    for (const edit of later) edit.ignored = true;
  }
  return edits.filter((edit) => !dropped.has(edit));
}

async function loadSpanEdits(
  context: ReviewContext,
  span: SpanRecord,
  { end, saves }: { end: string; saves: SaveRecord[] },
): Promise<Edit[]> {
  const { objects, workspaceDir, isHere } = context;
  let changes = await listChanges(objects, span.snapshotBefore, end);
  // A file that has become ignored leaves the snapshots, but it has not been deleted.
  if (isHere && changes.some(({ rawPath }) => /(^|\/)\.gitignore$/.test(rawPath))) {
    const isIgnored = await loadSnapshotIgnoreMatcher(objects, workspaceDir, end);
    const live = openLiveFiles(workspaceDir);
    changes = await filterPaced(
      changes,
      ({ after, ignored, rawPath }) => after || ignored || !isIgnored(rawPath) || !live.stat(rawPath),
    );
  }
  const withFiles = [];
  for (const save of saves) withFiles.push({ save, files: await listTreeFiles(objects, save.tree) });
  const recorded = saves.length > 0 ? await listTreeFiles(objects, span.snapshotBefore) : [];
  return splitAtSaves(span, changes, { saves: withFiles, recorded });
}
