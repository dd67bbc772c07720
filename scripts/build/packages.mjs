import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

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

/**
 * A linked package lives outside node_modules, so its path does not say where it starts. It starts at a
 * package.json only if a link of that name leads there; any other one above the file belongs to a parent.
 */
function linkedDirectoryOf(file, importers) {
  for (let directory = dirname(file); directory !== dirname(directory); directory = dirname(directory)) {
    const name = metadataIn(directory)?.name;
    if (!name) continue;
    return importers.some((importer) => resolvesTo(importer, name, directory)) ? directory : undefined;
  }
  return undefined;
}

function resolvesTo(importer, name, target) {
  for (let directory = importer; ; directory = dirname(directory)) {
    const link = join(directory, "node_modules", name);
    if (existsSync(link)) return realpathSync(link) === target;
    if (directory === dirname(directory)) return false;
  }
}

function describe(directory, file) {
  const { name, version, license } = (directory && metadataIn(directory)) ?? {};
  if (typeof name === "string" && name && typeof version === "string" && version) {
    return { name, version, license, directory };
  }
  throw new Error(`${file} is bundled, but its package has no package.json of its own with a name and a version.`);
}

const compare = (a, b) => (a < b ? -1 : Number(a > b));

/** The packages that `sources` (real paths) belong to: one entry for each name and version, sorted. */
export function packagesOf(root, sources) {
  const realRoot = realpathSync(root);
  const foreign = sources.filter((file) => !relative(realRoot, file).startsWith(`src${sep}`));
  const importers = [realRoot, ...new Set(foreign.map(dirname))];
  const byDirectory = new Map();
  for (const file of foreign) {
    const directory = installedDirectoryOf(file) ?? linkedDirectoryOf(file, importers);
    if (!byDirectory.has(directory)) byDirectory.set(directory, describe(directory, file));
  }
  const unique = new Map([...byDirectory.values()].map((found) => [`${found.name}@${found.version}`, found]));
  return [...unique.values()].sort(
    (a, b) => compare(a.name, b.name) || a.version.localeCompare(b.version, "en", { numeric: true }),
  );
}
