// Finds the paths that a snapshot must read again.
import { realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathWithin } from "../domain/containment.js";
import { digestOf } from "../domain/ids.js";
import { blobIdOf, MODE, type ObjectStore, updateIndex } from "./object-store.js";
import { type RawPath, rawPathOf, splitRecords, withOtherSpellings } from "./raw-path.js";
import {
  ignoresDirectory,
  indexVersionOf,
  outerRulesOf,
  type Repository,
  repositoriesAt,
  repositoryAround,
  trackedFiles,
} from "./repositories.js";
import { indexIn, type ScanState } from "./scan-cache.js";

export interface ScanPlace {
  store: ObjectStore;
  home: string;
  root: string;
  scratchDir: string;
  signal?: AbortSignal;
}

interface Scan {
  /** New, changed or gone since the index was written. */
  stale: RawPath[];
  /** In the index, and now ignored. */
  dropped: RawPath[];
  membership: Pick<ScanState, "rulesVersion" | "nestedRepositories" | "disowned" | "forced">;
}

const MAY_FOLD_CASE = process.platform === "darwin";
const PLACEHOLDER = { mode: MODE.file, oid: blobIdOf(Buffer.alloc(0)) };

export async function scanWorkspace(place: ScanPlace, last: ScanState): Promise<Scan> {
  const { root, signal } = place;
  const [outer, innerHome] = await Promise.all([repositoryAround(root), homeWithin(place)]);
  const outerRules = outer ? await outerRulesOf(outer, root) : [];
  const versionOf = async (nested: Repository[]): Promise<string> =>
    digestOf([innerHome, outerRules, await Promise.all([...(outer ? [outer] : []), ...nested].map(indexVersionOf))]);

  const rulesChanged = (await versionOf(await repositoriesAt(root, last.nestedRepositories))) !== last.rulesVersion;
  const disowned = rulesChanged && outer ? await ignoresDirectory(outer, root, signal) : outer && last.disowned;
  const list = await listerOf(place, disowned ? [] : outerRules, innerHome);
  const { stale: listed, entered } = await listStale(place, list);
  const stale = MAY_FOLD_CASE && listed.length > 0 ? withOtherSpellings(listed, await list("--cached")) : listed;

  if (!rulesChanged && entered.length === 0 && !stale.some((path) => /(^|\/)\.gitignore$/.test(path))) {
    const { rulesVersion, nestedRepositories, forced } = last;
    const membership = { rulesVersion, nestedRepositories, forced, disowned: last.disowned };
    return { stale: [...new Set([...stale, ...last.watched])], dropped: [], membership };
  }

  const nestedRepositories = [...new Set([...last.nestedRepositories, ...entered])];
  const nested = await repositoriesAt(root, nestedRepositories);
  // Taken before the listings, so that a change in between is seen by the next scan.
  const rulesVersion = await versionOf(nested);
  const tracked = new Set<RawPath>();
  for (const repository of outer ? [outer, ...nested] : nested) {
    for (const path of await trackedFiles(repository, root, signal)) {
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

async function homeWithin({ root, home }: ScanPlace): Promise<RawPath | undefined> {
  const inner = pathWithin(root, await realpath(home));
  return inner ? rawPathOf(inner) : undefined;
}

type List = (...selection: string[]) => Promise<RawPath[]>;

async function listerOf(place: ScanPlace, outerRules: string[], innerHome: RawPath | undefined): Promise<List> {
  const { store, root, scratchDir, signal } = place;
  // Rules on the command line outrank the workspace's own; rules from a file yield to them.
  const rules = ["--exclude-per-directory=.gitignore"];
  if (innerHome !== undefined) {
    const literal = Buffer.from(innerHome, "latin1")
      .toString()
      .replace(/[\\*?[]/g, "\\$&");
    rules.push(`--exclude=/${literal}/`);
  }
  if (outerRules.length > 0) {
    await writeFile(join(scratchDir, "exclude"), `${outerRules.join("\n")}\n`, "latin1");
    rules.push(`--exclude-from=${join(scratchDir, "exclude")}`);
  }
  const options = { index: indexIn(scratchDir), workTree: root, signal };
  return async (...selection) => splitRecords(await store.git(["ls-files", "-z", ...selection, ...rules], options));
}

/** Git stops at a nested repository unless the index has a file in it, so give it one, which then shows as gone. */
async function listStale(place: ScanPlace, list: List): Promise<{ stale: RawPath[]; entered: RawPath[] }> {
  const entered = new Set<RawPath>();
  for (;;) {
    const listed = await list("--modified", "--others");
    const closed = listed.filter((path) => path.endsWith("/") && !entered.has(path.slice(0, -1)));
    const files = listed.filter((path) => !path.endsWith("/"));
    if (closed.length === 0) return { stale: files, entered: [...entered] };
    for (const path of closed) entered.add(path.slice(0, -1));
    const placeholders = closed.map((path) => [`${path}.holdfast-placeholder`, PLACEHOLDER] as const);
    await updateIndex(place.store, placeholders, { index: indexIn(place.scratchDir), signal: place.signal });
  }
}
