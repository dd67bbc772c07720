import { describeIncomplete } from "../../api/review.js";
import { findHostId } from "../../config/home.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import type { Actor, SessionRecord, SpanRecord } from "../../domain/records.js";
import { loadSession } from "../../store/sessions.js";
import type { Store } from "../../store/store.js";
import { findSavedWorkspace, loadWrittenPaths } from "../../store/workspaces.js";
import { openLedger } from "../../workspace/ledger.js";
import { openObjectStore } from "../../workspace/object-store.js";
import type { SharingContext } from "../../workspace/sharing.js";
import type { Control } from "../control.js";
import { findExecution } from "../executions.js";

/** An execution, with the snapshots of its workspace. */
export interface ReviewContext extends SharingContext {
  store: Store;
  home: string;
  execution: ExecutionRecord;
  session: SessionRecord;
  /** Empty while the session has no workspace. */
  workspaceDir: string;
  /** Whether the workspace is in this process's home, and not on another host. */
  isHere: boolean;
}

export async function openReview(control: Control, actor: Actor, executionId: string): Promise<ReviewContext> {
  const { home, store } = control;
  const execution = await findExecution(control, actor, executionId);
  const session = await loadSession(store, execution.sessionId);
  const workspaceDir = session.workspaceDir ?? "";
  const isHere = !store.shared || (workspaceDir !== "" && session.hostId === findHostId(home));
  const objects = openObjectStore(home, isHere ? workspaceDir : session.id);
  return { store, home, execution, session, workspaceDir, isHere, objects, blobs: store.blobs, sessionId: session.id };
}

/** The workspace as it is now or, from another host, as it was last saved. */
export async function latestSnapshot({ store, home, sessionId, workspaceDir, isHere }: ReviewContext) {
  if (!isHere) return (await findSavedWorkspace(store, sessionId))?.detail.snapshot;
  return openLedger({ home, workspaceDir, sessionId, written: () => loadWrittenPaths(store, sessionId) }).snapshot();
}

/** Says why review and undo are incomplete, if they are. */
export function describeGaps(spans: readonly SpanRecord[]): string[] {
  const unrecorded = spans.filter(({ endedAt, snapshotAfter }) => endedAt !== null && snapshotAfter === null);
  return unrecorded.map(({ detail }) => describeIncomplete(detail?.failure));
}
