import { describeIncomplete } from "../../api/review.js";
import { findHostId } from "../../config/home.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import type { Actor, SessionRecord, SpanRecord } from "../../domain/records.js";
import { loadSession } from "../../store/sessions.js";
import type { Store } from "../../store/store.js";
import { findSavedWorkspace, loadWrittenPaths } from "../../store/workspaces.js";
import { loadChangeTimes, openLedger } from "../../workspace/ledger.js";
import { type ObjectStore, openObjectStore } from "../../workspace/object-store.js";
import { fetchSnapshots, keepTree } from "../../workspace/sharing.js";
import type { Control } from "../control.js";
import { findExecution } from "../executions.js";

/** An execution, with the snapshots of its workspace. */
export interface ReviewContext {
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

export async function openReview(control: Control, actor: Actor, executionId: string): Promise<ReviewContext> {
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

/** Says why review and undo are incomplete, if they are. */
export function describeGaps(spans: readonly SpanRecord[]): string[] {
  const unrecorded = spans.filter(({ endedAt, snapshotAfter }) => endedAt !== null && snapshotAfter === null);
  return unrecorded.map(({ detail }) => describeIncomplete(detail?.failure));
}
