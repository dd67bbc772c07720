import { realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { computeDigest } from "../domain/ids.js";
import { pathWithin } from "../domain/paths.js";
import { filterPaced, paced } from "../os/cancellation.js";
import { ignoresDirectory, loadOuterIgnoreRules } from "./ignore-rules.js";
import { importFiles } from "./import-files.js";
import { openLiveFiles } from "./live-files.js";
import { EMPTY_BLOB, GIT_MODE, isUnstored, type ObjectStore } from "./object-store.js";
import { type RawPath, splitRecords, toRawPath, withOtherSpellings } from "./raw-path.js";
import {
  findEnclosingRepository,
  findRepositoriesAt,
  listTrackedFiles,
  type Repository,
  readIndexVersion,
} from "./repositories.js";
import { backdateIndex, FIRST_SCAN, indexPath, loadCache, publishCache, type ScanState } from "./scan-cache.js";
import { type EntryUpdate, isRefusedByGit, toUpdate, updateIndex, updateTree, writeTree } from "./trees.js";

/**
 * A new entry has no times in the index, so each scan compares its content and no quick edit can hide.
 * Once that is this much to read, the times are recorded.
 */
const MAX_UNSETTLED_COST = 1024 * 1024;

const MAY_FOLD_CASE = process.platform === "darwin";
const PLACEHOLDER = { mode: GIT_MODE.file, oid: EMPTY_BLOB };

interface SnapshotOptions {
  store: ObjectStore;
  home: string;
  root: string;
  useCache: boolean;
  /** Called with the files that are new or different since the last snapshot, before this one can be seen. */
  onChanged(paths: RawPath[]): Promise<void>;
}

type ScanContext = SnapshotOptions & { scratchDir: string };

/** Records the workspace and returns its tree id. An unchanged workspace costs one run of git. */
export const takeSnapshot = (options: SnapshotOptions): Promise<string> =>
  options.store.withScratch((scratchDir) => recordChanges({ ...options, scratchDir }));

async function recordChanges(context: ScanContext): Promise<string> {
  const { store, root, scratchDir, useCache, onChanged } = context;
  const startedMs = Date.now();
  const cache = useCache ? loadCache(store, scratchDir) : undefined;
  const last = cache?.state ?? FIRST_SCAN;
  const { stale, dropped, membership } = await scanWorkspace(context, last);
  const { entries, cost } = await importFiles(store, { root, paths: stale });

  const outsideIndex = new Set([...last.watched, ...last.unindexed.map(({ path }) => path)]);
  const updates: EntryUpdate[] = dropped.map((path) => [path, undefined]);
  const unindexed: ScanState["unindexed"] = [];
  const absent = new Set<string>();
  for await (const [path, entry] of paced(entries)) {
    if (entry && !isUnstored(entry) && !isRefusedByGit(path, entry)) {
      updates.push([path, entry]);
      continue;
    }
    absent.add(path);
    if (entry) unindexed.push({ path, entry });
    if (!outsideIndex.has(path)) updates.push([path, undefined]);
  }

  const rulesChanged = membership.rulesVersion !== last.rulesVersion;
  if (cache && !rulesChanged && updates.length === 0 && JSON.stringify(unindexed) === JSON.stringify(last.unindexed)) {
    await backdateIndex(cache.dir, startedMs);
    return last.snapshot;
  }

  if (cache) await onChanged([...entries].flatMap(([path, entry]) => (entry ? path : [])));
  const options = { index: indexPath(scratchDir) };
  await updateIndex(store, updates, options);
  // A checkout gives new times to files whose content ends up the same, so settle after the user's git has been busy.
  const settle = last.unsettledCost + cost > MAX_UNSETTLED_COST || (rulesChanged && last.settled);
  if (settle) await store.git(["update-index", "-q", "--refresh"], { ...options, workTree: root });
  const rest = unindexed.map((file) => toUpdate({ ...file, ignored: false }));
  const snapshot = await updateTree(store, await writeTree(store, options), rest);

  await backdateIndex(scratchDir, startedMs);
  await publishCache(store, scratchDir, {
    ...membership,
    snapshot,
    unindexed,
    watched: membership.forced.filter((path) => absent.has(path)),
    unsettledCost: settle ? 0 : last.unsettledCost + cost,
    settled: settle || last.settled,
  });
  // Git does not list a repository while a file of the same name is in the index. That file is out now.
  const live = openLiveFiles(root);
  const hidRepository =
    cache && (await filterPaced(updates, ([path, entry]) => !entry && live.stat(`${path}/.git`))).length > 0;
  return hidRepository ? takeSnapshot(context) : snapshot;
}

interface Scan {
  /** New, changed or gone since the index was written. */
  stale: RawPath[];
  /** In the index, and now ignored. */
  dropped: RawPath[];
  membership: Pick<ScanState, "rulesVersion" | "nestedRepositories" | "disowned" | "forced">;
}

/** Finds the paths that a snapshot must read again. */
async function scanWorkspace(context: ScanContext, last: ScanState): Promise<Scan> {
  const { root, home } = context;
  const [outer, realHome] = await Promise.all([findEnclosingRepository(root), realpath(home)]);
  const innerHome = toRawPath(pathWithin(root, realHome) ?? "") || undefined;
  const outerRules = outer ? await loadOuterIgnoreRules(outer, root) : [];
  const withOuter = (nested: Repository[]) => (outer ? [outer, ...nested] : nested);
  const computeRulesVersion = async (nested: Repository[]): Promise<string> =>
    computeDigest([innerHome, outerRules, await Promise.all(withOuter(nested).map(readIndexVersion))]);

  const rulesChanged =
    (await computeRulesVersion(await findRepositoriesAt(root, last.nestedRepositories))) !== last.rulesVersion;
  const disowned = rulesChanged && outer ? await ignoresDirectory(outer, root) : outer && last.disowned;
  const list = await createLister(context, disowned ? [] : outerRules, innerHome);
  const { stale: listed, entered } = await listStale(context, list);
  const stale = MAY_FOLD_CASE && listed.length > 0 ? withOtherSpellings(listed, await list("--cached")) : listed;

  if (!rulesChanged && entered.length === 0 && !stale.some((path) => /(^|\/)\.gitignore$/.test(path))) {
    return { stale: [...new Set([...stale, ...last.watched])], dropped: [], membership: last };
  }

  const nestedRepositories = [...new Set([...last.nestedRepositories, ...entered])];
  const nested = await findRepositoriesAt(root, nestedRepositories);
  // Taken before the listings, so that a change in between is seen by the next scan.
  const rulesVersion = await computeRulesVersion(nested);
  const tracked = new Set<RawPath>();
  for (const repository of withOuter(nested)) {
    for await (const path of paced(await listTrackedFiles(repository, root))) {
      if (innerHome === undefined || !path.startsWith(`${innerHome}/`)) tracked.add(path);
    }
  }
  const isFirst = last.rulesVersion === "";
  const [indexed, ignored] = isFirst ? [[], []] : await Promise.all([list("--cached"), list("--cached", "--ignored")]);
  const seen = new Set([...indexed, ...stale]);
  const unseen = [...tracked].filter((path) => !seen.has(path));
  const dropped = new Set(ignored.filter((path) => !tracked.has(path)));
  const forced = [...unseen, ...ignored.filter((path) => tracked.has(path))];
  return {
    stale: [...stale.filter((path) => !dropped.has(path)), ...unseen],
    dropped: [...dropped],
    membership: { rulesVersion, nestedRepositories, disowned: disowned ?? false, forced },
  };
}

type ListFiles = (...selection: string[]) => Promise<RawPath[]>;

async function createLister(context: ScanContext, outerRules: string[], innerHome?: RawPath): Promise<ListFiles> {
  const { store, root, scratchDir } = context;
  // Rules on the command line outrank the workspace's own; rules from a file yield to them.
  const rules = ["--exclude-per-directory=.gitignore"];
  if (innerHome !== undefined) {
    const name = Buffer.from(innerHome, "latin1").toString();
    rules.push(`--exclude=/${name.replace(/[\\*?[]/g, "\\$&")}/`);
  }
  if (outerRules.length > 0) {
    await writeFile(join(scratchDir, "exclude"), `${outerRules.join("\n")}\n`, "latin1");
    rules.push(`--exclude-from=${join(scratchDir, "exclude")}`);
  }
  const options = { index: indexPath(scratchDir), workTree: root };
  return async (...selection) => splitRecords(await store.git(["ls-files", "-z", ...selection, ...rules], options));
}

/** Git stops at a nested repository unless the index has a file in it, so give it one, which then shows as gone. */
async function listStale(context: ScanContext, list: ListFiles): Promise<{ stale: RawPath[]; entered: RawPath[] }> {
  const entered = new Set<RawPath>();
  for (;;) {
    const listed = await list("--modified", "--others");
    const closed = listed.filter((path) => path.endsWith("/") && !entered.has(path.slice(0, -1)));
    const files = listed.filter((path) => !path.endsWith("/"));
    if (closed.length === 0) return { stale: files, entered: [...entered] };
    for (const path of closed) entered.add(path.slice(0, -1));
    const placeholders = closed.map((path) => [`${path}.holdfast-placeholder`, PLACEHOLDER] as const);
    await updateIndex(context.store, placeholders, { index: indexPath(context.scratchDir) });
  }
}
