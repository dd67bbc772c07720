import { existingHostIdOf } from "../../config/host-id.js";
import type { Actor, ExecutionRecord, SessionRecord, SpanRecord } from "../../domain/records.js";
import type { Queries } from "../../store/database.js";
import { loadSession } from "../../store/executions.js";
import { type FileDecision, fileDecisionsOf } from "../../store/review.js";
import { savedWorkspaceOf } from "../../store/saved-workspaces.js";
import { changeTimesOf } from "../../workspace/change-times.js";
import { changesBetween } from "../../workspace/changes.js";
import { openLedger } from "../../workspace/ledger.js";
import { type ObjectStore, objectStoreOf } from "../../workspace/object-store.js";
import { fetchSnapshots } from "../../workspace/sharing/index.js";
import type { Control } from "../control.js";
import { findExecution } from "../reads.js";
import type { Edit } from "./edits.js";

/** An execution, with the snapshots of its workspace. */
export interface Subject {
  db: Queries;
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
  /** The times at which files changed, as far as this host has seen them. */
  changeTimes(): Promise<Map<string, number[]>>;
}

export async function findSubject(control: Control, actor: Actor, executionId: string): Promise<Subject> {
  const { home, store } = control;
  const execution = await findExecution(control, actor, executionId);
  const session = await loadSession(store.db, execution.sessionId);
  const { id: sessionId } = session;
  const workspaceDir = session.workspaceDir ?? "";
  const common = {
    db: store.db,
    execution,
    session,
    workspaceDir,
    changeTimes: () => changeTimesOf({ home, sessionId }),
  };
  if (!store.shared || (workspaceDir !== "" && session.hostId === existingHostIdOf(home))) {
    const latestSnapshot = () => openLedger({ home, workspaceDir, sessionId }).snapshot();
    return {
      ...common,
      isHere: true,
      objects: objectStoreOf(home, workspaceDir),
      fetch: async () => {},
      latestSnapshot,
    };
  }
  const objects = objectStoreOf(home, sessionId);
  return {
    ...common,
    isHere: false,
    objects,
    fetch: () => fetchSnapshots({ blobs: store.blobs, objects, sessionId }),
    latestSnapshot: async () => (await savedWorkspaceOf(store.db, sessionId))?.detail.snapshot,
  };
}

/** Every edit of the spans, oldest first. A span that is still open counts up to now. */
export async function editsIn(subject: Subject, spans: readonly SpanRecord[]): Promise<Edit[]> {
  if (spans.length === 0) return [];
  const { db, objects } = subject;
  const latest = spans.at(-1)?.endedAt === null ? await subject.latestSnapshot() : undefined;
  await subject.fetch();
  const decided = new Map<string, FileDecision["action"]>();
  for (const executionId of new Set(spans.map((span) => span.executionId))) {
    for (const { action, files } of await fileDecisionsOf(db, executionId)) {
      for (const { path, leases } of files) for (const lease of leases) decided.set(`${lease} ${path}`, action);
    }
  }
  const edits: Edit[] = [];
  for (const [index, span] of spans.entries()) {
    const isOpen = span.endedAt === null;
    const end = isOpen ? (spans[index + 1]?.snapshotBefore ?? latest) : span.snapshotAfter;
    for (const change of await changesBetween(objects, span.snapshotBefore, end ?? span.snapshotBefore)) {
      edits.push({ ...change, span, decision: decided.get(`${span.lease} ${change.path}`) ?? null });
    }
  }
  return edits;
}
