import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { distPath, listPackageDirectories } from "./dist.js";

/** What this install is made of. */
export interface Manifest {
  version: string;
  /** A digest of the bundles: two installs with the same one run the same bundled code. */
  build: string;
  /** The packages whose code is inside the bundles. */
  packages: { name: string; version: string }[];
  /** The packages in node_modules that it depends on, directly or not. `version` is null for one that is missing. */
  externals: { name: string; version: string | null }[];
}

type BuildRecord = Omit<Manifest, "externals"> & { externals: string[] };

export const readBuildRecord = (): BuildRecord => JSON.parse(readFileSync(distPath("manifest.json"), "utf8"));

interface PackageJson {
  version?: string | null;
  dependencies?: object;
  optionalDependencies?: object;
  peerDependencies?: object;
}

/** The package.json that `importer` gets for a name. */
function findPackage(name: string, importer: string): string | undefined {
  const candidates = listPackageDirectories(name, importer).map((directory) => join(directory, "package.json"));
  const path = candidates.find((it) => existsSync(it));
  return path && realpathSync.native(path);
}

/** The packages that `importer` gets for `names`, and all that those depend on, once for each version. */
export function listInstalled(names: string[], importer: string): Manifest["externals"] {
  const found = new Map<string, Manifest["externals"][number]>();
  const visited = new Set<string>();
  const visit = (name: string, path: string | undefined): void => {
    if (!path || visited.has(path)) return;
    visited.add(path);
    const { version = null, ...declared }: PackageJson = JSON.parse(readFileSync(path, "utf8"));
    found.set(`${name} ${version}`, { name, version });
    const needed = { ...declared.dependencies, ...declared.optionalDependencies, ...declared.peerDependencies };
    for (const next of Object.keys(needed)) visit(next, findPackage(next, path));
  };
  for (const name of names) {
    const path = findPackage(name, importer);
    if (!path) found.set(name, { name, version: null });
    visit(name, path);
  }
  return [...found].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
}

export function readManifest(): Manifest {
  const record = readBuildRecord();
  return { ...record, externals: listInstalled(record.externals, distPath("cli.js")) };
}
