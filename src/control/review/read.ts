import { HoldfastError } from "../../domain/errors.js";
import type { Actor } from "../../domain/records.js";
import type { FileChange, FileDiff } from "../../domain/review.js";
import type { Page } from "../../domain/wire.js";
import { maskOf } from "../../store/agents.js";
import { spansOf, spansUpTo } from "../../store/review.js";
import { patchOf, showChanges } from "../../workspace/diff.js";
import { MODE } from "../../workspace/object-store.js";
import type { Control } from "../control.js";
import { cursorKey, DEFAULT_PAGE_SIZE, type PageRequest, pageOf } from "../paging.js";
import { adjoins, chainsOf, changesAnything, editsAt, lastOf, netChangeOf } from "./edits.js";
import { editsIn, findSubject } from "./history.js";
import { unattributedAmong } from "./unattributed.js";

/** Each file of each change set, oldest change set first. */
export async function listChanges(control: Control, actor: Actor, executionId: string): Promise<Page<FileChange>> {
  const subject = await findSubject(control, actor, executionId);
  const edits = await editsIn(subject, await spansOf(subject.db, subject.execution.id));
  const items = chainsOf(edits, (last, next) => last.span.turnSeq === next.span.turnSeq)
    .filter(changesAnything)
    .sort(([a], [b]) => a.span.turnSeq - b.span.turnSeq)
    .map((chain): FileChange => {
      const { path, kind, before, after } = netChangeOf(chain);
      const { span, decision } = lastOf(chain);
      const digest = (after ?? before)?.oid ?? "";
      return { change_set_id: `${span.executionId}:${span.turnSeq}`, path, kind, digest, decision };
    });
  return { items, next_cursor: null };
}

/** What the execution has done to each file, over all of its turns, without anyone else's edits in between. */
export async function readDiff(
  control: Control,
  actor: Actor,
  executionId: string,
  { paths, cursor, limit = DEFAULT_PAGE_SIZE }: PageRequest & { paths?: readonly string[] } = {},
): Promise<Page<FileDiff>> {
  const subject = await findSubject(control, actor, executionId);
  const { db, execution, workspaceDir, objects } = subject;
  const edits = await editsIn(subject, await spansOf(db, execution.id));
  const start = cursor === undefined ? 0 : Number(cursorKey(cursor, /^\d{1,9}$/)[0]);
  const chains = chainsOf(
    paths?.length ? editsAt(edits, paths, workspaceDir) : edits,
    (last, next) => adjoins(last, next) && last.decision === next.decision,
  )
    .filter(changesAnything)
    .slice(start, start + limit + 1);
  const doubted = await unattributedAmong(chains, subject);
  const changes = chains.map((chain, index) => ({
    ...netChangeOf(chain),
    decision: chain[0].decision,
    unattributed: doubted.has(chain),
    index,
  }));
  const shown = await showChanges(objects, changes.slice(0, limit));

  const mask = await maskOf(control.store, execution);
  const rows = changes.map((change) => ({ patch: "", additions: 0, deletions: 0, ...change, ...shown[change.index] }));
  return pageOf(rows, shown.length, {
    keyOf: ({ index }) => [start + index + 1],
    itemOf: ({ path, kind, decision, patch, additions, deletions, omitted, unattributed }) => ({
      path,
      kind,
      decision,
      patch: mask.text(patch),
      additions,
      deletions,
      ...(omitted && { omitted }),
      ...(unattributed && { unattributed }),
    }),
  });
}

/** The session's work up to the end of this execution, less what was discarded, as a patch on the files it began with. */
export async function sessionPatch(control: Control, actor: Actor, executionId: string): Promise<Buffer> {
  const subject = await findSubject(control, actor, executionId);
  const spans = await spansUpTo(subject.db, subject.execution);
  const standing = (await editsIn(subject, spans)).filter(({ decision }) => decision !== "discard");
  const changes = chainsOf(standing).filter(changesAnything).map(netChangeOf);
  if (!spans[0] || changes.length === 0) return Buffer.alloc(0);
  const unstored = changes.find(({ before, after }) => [before?.mode, after?.mode].includes(MODE.unstored));
  if (unstored) {
    const message = `No patch can be made, because ${JSON.stringify(unstored.path)} is over 64 MiB or unreadable; take the files from ${subject.workspaceDir}.`;
    throw new HoldfastError("too_large", message);
  }
  const updates = changes.map(({ rawPath, after }) => [rawPath, after] as const);
  return patchOf(subject.objects, spans[0].snapshotBefore, updates);
}
