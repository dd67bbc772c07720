// One walk over the workspace, for what a sandbox must protect and no fixed list can name.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { holdsOnlySettings, holdsPrivateKey, isCredentialFile } from "../../domain/credentials.js";
import { tryOrUndefined } from "../../os/files.js";

const MAX_KEY_BYTES = 16 * 1024;
const MAX_REMEMBERED_WORKSPACES = 8;
const SLICE_MS = 10;
/** The coarsest file systems keep times to two seconds. */
const SETTLED_MS = 2000;
/** Other people's code, whose keys are test data. These are most of a workspace's files. */
const DEPENDENCIES = new Set(["node_modules", "site-packages", "__pycache__"]);
/** Where a private key turns up under a name that does not say so. A cloud's JSON key is saved near the top. */
const MAY_HOLD_KEY = /\.(?:pem|asc|crt|priv)$|(?:key|rsa|ed25519)[^/.]*$|^(?:[^/]+\/)?[^/]+\.json$/i;

/** Workspace-relative paths. */
export interface Survey {
  credentialFiles: string[];
  /** Directories that git would take for a repository, and the `.git` files and links that point to one. */
  gitDirs: string[];
  /** Directories that cannot be looked into now, but that a command could open with `chmod`. */
  closedDirs: string[];
}

/** What one directory's names tell. Paths are workspace-relative. */
interface Listing {
  /** Changes with any name in the directory. Undefined while its time is too recent to tell changes apart. */
  version: string | undefined;
  dirs: string[];
  gitDirs: string[];
  maySecret: string[];
}

/** By workspace, latest last. The walk comes before and after every command, and a build folder can be huge. */
const remembered = new Map<string, Map<string, Listing>>();

export async function surveyWorkspace(workspaceDir: string, home: string, { gitOnly = false } = {}): Promise<Survey> {
  const survey: Survey = { credentialFiles: [], gitDirs: [], closedDirs: [] };
  const earlier = remembered.get(workspaceDir);
  const listings = new Map<string, Listing>();
  const dirs = [""];
  let sliceEnd = Date.now() + SLICE_MS;
  for (const dir of dirs) {
    if (Date.now() > sliceEnd) sliceEnd = await setImmediate().then(() => Date.now() + SLICE_MS);
    const absolute = join(workspaceDir, dir);
    const stats = absolute === home ? undefined : tryOrUndefined(() => statSync(absolute));
    if (!stats) continue;
    if (stats.uid === process.getuid?.() && (stats.mode & 0o500) !== 0o500) {
      survey.closedDirs.push(dir || ".");
      continue;
    }
    const version = stats.ctimeMs < Date.now() - SETTLED_MS ? `${stats.ino} ${stats.ctimeMs}` : undefined;
    const known = earlier?.get(dir);
    const listing = version && known?.version === version ? known : list(workspaceDir, dir, version);
    listings.set(dir, listing);
    for (const below of listing.dirs) dirs.push(below);
    survey.gitDirs.push(...listing.gitDirs);
    for (const path of gitOnly ? [] : listing.maySecret)
      if (isSecret(workspaceDir, path)) survey.credentialFiles.push(path);
  }
  remembered.delete(workspaceDir);
  remembered.set(workspaceDir, listings);
  for (const oldest of [...remembered.keys()].slice(0, -MAX_REMEMBERED_WORKSPACES)) remembered.delete(oldest);
  return { ...survey, credentialFiles: survey.credentialFiles.sort(), gitDirs: survey.gitDirs.sort() };
}

function list(workspaceDir: string, dir: string, version: string | undefined): Listing {
  const entries = tryOrUndefined(() => readdirSync(join(workspaceDir, dir), { withFileTypes: true }));
  const listing: Listing = { version: entries && version, dirs: [], gitDirs: [], maySecret: [] };
  const has = (wanted: string) => entries?.some(({ name }) => name === wanted);
  if (has("HEAD") && (has("commondir") || (has("objects") && has("refs")))) listing.gitDirs.push(dir || ".");
  for (const entry of entries ?? []) {
    const path = dir ? `${dir}/${entry.name}` : entry.name;
    if (entry.name === ".git") listing.gitDirs.push(path);
    else if (entry.isDirectory()) listing.dirs.push(...(DEPENDENCIES.has(entry.name) ? [] : [path]));
    else if (isCredentialFile(path) || MAY_HOLD_KEY.test(path)) listing.maySecret.push(path);
  }
  return listing;
}

function isSecret(workspaceDir: string, path: string): boolean {
  const file = join(workspaceDir, path);
  const content = tryOrUndefined(() => {
    const stats = statSync(file);
    return stats.isFile() && stats.size <= MAX_KEY_BYTES ? readFileSync(file) : undefined;
  });
  if (isCredentialFile(path)) return !content || !holdsOnlySettings(path, content);
  return content !== undefined && holdsPrivateKey(content);
}
