// One walk over the workspace, for what a sandbox must protect and no fixed list can name.
import { type Dirent, readFileSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { holdsOnlySettings, holdsPrivateKey, isCredentialFile } from "../../domain/credential-files.js";

const MAX_KEY_BYTES = 16 * 1024;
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

export async function surveyWorkspace(workspaceDir: string, home: string, { gitOnly = false } = {}): Promise<Survey> {
  const survey: Survey = { credentialFiles: [], gitDirs: [], closedDirs: [] };
  const isSecret = (path: string): boolean => {
    const byName = isCredentialFile(path);
    const content = byName || MAY_HOLD_KEY.test(path) ? readSmallFile(join(workspaceDir, path)) : undefined;
    if (!content) return byName;
    return byName ? !holdsOnlySettings(path, content) : holdsPrivateKey(content);
  };

  async function visit(dir: string): Promise<void> {
    const absolute = join(workspaceDir, dir);
    if (absolute === home) return;
    if (isClosed(absolute)) return void survey.closedDirs.push(dir || ".");
    const entries = await readdir(absolute, { withFileTypes: true }).catch((): Dirent[] => []);
    const has = (wanted: string): boolean => entries.some(({ name }) => name === wanted);
    if (has("HEAD") && (has("commondir") || (has("objects") && has("refs")))) survey.gitDirs.push(dir || ".");
    const below: string[] = [];
    for (const entry of entries) {
      const path = dir ? `${dir}/${entry.name}` : entry.name;
      if (entry.name === ".git") survey.gitDirs.push(path);
      else if (entry.isDirectory()) below.push(...(DEPENDENCIES.has(entry.name) ? [] : [path]));
      else if (!gitOnly && isSecret(path)) survey.credentialFiles.push(path);
    }
    await Promise.all(below.map(visit));
  }

  await visit("");
  return { ...survey, credentialFiles: survey.credentialFiles.sort(), gitDirs: survey.gitDirs.sort() };
}

function isClosed(dir: string): boolean {
  try {
    const { uid, mode } = statSync(dir);
    return uid === process.getuid?.() && (mode & 0o500) !== 0o500;
  } catch {
    return false;
  }
}

function readSmallFile(path: string): Buffer | undefined {
  try {
    const stats = statSync(path);
    return stats.isFile() && stats.size <= MAX_KEY_BYTES ? readFileSync(path) : undefined;
  } catch {
    return undefined;
  }
}
