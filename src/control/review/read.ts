import type { Page } from "../../api/common.js";
import type { ChangeStatus, FileChange, FileDiff, ReviewPage } from "../../api/review.js";
import { holdsPrivateKey, isCredentialFile } from "../../domain/credentials.js";
import { HoldfastError } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import type { Mask } from "../../domain/mask.js";
import type { SpanRecord } from "../../domain/records.js";
import { formatBytes } from "../../domain/text.js";
import { filterPaced, mapPaced } from "../../os/cancellation.js";
import { loadMask } from "../../store/agents.js";
import { listOpenCalls } from "../../store/calls.js";
import { findDiscardProgress } from "../../store/discards.js";
import { countFileDecisions, listSpans, listSpansUpTo } from "../../store/review.js";
import {
  type Change,
  createPatch,
  findRenames,
  formatDiffs,
  type ShownChange,
  type ShownDiff,
} from "../../workspace/diff.js";
import { GIT_MODE } from "../../workspace/object-store.js";
import { formatDiffPath } from "../../workspace/raw-path.js";
import { isRefusedByGit, readBlobs } from "../../workspace/trees.js";
import { operation } from "../control.js";
import { findExecution } from "../executions.js";
import { type PageRequest, parseCursor, toPage } from "../paging.js";
import { findUnattributed } from "./authorship.js";
import { describeGaps, openReview, type ReviewContext } from "./context.js";
import { changesAnything, groupChains, lastEdit, selectEdits, toNetChange } from "./edits.js";
import { loadEdits } from "./load-edits.js";
import { computeVersion, listNetChanges, listSides, type NetChange } from "./net-changes.js";

const KEPT_LISTING_MS = 30_000;

type DiffQuery = PageRequest & { paths?: readonly string[] };

/** Each file of each change set, oldest change set first. */
export const listChanges = operation("viewer", async (control, caller, executionId: string) => {
  const context = await openReview(control, caller, executionId);
  const spans = await listSpans(context.store, context.execution.id);
  const edits = await loadEdits(context, spans);
  const chains = groupChains(edits, (last, next) => !last.foreign && last.span.turnSeq === next.span.turnSeq)
    .filter(changesAnything)
    .sort(([a], [b]) => a.span.turnSeq - b.span.turnSeq);
  const changes = await mapPaced(chains, (chain) => ({ ...lastEdit(chain), ...toNetChange(chain) }));
  const renames = await findRenames(context.objects, changes);
  const items = await mapPaced(changes, (change): FileChange => {
    const { path, kind, before, after, span, decision, ignored } = change;
    const digest = (after ?? before)?.oid ?? "";
    const from = renames.get(change);
    const marks = { ...(from && { renamed_from: from.path }), ...(ignored && { ignored }) };
    return { change_set_id: `${span.executionId}:${span.turnSeq}`, path, kind, digest, decision, ...marks };
  });
  return withGaps({ items, next_cursor: null }, spans);
});

async function loadNetChanges(context: ReviewContext, spans: readonly SpanRecord[], paths: DiffQuery["paths"]) {
  const edits = await loadEdits(context, spans);
  const all = await listNetChanges(context.objects, edits);
  if (!paths?.length) return all;
  const wanted = new Set(await selectEdits(edits, paths, context.workspaceDir));
  return all.filter((change) => listSides(change).some(({ chain }) => wanted.has(chain[0])));
}

export const readChangeStatus = operation(
  "viewer",
  async (control, caller, executionId: string): Promise<ChangeStatus> => {
    const { store } = control;
    const { id, lastCallPosition, background } = await findExecution(control, caller, executionId);
    const progress = (await findDiscardProgress(store, id)) ?? null;
    const spans = await listSpans(store, id);
    // An open span counts up to now, so its diff grows with each call that ends.
    const isOpen = spans.at(-1)?.endedAt === null;
    const calls = isOpen && [lastCallPosition - (await listOpenCalls(store, id)).length, background];
    return { progress, version: computeDigest([spans, calls, await countFileDecisions(store, id)]) };
  },
);

/** The list that the latest page came from. Making it for every page would cost the square of its length. */
let lastListing: { key: string; changes: NetChange[]; expiry: NodeJS.Timeout } | undefined;

function rememberListing(key: string, changes: NetChange[]): void {
  clearTimeout(lastListing?.expiry);
  const forget = (): void => {
    lastListing = undefined;
  };
  lastListing = { key, changes, expiry: setTimeout(forget, KEPT_LISTING_MS).unref() };
}

