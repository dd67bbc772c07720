import { importFiles } from "./import-files.js";
import { liveFilesOf } from "./live-files.js";
import { type EntryUpdate, MODE, updateIndex, writeTree } from "./object-store.js";
import type { RawPath } from "./raw-path.js";
import { type ScanPlace, scanWorkspace } from "./scan.js";
import { borrowCache, FIRST_SCAN, indexIn, publishCache, type ScanState, vouchForIndex } from "./scan-cache.js";
import { isRefusedByGit, toUpdate, updateTree } from "./trees.js";

/**
 * A new entry has no times in the index, so each scan compares its content and no quick edit can hide.
 * Once that is this much to read, the times are recorded.
 */
const MAX_UNSETTLED_COST = 1024 * 1024;

interface Options {
  useCache: boolean;
  /** Hears of the files that are new or different since the last snapshot, before this one can be seen. */
  onChanged?(paths: RawPath[]): Promise<void>;
}

/** Records the workspace and returns its tree id. An unchanged workspace costs one run of git. */
export async function takeSnapshot(place: ScanPlace, { useCache, onChanged }: Options): Promise<string> {
  const { store, root, scratchDir, signal } = place;
  const startedMs = Date.now();
  const cache = useCache ? borrowCache(store, scratchDir) : undefined;
  const last = cache?.state ?? FIRST_SCAN;
  const { stale, dropped, membership } = await scanWorkspace(place, last);
  const { entries, cost } = await importFiles(store, { root, paths: stale, signal });

  const outsideIndex = new Set([...last.watched, ...last.unindexed.map(({ path }) => path)]);
  const updates: EntryUpdate[] = dropped.map((path) => [path, undefined]);
  const unindexed: ScanState["unindexed"] = [];
  const absent = new Set<string>();
  for (const [path, entry] of entries) {
    if (entry && entry.mode !== MODE.unstored && !isRefusedByGit(path, entry)) {
      updates.push([path, entry]);
      continue;
    }
    absent.add(path);
    if (entry) unindexed.push({ path, entry });
    if (!outsideIndex.has(path)) updates.push([path, undefined]);
  }

  const rulesChanged = membership.rulesVersion !== last.rulesVersion;
  if (cache && !rulesChanged && updates.length === 0 && JSON.stringify(unindexed) === JSON.stringify(last.unindexed)) {
    await vouchForIndex(cache.dir, startedMs);
    return last.snapshot;
  }

  if (cache) await onChanged?.([...entries].flatMap(([path, entry]) => (entry ? path : [])));
  const options = { index: indexIn(scratchDir), signal };
  await updateIndex(store, updates, options);
  // A checkout gives new times to files whose content ends up the same, so settle after the user's git has been busy.
  const settle = last.unsettledCost + cost > MAX_UNSETTLED_COST || (rulesChanged && last.settled);
  if (settle) await store.git(["update-index", "-q", "--refresh"], { ...options, workTree: root });
  const rest = unindexed.map((file) => toUpdate({ ...file, ignored: false }));
  const snapshot = await updateTree(store, await writeTree(store, options), rest);

  await vouchForIndex(scratchDir, startedMs);
  await publishCache(store, scratchDir, {
    ...membership,
    snapshot,
    unindexed,
    watched: membership.forced.filter((path) => absent.has(path)),
    unsettledCost: settle ? 0 : last.unsettledCost + cost,
    settled: settle || last.settled,
  });
  // Git does not list a repository while a file of the same name is in the index. That file is out now.
  const live = liveFilesOf(root);
  const hidRepository = cache && updates.some(([path, entry]) => !entry && live.stat(`${path}/.git`));
  if (!hidRepository) return snapshot;
  return store.withScratch((next) => takeSnapshot({ ...place, scratchDir: next }, { useCache, onChanged }));
}
