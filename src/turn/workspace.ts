// A turn's workspace: making and locking it, its snapshots, and saving what a file tool would destroy.

import { managedWorkspacePath } from "../config/home.js";
import { createQueue } from "../domain/queue.js";
import { paced } from "../os/cancellation.js";
import { findOpenSpan, recordFirstCommits } from "../store/review.js";
import { recordBranch } from "../store/search.js";
import {
  addSave,
  findSavedWorkspace,
  loadSeenVersion,
  loadWrittenPaths,
  lockWorkspace,
  recordFile,
  recordSavedWorkspace,
} from "../store/workspaces.js";
import type { FileHistory } from "../tools/tool.js";
import { readHeads } from "../workspace/beyond-undo.js";
import { describeCheckout } from "../workspace/checkout.js";
import { loadIgnoreMatcher, loadSnapshotIgnoreMatcher } from "../workspace/ignore-rules.js";
import { importTreeFiles } from "../workspace/import-files.js";
import { openLedger, recordChangeTimes } from "../workspace/ledger.js";
import { openLiveFiles } from "../workspace/live-files.js";
import { computeBlobId, openObjectStore } from "../workspace/object-store.js";
import { createManagedWorkspace, requireWorkspace } from "../workspace/prepare.js";
import { type RawPath, toRawPath } from "../workspace/raw-path.js";
import { keepTree, shareSnapshot, shareState } from "../workspace/sharing.js";
import { listTreeFiles, makeTree, type TreeFile } from "../workspace/trees.js";
import { createWorktree } from "../workspace/worktree.js";
import type { LeasedTurn, TurnContext } from "./context.js";
import { restoreMovedSession } from "./session-move.js";
import { waitForDirectory } from "./waits.js";
import { announceWorktree } from "./worktree.js";

/** Makes the workspace if the session has none yet, and locks it. Undefined if the execution has to wait for it. */
export async function acquireWorkspace(turn: LeasedTurn, environment: Record<string, string>) {
  const { config, hostId, write } = turn;
  const dir = await requireWorkspace(turn.session.workspaceDir ?? (await makeWorkspace(turn, environment)));
  return write(
    async (locked) => {
      if (locked.session.workspaceDir === null) {
        locked.updateSession({ workspaceDir: dir, hostId });
        announceWorktree(locked);
      }
      const blocker = await lockWorkspace(locked, hostId, dir);
      if (!blocker) return dir;
      locked.update({ stalledTurns: Math.max(0, locked.execution.stalledTurns - 1) });
      await waitForDirectory(locked, { dir, blocker, timeoutMs: config.workspaceLockTimeoutMs });
      return undefined;
    },
    { synced: false },
  );
}

async function makeWorkspace(turn: LeasedTurn, environment: Record<string, string>): Promise<string> {
  const { store, config, session } = turn;
  const { workspace } = session;
  if (workspace.kind === "directory") return workspace.path;
  const dir = managedWorkspacePath(config.workspaceRootDir, session.id);
  const saved = store.shared && (await findSavedWorkspace(store, session.id));
  if (saved) await restoreMovedSession(turn, dir, saved.detail);
  else if (workspace.worktree) await createWorktree(dir, workspace.worktree, environment);
  else await createManagedWorkspace({ dir, repo: workspace.repo, ref: workspace.ref, environment });
  return dir;
}

