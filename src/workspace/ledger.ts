// The entry to this folder. A ledger records a workspace as snapshots: git trees in a private object store.
//   prepare.ts      creates, clones, restores or checks the directory
//   snapshot.ts     scans it and records what changed (with scan-cache, live-files, import-files, large-files,
//                   ignore-rules)
//   diff.ts         compares two snapshots
//   undo.ts         plans putting files back, and staged-undo.ts does it; beyond-undo.ts finds what that cannot take back
//   worktree.ts     makes a task's own checkout (with lfs); merge.ts plans bringing its changes into the user's
//   sharing.ts      carries snapshots and git history to other hosts
// Below these are object-store and trees (the ledger's git), repositories (the user's git), git (with
// special-files) and raw-path.

import { appendFile, mkdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { sessionDirectory } from "../config/home.js";
import { errorMessage, HoldfastError, toFailure } from "../domain/errors.js";
import { currentSignal, paced } from "../os/cancellation.js";
import { ignoreMissing, tryOrUndefined } from "../os/files.js";
import { listChanges } from "./diff.js";
import { GitError } from "./git.js";
import { importTreeFiles } from "./import-files.js";
import { openLiveFiles } from "./live-files.js";
import { type ObjectStore, openObjectStore, pinDurably, pinSnapshot, removeKeepFiles } from "./object-store.js";
import { requireWorkspace } from "./prepare.js";
import { type RawPath, toRawPath } from "./raw-path.js";
import { takeSnapshot } from "./snapshot.js";
import { listTreeFiles, makeTree, toUpdate, updateTree } from "./trees.js";

interface SessionLocation {
  home: string;
  sessionId: string;
}

interface LedgerOptions extends SessionLocation {
  /** The same text each time: it names the store. */
  workspaceDir: string;
  /** The files that the agent wrote. A snapshot holds them even where they are ignored. */
  written?(): Promise<string[]>;
}

export type Ledger = ReturnType<typeof openLedger>;

/** The recorded states of one workspace. */
export function openLedger({ home, workspaceDir, sessionId, written = async () => [] }: LedgerOptions) {
  const store = openObjectStore(home, workspaceDir);
  let lastPinned: string | undefined;

  return {
    /** Records the workspace durably. Equal content gives an equal id, in any process. */
    async snapshot(): Promise<string> {
      const root = await requireWorkspace(workspaceDir);
      const onChanged = (paths: string[]) => recordChangeTimes({ home, sessionId }, root, paths);
      const take = (useCache: boolean) => takeSnapshot({ store, home, root, useCache, onChanged });
      try {
        const scanned = await take(true).catch(async (error: unknown) => {
          if (!(error instanceof GitError)) throw error;
          // The retry avoids a damaged cache, a stale `.keep` file, and a file that shrank while git compared it.
          await removeKeepFiles(store);
          return take(false);
        });
        const snapshot = await addUnscannedFiles(store, scanned, { root, paths: await written() });
        if (snapshot !== lastPinned) pinSnapshot(store, sessionId, snapshot);
        lastPinned = snapshot;
        return snapshot;
      } catch (cause) {
        currentSignal()?.throwIfAborted();
        const { code, message } = toFailure(cause);
        if (code !== "internal") throw new HoldfastError(code, message, { cause });
        const advice = `check that it can be read and that ${store.dir} can be written`;
        const text = `The workspace ${workspaceDir} could not be recorded (${errorMessage(cause)}); ${advice}.`;
        throw new HoldfastError("snapshot_failed", text, { cause });
      }
    },
    /** For when `snapshot` fails: records only the files of an earlier snapshot, and those that the agent wrote. */
    async partialSnapshot(earlier: string): Promise<string> {
      const root = await requireWorkspace(workspaceDir);
      const known = new Map((await listTreeFiles(store, earlier)).map(({ path, ignored }) => [path, ignored]));
      const paths = [...new Set([...known.keys(), ...(await written()).map(toRawPath)])];
      const files = await importTreeFiles(store, { root, paths }, (path) => known.get(path) ?? true);
      const tree = await makeTree(store, files);
      await pinDurably(store, sessionId, tree);
      return tree;
    },
    changes: (before: string, after: string) => listChanges(store, before, after),
  };
}

/** Adds the files at these UTF-8 paths that the scan passed over as ignored. */
async function addUnscannedFiles(
  store: ObjectStore,
  scanned: string,
  { root, paths }: { root: string; paths: string[] },
): Promise<string> {
  if (paths.length === 0) return scanned;
  const present = new Set((await listTreeFiles(store, scanned, paths)).map(({ path }) => path));
  const missing = paths.map(toRawPath).filter((path) => !present.has(path));
  const files = await importTreeFiles(store, { root, paths: missing }, () => true);
  return updateTree(store, scanned, files.map(toUpdate));
}

const TIMES_PER_LINE = 2000;

const changeTimesSchema = z.array(z.tuple([z.string(), z.number()]));

const changeTimesPath = ({ home, sessionId }: SessionLocation): string =>
  join(sessionDirectory(home, sessionId), "change-times.jsonl");

/** A snapshot holds no times, so this logs each file's ctime, which `touch`, `cp -p` and `mv` cannot set back. */
export async function recordChangeTimes(session: SessionLocation, root: string, paths: RawPath[]): Promise<void> {
  const live = openLiveFiles(root);
  const times: [RawPath, number][] = [];
  for await (const path of paced(paths)) {
    const stats = live.stat(path);
    if (stats) times.push([path, stats.ctimeMs]);
  }
  if (times.length === 0) return;
  await mkdir(dirname(changeTimesPath(session)), { recursive: true, mode: 0o700 });
  for (let at = 0; at < times.length; at += TIMES_PER_LINE) {
    // The line feed comes first, so that a line that a crash cut short spoils no other.
    const line = `\n${JSON.stringify(times.slice(at, at + TIMES_PER_LINE))}`;
    await appendFile(changeTimesPath(session), line, { mode: 0o600 });
  }
}

/** In milliseconds, by path. */
export async function loadChangeTimes(session: SessionLocation): Promise<Map<RawPath, number[]>> {
  const text = (await readFile(changeTimesPath(session), "utf8").catch(ignoreMissing)) ?? "";
  const times = new Map<RawPath, number[]>();
  const parseLine = (line: string) => tryOrUndefined(() => changeTimesSchema.parse(JSON.parse(line))) ?? [];
  for await (const line of paced(text.split("\n")))
    for (const [path, time] of parseLine(line)) if (!times.get(path)?.push(time)) times.set(path, [time]);
  return times;
}
