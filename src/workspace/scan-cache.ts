// What the last snapshot saw, so that the next reads only what changed. Losing it costs time and nothing else.
// Each caller works on a private copy and publishes by a rename, so no caller can hold up another.
import { linkSync, readdirSync, readFileSync } from "node:fs";
import { readdir, rename, rm, utimes, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { ignoreMissing } from "../os/files.js";
import { EMPTY_SNAPSHOT, type ObjectStore } from "./object-store.js";

const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000;
/** The coarsest file times in use. */
const TIME_GRAIN_MS = 2000;

const scanStateSchema = z.object({
  snapshot: z.string(),
  /** A digest of what decides which files are inside, apart from the workspace's own `.gitignore` files. */
  rulesVersion: z.string(),
  nestedRepositories: z.array(z.string()),
  /** Whether the repository around the workspace ignores all of it, and so has no say in it. */
  disowned: z.boolean(),
  /** Tracked files that a scan might pass over, because they are ignored. */
  forced: z.array(z.string()),
  /** Those of `forced` that are not in the index. */
  watched: z.array(z.string()),
  /** The files that stay out of the index: those whose content is not stored, and those whose names git refuses. */
  unindexed: z.array(z.object({ path: z.string(), entry: z.object({ mode: z.string(), oid: z.string() }) })),
  /** How much a scan must read because the index has no times for it. */
  unsettledCost: z.number(),
  /** Whether the index has times for any file. */
  settled: z.boolean(),
});

export type ScanState = z.infer<typeof scanStateSchema>;

export const FIRST_SCAN: ScanState = {
  snapshot: EMPTY_SNAPSHOT,
  rulesVersion: "",
  nestedRepositories: [],
  disowned: false,
  forced: [],
  watched: [],
  unindexed: [],
  unsettledCost: 0,
  settled: false,
};

export const indexPath = (dir: string): string => join(dir, "index");

/** The newest cache. Its index is put into `scratchDir`, if given. An approved command waits for this, so it blocks. */
export function loadCache(store: ObjectStore, scratchDir?: string): { dir: string; state: ScanState } | undefined {
  for (let attempt = 0; attempt < 3; attempt++) {
    try {
      const newest = readdirSync(join(store.dir, "cache")).sort().at(-1);
      if (!newest) return undefined;
      const dir = join(store.dir, "cache", newest);
      const state = scanStateSchema.parse(JSON.parse(readFileSync(join(dir, "state.json"), "utf8")));
      // Git never writes into an index. It puts a new one in its place, so a link is as private as a copy.
      if (scratchDir) linkSync(indexPath(dir), indexPath(scratchDir));
      return { dir, state };
    } catch {
      // Replaced by a newer one just now, or torn by a power cut.
    }
  }
  return undefined;
}

/** Git trusts a file's times only if they are older than the index, so date the index before the scan began. */
export async function backdateIndex(dir: string, scanStartedMs: number): Promise<void> {
  const time = new Date(scanStartedMs - TIME_GRAIN_MS);
  await utimes(indexPath(dir), time, time).catch(ignoreMissing);
}

export async function publishCache(store: ObjectStore, scratchDir: string, state: ScanState): Promise<void> {
  const cacheDir = join(store.dir, "cache");
  const replaced = await readdir(cacheDir);
  await writeFile(join(scratchDir, "state.json"), JSON.stringify(state));
  await rename(scratchDir, join(cacheDir, basename(scratchDir)));
  const abandoned = (await readdir(join(store.dir, "scratch"))).filter(
    (name) => Number.parseInt(name, 10) < Date.now() - ABANDONED_AFTER_MS,
  );
  const leftovers = [...replaced.map((name) => join("cache", name)), ...abandoned.map((name) => join("scratch", name))];
  await Promise.all(leftovers.map((path) => rm(join(store.dir, path), { recursive: true, force: true })));
}
