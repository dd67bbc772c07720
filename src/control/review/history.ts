import type { Actor, ExecutionRecord, SessionRecord, SpanRecord } from "../../domain/records.js";
import type { Queries } from "../../store/database.js";
import { loadSession } from "../../store/executions.js";
import { type FileDecision, fileDecisionsOf } from "../../store/review.js";
import { type Ledger, openLedger } from "../../workspace/ledger.js";
import { type ObjectStore, objectStoreOf } from "../../workspace/object-store.js";
import type { Control } from "../control.js";
import { findExecution } from "../reads.js";
import type { Edit } from "./edits.js";

/** An execution, with the ledger of its workspace. */
export interface Subject {
  db: Queries;
  execution: ExecutionRecord;
  session: SessionRecord;
  /** Empty until the session has a workspace, and until then it has no spans. */
  workspaceDir: string;
  ledger: Ledger;
  objects: ObjectStore;
}

export async function findSubject(control: Control, actor: Actor, executionId: string): Promise<Subject> {
  const { home, store } = control;
  const execution = await findExecution(control, actor, executionId);
  const session = await loadSession(store.db, execution.sessionId);
  const workspaceDir = session.workspaceDir ?? "";
  const ledger = openLedger({ home, workspaceDir, sessionId: session.id });
  return { db: store.db, execution, session, workspaceDir, ledger, objects: objectStoreOf(home, workspaceDir) };
}

/** Every edit of the spans, oldest first. A span that is still open counts up to now. */
export async function editsIn({ db, ledger, workspaceDir }: Subject, spans: readonly SpanRecord[]): Promise<Edit[]> {
  if (workspaceDir === "") return [];
  const decided = new Map<string, FileDecision["action"]>();
  for (const executionId of new Set(spans.map((span) => span.executionId))) {
    for (const { action, files } of await fileDecisionsOf(db, executionId)) {
      for (const { path, leases } of files) for (const lease of leases) decided.set(`${lease} ${path}`, action);
    }
  }
  const edits: Edit[] = [];
  for (const [index, span] of spans.entries()) {
    const isOpen = span.endedAt === null;
    const end = isOpen ? (spans[index + 1]?.snapshotBefore ?? (await ledger.snapshot())) : span.snapshotAfter;
    for (const change of await ledger.changes(span.snapshotBefore, end ?? span.snapshotBefore)) {
      edits.push({ ...change, span, decision: decided.get(`${span.lease} ${change.path}`) ?? null });
    }
  }
  return edits;
}
