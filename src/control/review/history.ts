import { describeIncomplete } from "../../api/review.js";
import { findHostId } from "../../config/home.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import type { Actor, SaveRecord, SessionRecord, SpanRecord } from "../../domain/records.js";
import { listFileDecisions } from "../../store/review.js";
import { loadSession } from "../../store/sessions.js";
import type { Store } from "../../store/store.js";
import { findSavedWorkspace, loadSaves, loadWrittenPaths } from "../../store/workspaces.js";
import { listChanges } from "../../workspace/diff.js";
import { loadSnapshotIgnoreMatcher } from "../../workspace/ignore-rules.js";
import { loadChangeTimes, openLedger } from "../../workspace/ledger.js";
import { openLiveFiles } from "../../workspace/live-files.js";
import { type ObjectStore, openObjectStore } from "../../workspace/object-store.js";
import { fetchSnapshots, keepTree } from "../../workspace/sharing.js";
import { listTreeFiles } from "../../workspace/trees.js";
import type { Control } from "../control.js";
import { findExecution } from "../executions.js";
import { type Chain, chainsOf, decidedEdits, type Edit, editKey, splitAtSaves } from "./edits.js";
import { findUnignored, unattributedAmong } from "./unattributed.js";

/** An execution, with the snapshots of its workspace. */
export interface Subject {
  store: Store;
  execution: ExecutionRecord;
  session: SessionRecord;
  /** Empty while the session has no workspace. */
  workspaceDir: string;
  /** Whether the workspace is in this process's home, and not on another host. */
  isHere: boolean;
  objects: ObjectStore;
  /** Makes every snapshot that has been recorded so far readable in `objects`. */
  fetch(): Promise<void>;
  /** The workspace as it is now or, from another host, as it was last saved. */
  latestSnapshot(): Promise<string | undefined>;
  /** Keeps a tree that no span names for as long as the session, on every host. */
  keep(tree: string): Promise<void>;
  /** The times at which files changed, as far as this host has seen them. */
  changeTimes(): Promise<Map<string, number[]>>;
}

export async function findSubject(control: Control, actor: Actor, executionId: string): Promise<Subject> {
  const { home, store } = control;
  const execution = await findExecution(control, actor, executionId);
  const session = await loadSession(store, execution.sessionId);
  const { id: sessionId } = session;
  const workspaceDir = session.workspaceDir ?? "";
  const isHere = !store.shared || (workspaceDir !== "" && session.hostId === findHostId(home));
  const objects = openObjectStore(home, isHere ? workspaceDir : sessionId);
  const sharing = { blobs: store.blobs, objects, sessionId };
  const written = () => loadWrittenPaths(store, sessionId);
  return {
    ...{ store, execution, session, workspaceDir, isHere, objects },
    changeTimes: () => loadChangeTimes({ home, sessionId }),
    fetch: async () => (isHere ? undefined : fetchSnapshots(sharing)),
    latestSnapshot: async () =>
      isHere
        ? openLedger({ home, workspaceDir, sessionId, written }).snapshot()
        : (await findSavedWorkspace(store, sessionId))?.detail.snapshot,
    keep: (tree) => keepTree(sharing, tree, store),
  };
}

/** Every edit of the spans, oldest first. A span that is still open counts up to now. */
export async function editsIn(subject: Subject, spans: readonly SpanRecord[]): Promise<Edit[]> {
  if (spans.length === 0) return [];
  const { store, execution } = subject;
  // Before the saves are read: an ignored file without its save would look as if the agent had written all of it.
  const latest = spans.at(-1)?.endedAt === null ? await subject.latestSnapshot() : undefined;
  const saves: SaveRecord[] = [];
  const decided = new Map<string, Edit["decision"]>();
  for (const executionId of new Set(spans.map((span) => span.executionId))) {
    saves.push(...(await loadSaves(store, executionId)));
    for (const { action, files } of await listFileDecisions(store, executionId)) {
      for (const key of files.flatMap(decidedEdits))
        decided.set(`${executionId} ${key}`, action === "undo" ? null : action);
    }
  }
  await subject.fetch();

  const edits: Edit[] = [];
  for (const [index, span] of spans.entries()) {
    const end =
      span.endedAt === null
        ? (spans[index + 1]?.snapshotBefore ?? latest)
        : (span.snapshotAfter ?? span.detail?.partialSnapshot);
    const own = saves.filter(({ executionId, lease }) => executionId === span.executionId && lease === span.lease);
    for (const edit of await editsInSpan(subject, span, { end: end ?? span.snapshotBefore, saves: own })) {
      edits.push({ ...edit, decision: decided.get(`${span.executionId} ${editKey(edit)}`) ?? null });
    }
  }
  const saved = edits.filter(({ until }) => until?.executionId === execution.id).map((edit): Chain => [edit]);
  for (const [edit] of await unattributedAmong(saved, subject)) edit.foreign = true;
  return withoutUnignoring(edits, subject);
}

/** Where a file stopped being ignored and was then changed, what it held at first is the version to go back to. */
async function withoutUnignoring(edits: Edit[], subject: Subject): Promise<Edit[]> {
  const own = edits.filter(({ span }) => span.executionId === subject.execution.id);
  const changedAgain = chainsOf(own).filter((chain) => chain.length > 1);
  const dropped = new Set<Edit>();
  for (const [first, ...later] of await findUnignored(changedAgain, subject)) {
    dropped.add(first);
    for (const edit of later) edit.ignored = true;
  }
  return edits.filter((edit) => !dropped.has(edit));
}

async function editsInSpan(
  subject: Subject,
  span: SpanRecord,
  { end, saves }: { end: string; saves: SaveRecord[] },
): Promise<Edit[]> {
  const { objects, workspaceDir, isHere } = subject;
  let changes = await listChanges(objects, span.snapshotBefore, end);
  // A file that has become ignored leaves the snapshots, but it has not been deleted.
  if (isHere && changes.some(({ rawPath }) => /(^|\/)\.gitignore$/.test(rawPath))) {
    const [isIgnored, live] = [
      await loadSnapshotIgnoreMatcher(objects, workspaceDir, end),
      openLiveFiles(workspaceDir),
    ];
    changes = changes.filter(
      ({ after, ignored, rawPath }) => after || ignored || !isIgnored(rawPath) || !live.stat(rawPath),
    );
  }
  const withFiles = [];
  for (const save of saves) withFiles.push({ save, files: await listTreeFiles(objects, save.tree) });
  const recorded = saves.length > 0 ? await listTreeFiles(objects, span.snapshotBefore) : [];
  return splitAtSaves(span, changes, { saves: withFiles, recorded });
}

/** Says why review and undo are incomplete, if they are. */
export function describeGaps(spans: readonly SpanRecord[]): string[] {
  const unrecorded = spans.filter(({ endedAt, snapshotAfter }) => endedAt !== null && snapshotAfter === null);
  return unrecorded.map(({ detail }) => describeIncomplete(detail?.failure));
}
