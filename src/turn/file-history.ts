// Puts into the ledger whatever a file tool is about to destroy and no snapshot holds.

import { findOpenSpan } from "../store/review.js";
import { addSave, loadSeenVersion, loadWrittenPaths, recordFile } from "../store/workspaces.js";
import type { FileHistory } from "../tools/tool.js";
import { loadIgnoreMatcher, loadSnapshotIgnoreMatcher } from "../workspace/ignore-rules.js";
import { importTreeFiles } from "../workspace/import-files.js";
import { recordChangeTimes } from "../workspace/ledger.js";
import { openLiveFiles } from "../workspace/live-files.js";
import { computeBlobId, openObjectStore, pinDurably } from "../workspace/object-store.js";
import { type RawPath, toRawPath } from "../workspace/raw-path.js";
import { shareSnapshot } from "../workspace/sharing.js";
import { listTreeFiles, makeTree, type TreeFile } from "../workspace/trees.js";
import type { Attempt } from "./attempt.js";

export function openFileHistory(attempt: Attempt, root: string): FileHistory {
  const { store, config, session, execution, signal, write, defer } = attempt;
  const sessionId = session.id;
  const objects = openObjectStore(config.home, root);
  const seen = new Map<string, string>();
  /** What the file tools last put at each path in this turn. The journal has it, so it needs no copy. */
  const ownContent = new Map<RawPath, string>();

  async function save(top: string, paths: readonly RawPath[]): Promise<void> {
    const imported = await importTreeFiles(objects, { root, paths, signal }, () => false);
    const foreign = imported.filter(({ path, entry }) => ownContent.get(path) !== entry.oid);
    if (foreign.length === 0) return;
    const span = await findOpenSpan(store, execution.id);
    if (!span) throw new Error(`Execution ${execution.id} is changing files outside a span.`);
    const recorded = new Map(
      (await listTreeFiles(objects, span.snapshotBefore, [top])).map((file) => [file.path, file]),
    );
    const unsaved = foreign.filter(({ path, entry }) => recorded.get(path)?.entry.oid !== entry.oid);
    if (unsaved.length === 0) return;

    const live = openLiveFiles(root);
    const isIgnored = await loadIgnoreMatcher(root, (path) => live.read(path)?.content);
    const wasIgnored = await loadSnapshotIgnoreMatcher(objects, root, span.snapshotBefore);
    const written = new Set((await loadWrittenPaths(store, sessionId)).map(toRawPath));
    const files = { baseline: [] as TreeFile[], version: [] as TreeFile[] };
    for (const { path, entry } of unsaved) {
      const ignored = recorded.get(path)?.ignored ?? (isIgnored(path) || wasIgnored(path));
      const isNewToSnapshots = ignored && !recorded.has(path) && !written.has(path);
      files[isNewToSnapshots ? "baseline" : "version"].push({ path, entry, ignored });
    }
    await recordChangeTimes(
      { home: config.home, sessionId },
      root,
      files.version.map(({ path }) => path),
    );
    for (const kind of ["baseline", "version"] as const) {
      if (files[kind].length === 0) continue;
      const tree = await makeTree(objects, files[kind]);
      await pinDurably(objects, sessionId, tree);
      if (store.shared) await shareSnapshot({ blobs: store.blobs, objects, sessionId, signal }, tree, undefined);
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
