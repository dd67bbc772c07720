import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { distPath } from "./dist.js";

/** What this install is made of. */
export interface Manifest {
  version: string;
  /** A digest of the bundles: two installs with the same one run the same bundled code. */
  build: string;
  /** The packages whose code is inside the bundles. */
  packages: { name: string; version: string }[];
  /** The packages loaded from node_modules, as found now; `version` is null for one that is not installed. */
  externals: { name: string; version: string | null }[];
}

type BuildRecord = Omit<Manifest, "externals"> & { externals: string[] };

export const readBuildRecord = (): BuildRecord => JSON.parse(readFileSync(distPath("manifest.json"), "utf8"));

// Looked up by path because a package's `exports` may hide its package.json.
function installedVersionOf(name: string): string | null {
  const folders = createRequire(distPath("cli.js")).resolve.paths(`${name}/package.json`) ?? [];
  const path = folders.map((folder) => join(folder, name, "package.json")).find((it) => existsSync(it));
  return path ? (JSON.parse(readFileSync(path, "utf8")).version ?? null) : null;
}

export function readManifest(): Manifest {
  const record = readBuildRecord();
  return { ...record, externals: record.externals.map((name) => ({ name, version: installedVersionOf(name) })) };
}