/** The session's ledger. On a shared store, a snapshot is saved for other hosts before anything can refer to it. */
export function openTurnLedger(turn: LeasedTurn, workspaceDir: string): TurnContext["ledger"] {
  const { store, session } = turn;
  const { home } = turn.config;
  const sessionId = session.id;
  const ledger = openLedger({ home, workspaceDir, sessionId, written: () => loadWrittenPaths(store, sessionId) });
  const objects = openObjectStore(home, workspaceDir);
  // Until its first call, an execution has made no commit.
  let needsHeads = turn.execution.lastCallPosition === 0;
  let knownBranch = turn.execution.branch;
  async function takeSnapshot(): Promise<string> {
    const snapshot = await ledger.snapshot();
    const { branch } = await describeCheckout(session.workspace, workspaceDir);
    if (branch !== knownBranch) turn.defer((locked) => recordBranch(locked, branch));
    knownBranch = branch;
    if (needsHeads) {
      needsHeads = false;
      const heads = await readHeads(objects, workspaceDir);
      turn.defer((locked) => recordFirstCommits(locked, heads));
    }
    return snapshot;
  }
  if (!store.shared) return { ...ledger, snapshot: takeSnapshot, saveProgress: async () => {} };

  const sharing = { blobs: store.blobs, objects, sessionId };
  async function save({ withEngine }: { withEngine: boolean }): Promise<string> {
    const savedAt = store.now();
    const [snapshot, last] = await Promise.all([takeSnapshot(), findSavedWorkspace(store, sessionId)]);
    const withHistory = session.workspace.kind === "managed";
    const options = { home, workspaceDir, snapshot, last: last?.detail, withHistory, withEngine };
    const detail = await shareState(sharing, options);
    await turn.write((locked) => recordSavedWorkspace(locked, { sessionId, savedAt, detail }));
    return snapshot;
  }

  // Sub-agents step side by side, and an older state must not be recorded over a newer.
  const queue = createQueue();
  return {
    changes: ledger.changes,
    async partialSnapshot(earlier) {
      const tree = await ledger.partialSnapshot(earlier);
      await shareSnapshot(sharing, tree, earlier);
      return tree;
    },
    snapshot: () => queue.add(() => save({ withEngine: true })),
    saveProgress: async () => void (await queue.add(() => save({ withEngine: false }))),
  };
}

/** Puts into the ledger whatever a file tool is about to destroy and no snapshot holds. */
export function openFileHistory(turn: LeasedTurn, root: string): FileHistory {
  const { store, config, session, execution, write, defer } = turn;
  const sessionId = session.id;
  const objects = openObjectStore(config.home, root);
  const seen = new Map<string, string>();
  /** What the file tools last put at each path in this turn. The journal has it, so it needs no copy. */
  const ownContent = new Map<RawPath, string>();

  async function save(top: string, paths: readonly RawPath[]): Promise<void> {
    const imported = await importTreeFiles(objects, { root, paths }, () => false);
    const foreign = imported.filter(({ path, entry }) => ownContent.get(path) !== entry.oid);
    if (foreign.length === 0) return;
    const span = await findOpenSpan(store, execution.id);
    if (!span) throw new Error(`Execution ${execution.id} is changing files outside a span.`);
    const before = await listTreeFiles(objects, span.snapshotBefore, [top]);
    const recorded = new Map(before.map((file) => [file.path, file]));
    const unsaved = foreign.filter(({ path, entry }) => recorded.get(path)?.entry.oid !== entry.oid);
    if (unsaved.length === 0) return;

    const live = openLiveFiles(root);
    const isIgnored = await loadIgnoreMatcher(root, (path) => live.read(path)?.content);
    const wasIgnored = await loadSnapshotIgnoreMatcher(objects, root, span.snapshotBefore);
    const written = new Set((await loadWrittenPaths(store, sessionId)).map(toRawPath));
    const files = { baseline: [] as TreeFile[], version: [] as TreeFile[] };
    for await (const { path, entry } of paced(unsaved)) {
      const ignored = recorded.get(path)?.ignored ?? (isIgnored(path) || wasIgnored(path));
      const isNewToSnapshots = ignored && !recorded.has(path) && !written.has(path);
      files[isNewToSnapshots ? "baseline" : "version"].push({ path, entry, ignored });
    }
    const changedPaths = files.version.map(({ path }) => path);
    await recordChangeTimes({ home: config.home, sessionId }, root, changedPaths);
    for (const kind of ["baseline", "version"] as const) {
      if (files[kind].length === 0) continue;
      const tree = await makeTree(objects, files[kind]);
      await keepTree({ blobs: store.blobs, objects, sessionId }, tree, store);
      await write((locked) => addSave(locked, { lease: span.lease, kind, tree }));
    }
  }

  return {
    seenVersion: async (path) => seen.get(path) ?? loadSeenVersion(store, sessionId, path),
    noteSeen(path, seenVersion) {
      if (seen.get(path) !== seenVersion) defer((locked) => recordFile(locked, path, { seenVersion }));
      seen.set(path, seenVersion);
    },
    beforeDelete: save,
    async beforeWrite(path, content) {
      await save(path, [toRawPath(path)]);
      if (!ownContent.has(toRawPath(path)))
        await write((locked) => recordFile(locked, path, { written: true }), { synced: false });
      ownContent.set(toRawPath(path), computeBlobId(content));
    },
  };
}
