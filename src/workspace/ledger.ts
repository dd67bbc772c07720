import { realpath, stat } from "node:fs/promises";
import { failureOf, HoldfastError, messageOf } from "../domain/errors.js";
import { ignoreMissing as unlessMissing } from "../os/files.js";
import { noteChangeTimes } from "./change-times.js";
import { type Change, changesBetween } from "./changes.js";
import { GitError } from "./git.js";
import { importTreeFiles } from "./import-files.js";
import { type ObjectStore, objectStoreOf, pinDurably, pinSnapshot, removePackMarks } from "./object-store.js";
import { rawPathOf } from "./raw-path.js";
import { takeSnapshot } from "./snapshot.js";
import { filesIn } from "./stored-files.js";
import { makeTree, toUpdate, updateTree } from "./trees.js";

export type { Change };

interface LedgerPlace {
  home: string;
  /** The same text each time: it names the store. */
  workspaceDir: string;
  sessionId: string;
  /** The files that the agent wrote. A snapshot holds them even where they are ignored. */
  written?(): Promise<string[]>;
}

/** The recorded states of one workspace. */
export interface Ledger {
  /** Records the workspace durably. Equal content gives an equal id, in any process. */
  snapshot(signal?: AbortSignal): Promise<string>;
  /** For when `snapshot` fails: records only the files of an earlier snapshot, and those that the agent wrote. */
  partialSnapshot(earlier: string): Promise<string>;
  changes(before: string, after: string): Promise<Change[]>;
}

export function openLedger({ home, workspaceDir, sessionId, written }: LedgerPlace): Ledger {
  const store = objectStoreOf(home, workspaceDir);
  let lastPinned: string | undefined;

  return {
    async snapshot(signal) {
      const root = await existingWorkspace(workspaceDir);
      const onChanged = (paths: string[]) => noteChangeTimes({ home, sessionId }, root, paths);
      const take = (useCache: boolean) =>
        store.withScratch((scratchDir) =>
          takeSnapshot({ store, home, root, scratchDir, signal }, { useCache, onChanged }),
        );
      try {
        const scanned = await take(true).catch(async (error: unknown) => {
          if (!(error instanceof GitError)) throw error;
          // A damaged cache, a stale mark or a file cut short while git compared it: this attempt meets none of them.
          await removePackMarks(store);
          return take(false);
        });
        const snapshot = await withFiles(store, scanned, { root, paths: (await written?.()) ?? [], signal });
        if (snapshot !== lastPinned) pinSnapshot(store, sessionId, snapshot);
        lastPinned = snapshot;
        return snapshot;
      } catch (cause) {
        signal?.throwIfAborted();
        const { code, message } = failureOf(cause);
        if (code !== "internal") throw new HoldfastError(code, message, { cause });
        const advice = `check that it can be read and that ${store.dir} can be written`;
        const text = `The workspace ${workspaceDir} could not be recorded (${messageOf(cause)}); ${advice}.`;
        throw new HoldfastError("snapshot_failed", text, { cause });
      }
    },
    async partialSnapshot(earlier) {
      const root = await existingWorkspace(workspaceDir);
      const known = new Map((await filesIn(store, earlier)).map(({ path, ignored }) => [path, ignored]));
      const paths = [...new Set([...known.keys(), ...((await written?.()) ?? []).map(rawPathOf)])];
      const tree = await makeTree(
        store,
        await importTreeFiles(store, { root, paths }, (path) => known.get(path) ?? true),
      );
      await pinDurably(store, sessionId, tree);
      return tree;
    },
    changes: (before, after) => changesBetween(store, before, after),
  };
}

/** Adds those of the files that the scan passed over. */
async function withFiles(
  store: ObjectStore,
  scanned: string,
  { paths, ...place }: { root: string; paths: string[]; signal?: AbortSignal },
): Promise<string> {
  if (paths.length === 0) return scanned;
  const present = new Set((await filesIn(store, scanned, paths)).map(({ path }) => path));
  const missing = paths.map(rawPathOf).filter((path) => !present.has(path));
  const files = await importTreeFiles(store, { ...place, paths: missing }, () => true);
  return updateTree(store, scanned, files.map(toUpdate));
}

/** The workspace with symlinks resolved. */
export async function existingWorkspace(workspaceDir: string): Promise<string> {
  const root = await realpath(workspaceDir).catch(unlessMissing);
  if (root && (await stat(root)).isDirectory()) return root;
  const message = `The workspace ${workspaceDir} is gone; put it back, or start a new session.`;
  throw new HoldfastError("workspace_missing", message);
}