/** A page of the execution's changes, file by file. */
export const readDiff = operation("viewer", async (control, caller, executionId: string, query?: DiffQuery) => {
  const { paths, cursor, limit = LIMITS.api.defaultPageItems } = query ?? {};
  const context = await openReview(control, caller, executionId);
  const { store, execution, objects } = context;
  const start = cursor === undefined ? 0 : Number(parseCursor(cursor, /^\d{1,9}$/)[0]);
  const spans = await listSpans(store, execution.id);
  const key = computeDigest([objects.dir, spans, await countFileDecisions(store, execution.id), paths ?? []]);
  const all = start > 0 && lastListing?.key === key ? lastListing.changes : await loadNetChanges(context, spans, paths);
  if (all.length > limit || lastListing?.key === key) rememberListing(key, all);
  const changes = all.slice(start, start + limit + 1);
  const chains = changes.map(({ chain }) => chain);
  const doubted = await findUnattributed(chains, context);
  const marked = changes.map((change, index) => ({ ...change, index, unattributed: doubted.has(change.chain) }));
  const shown = await formatDiffs(objects, marked.slice(0, limit));

  const mask = await loadMask(store, execution);
  const toDiff = (change: (typeof marked)[number]): FileDiff => ({
    ...toFileDiff(change, shown[change.index], mask),
    decision: change.decision,
    version: computeVersion(change),
  });
  const page = await toPage([marked], shown.length, ({ index }) => [start + index + 1], toDiff);
  return { ...withGaps(page, spans), total: all.length };
});

export function toFileDiff(change: ShownChange, shown: ShownDiff | undefined, mask: Mask) {
  const { path, kind, from, ignored, unattributed } = change;
  const { patch = "", additions = 0, deletions = 0, omitted } = shown ?? {};
  const diff = { patch: mask.text(patch), additions, deletions, ...(from && { renamed_from: from.path }) };
  const marks = { ...(ignored && { ignored }), ...(omitted && { omitted }), ...(unattributed && { unattributed }) };
  return { path, kind: from ? ("renamed" as const) : kind, ...diff, ...marks };
}

/** The session's work up to the end of this execution, less what was discarded, as a patch on the files it began with. */
export const readPatch = operation("viewer", async (control, caller, executionId: string) => {
  const context = await openReview(control, caller, executionId);
  const spans = await listSpansUpTo(context.store, context.execution);
  const [gap] = describeGaps(spans);
  if (gap)
    throw new HoldfastError("conflict", `No patch can be made; take the files from ${context.workspaceDir}. ${gap}`);
  const standing = (await loadEdits(context, spans)).filter(({ decision }) => decision !== "discard");
  const all = await mapPaced(groupChains(standing).filter(changesAnything), toNetChange);
  const stored = all.flatMap(({ before }) => (before && before.mode !== GIT_MODE.unstored ? before.oid : []));
  const keys = new Set<string | undefined>();
  let index = 0;
  for await (const content of readBlobs(context.objects, stored)) {
    if (holdsPrivateKey(content)) keys.add(stored[index]);
    index++;
  }
  const isLeftOut = ({ path, rawPath, ignored, before, after }: Change): boolean =>
    ignored ||
    isCredentialFile(path) ||
    keys.has(before?.oid) ||
    [before, after].some((entry) => entry && isRefusedByGit(rawPath, entry));
  const leftOut = new Set(await filterPaced(all, isLeftOut));
  const changes = all.filter((change) => !leftOut.has(change));
  const unstored = changes.find(({ before, after }) => [before?.mode, after?.mode].includes(GIT_MODE.unstored));
  if (unstored) {
    const message = `No patch can be made, because ${JSON.stringify(unstored.path)} is over ${formatBytes(LIMITS.workspace.storedFileBytes)} or unreadable; take the files from ${context.workspaceDir}.`;
    throw new HoldfastError("too_large", message);
  }
  // Git passes over whatever comes before the first file.
  const preface = [...leftOut].map(
    ({ rawPath }) => `# Changed, and left out of this patch: ${formatDiffPath(rawPath)}\n`,
  );
  const patch =
    spans[0] && changes.length > 0 ? [await createPatch(context.objects, spans[0].snapshotBefore, changes)] : [];
  return Buffer.concat([Buffer.from(preface.join("")), ...patch]);
});

function withGaps<Item>(page: Page<Item>, spans: readonly SpanRecord[]): ReviewPage<Item> {
  const [incomplete] = describeGaps(spans);
  return incomplete ? { ...page, incomplete } : page;
}
