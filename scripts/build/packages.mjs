import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, sep } from "node:path";

/** `@scope/name` or `name`, from an import specifier or a path below node_modules. */
export const packageNameOf = (specifier) => specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");

function metadataIn(directory) {
  const path = join(directory, "package.json");
  if (!existsSync(path)) return undefined;
  try {
    return JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
  } catch (error) {
    throw new Error(`${path} is not valid JSON (${error.message}); install the dependencies again.`);
  }
}

/** An installed package starts right below the last node_modules, in npm's layout and in pnpm's. */
function installedDirectoryOf(file) {
  const marker = `${sep}node_modules${sep}`;
  const end = file.lastIndexOf(marker);
  if (end < 0) return undefined;
  const base = file.slice(0, end + marker.length);
  return join(base, packageNameOf(file.slice(base.length)));
}

function entriesIn(modules) {
  if (!existsSync(modules)) return [];
  return readdirSync(modules, { withFileTypes: true }).flatMap((entry) => {
    if (entry.name.startsWith(".")) return [];
    const path = join(modules, entry.name);
    return entry.name.startsWith("@") ? entriesIn(path) : [{ path, isLink: entry.isSymbolicLink() }];
  });
}

/**
 * Where the links lead that `files` could have been imported through. A linked package starts there and
 * nowhere else: the nearest package.json above a file may be that of the workspace around it.
 */
function linkTargetsOf(files) {
  const directories = new Set(files.map(dirname));
  for (const directory of directories) directories.add(dirname(directory));
  return [...directories]
    .flatMap((directory) => entriesIn(join(directory, "node_modules")))
    .filter(({ path, isLink }) => isLink && existsSync(path))
    .map(({ path }) => realpathSync(path));
}

/** Some packages ship copies of their dependencies in pnpm's layout, where only the path names each. */
function metadataFromPnpmPath(directory) {
  const [, stored, version, name] = /\/\.pnpm\/(@?[^@/]+)@(\d[^_(/]*)[^/]*\/node_modules\/(.+)$/.exec(directory) ?? [];
  return name && stored === name.replace("/", "+") ? { name, version } : undefined;
}

function describe(directory, file) {
  const { name, version, license } = (directory && (metadataIn(directory) ?? metadataFromPnpmPath(directory))) ?? {};
  if (typeof name === "string" && name && typeof version === "string" && version) {
    return { name, version, license, directory };
  }
  throw new Error(`${file} is bundled, but its package has no package.json of its own with a name and a version.`);
}

const compare = (a, b) => (a < b ? -1 : Number(a > b));

/** The packages that `sources` (real paths) belong to: one entry for each name and version, sorted. */
export function packagesOf(root, sources) {
  const realRoot = realpathSync(root);
  const own = join(realRoot, "src");
  const starts = [own, ...linkTargetsOf([join(realRoot, "package.json"), ...sources])];
  const byDirectory = new Map();
  for (const file of sources) {
    const around = [installedDirectoryOf(file), ...starts].filter((it) => it && file.startsWith(it + sep));
    const [directory] = around.sort((a, b) => b.length - a.length);
    if (directory !== own && !byDirectory.has(directory)) byDirectory.set(directory, describe(directory, file));
  }
  const unique = new Map([...byDirectory.values()].map((found) => [`${found.name}@${found.version}`, found]));
  return [...unique.values()].sort(
    (a, b) => compare(a.name, b.name) || a.version.localeCompare(b.version, "en", { numeric: true }),
  );
}
