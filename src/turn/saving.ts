// On a shared store, a session's state leaves the host with every snapshot, and comes back where there is none.

import { mkdir, realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { engineDirectory, filesDirectory } from "../config/home.js";
import { createQueue } from "../domain/queue.js";
import { recordFirstCommits } from "../store/review.js";
import { findSavedWorkspace, loadWrittenPaths, recordSavedWorkspace } from "../store/workspaces.js";
import { readHeads } from "../workspace/beyond-undo.js";
import { type Ledger, openLedger } from "../workspace/ledger.js";
import { openObjectStore } from "../workspace/object-store.js";
import { restoreState, shareSnapshot, shareState } from "../workspace/sharing.js";
import type { Attempt } from "./attempt.js";
import { clearLeftovers, removeAll, setAside } from "./leftovers.js";

export interface TurnLedger extends Ledger {
  /** Saves between the model's steps, so that losing the host costs one step's changes and not the turn's. */
  saveProgress(): Promise<void>;
}

/** The session's ledger. On a shared store, a snapshot is saved for other hosts before anything can refer to it. */
export function openTurnLedger(attempt: Attempt, workspaceDir: string): TurnLedger {
  const { store, config, session, write } = attempt;
  const { home } = config;
  const sessionId = session.id;
  const ledger = openLedger({ home, workspaceDir, sessionId, written: () => loadWrittenPaths(store, sessionId) });
  // Until its first call, an execution has made no commit.
  let needsHeads = attempt.execution.lastCallPosition === 0;
  async function take(signal: AbortSignal | undefined): Promise<string> {
    const snapshot = await ledger.snapshot(signal);
    if (needsHeads) {
      needsHeads = false;
      const heads = await readHeads(openObjectStore(home, workspaceDir), workspaceDir);
      attempt.defer((locked) => recordFirstCommits(locked, heads));
    }
    return snapshot;
  }
  if (!store.shared) return { ...ledger, snapshot: take, saveProgress: async () => {} };

  async function save(signal: AbortSignal | undefined, withEngine: boolean): Promise<string> {
    const savedAt = store.now();
    const [snapshot, last] = await Promise.all([take(signal), findSavedWorkspace(store, sessionId)]);
    const place = { blobs: store.blobs, objects: openObjectStore(home, workspaceDir), sessionId, signal };
    const withHistory = session.workspace.kind === "managed";
    const detail = await shareState(place, {
      home,
      workspaceDir,
      snapshot,
      last: last?.detail,
      withHistory,
      withEngine,
    });
    await write((locked) => recordSavedWorkspace(locked, { sessionId, savedAt, detail }));
    return snapshot;
  }

  // Sub-agents step side by side, and an older state must not be recorded over a newer.
  const queue = createQueue();

  return {
    changes: ledger.changes,
    async partialSnapshot(earlier) {
      const tree = await ledger.partialSnapshot(earlier);
      await shareSnapshot(
        { blobs: store.blobs, objects: openObjectStore(home, workspaceDir), sessionId },
        tree,
        earlier,
      );
      return tree;
    },
    snapshot: (signal) => queue.add(() => save(signal, true)),
    saveProgress: async () => void (await queue.add(() => save(attempt.signal, false))),
  };
}

/** Makes `dir` from what another host saved, in place of any older copy. False if nothing was ever saved. */
export async function restoreSaved(attempt: Attempt, dir: string): Promise<boolean> {
  const { store, config, session, signal, write } = attempt;
  const { home } = config;
  const saved = store.shared ? await findSavedWorkspace(store, session.id) : undefined;
  if (!saved) return false;
  await clearLeftovers(attempt, session.id);
  await removeAll(
    await write(() => setAside([dir, filesDirectory(home, session.id), engineDirectory(home, session.id)])),
  );
  // The object store is named for the real path.
  await mkdir(dirname(dir), { recursive: true, mode: 0o700 });
  const objects = openObjectStore(home, join(await realpath(dirname(dir)), basename(dir)));
  await restoreState(
    { blobs: store.blobs, objects, sessionId: session.id, signal },
    { home, dir, state: saved.detail, written: await loadWrittenPaths(store, session.id) },
  );
  return true;
}
