import { existsSync, lstatSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import type { AgentDefinition, StdioServerDefinition } from "../domain/agent-definition.js";
import { pathWithin } from "../domain/paths.js";
import { isFile, tryOrUndefined } from "../os/files.js";
import { decodeText } from "../os/text.js";
import { foldPath, isAtOrBelow, isOutside, listPathSuffixes } from "./match.js";

/** Configuration that makes git, Holdfast or an engine run programs. */
const CONFIGURATION = [
  ".git/hooks",
  ".git/config",
  ".git/config.worktree",
  ".git/commondir",
  ".holdfast",
  ".mcp.json",
  "mcp.json",
  ".vscode/mcp.json",
  ".cursor",
  ".claude",
  ".codex",
  ".gemini",
  ".opencode",
  "opencode.json",
  "opencode.jsonc",
];

const GIT_CONFIGURATION = /(?:^|\/)\.git\/(?:.*\/)?(?:hooks(?:\/|$)|(?:config|config\.worktree|commondir)$)/s;

interface ProtectedPathSources {
  workspaceDir: string;
  home?: string;
  /** Absolute. */
  agentFile?: string;
  /** Its MCP servers start unasked, so the workspace files that they are started from count as configuration. */
  agent?: AgentDefinition;
}

/**
 * The files and directories that an agent cannot write unasked, relative to the workspace. They need not exist. One
 * that is a link is listed together with its target.
 */
export function listProtectedPaths({ workspaceDir, home, agentFile, agent }: ProtectedPathSources): string[] {
  const root = resolveLinks(workspaceDir);
  const serverFiles = Object.values(agent?.mcp_servers ?? {}).flatMap((server) =>
    "command" in server ? listServerFiles(server, root) : [],
  );
  const serverList = agentFile && findServerListFile(agentFile);
  const paths = [...CONFIGURATION, readHooksPath(root), home, agentFile, serverList, ...serverFiles]
    .flatMap((path) => (path ? [resolve(root, path)] : []))
    .flatMap((path) => [path, join(resolveLinks(dirname(path)), basename(path)), resolveLinks(path)])
    .flatMap((path) => pathWithin(root, path) || []);
  return [...new Set(paths)];
}

/** The standard paths and these, by their folded spelling. */
export const indexProtectedPaths = (paths: string[]): Map<string, string> =>
  new Map([...CONFIGURATION, ...paths].map((path) => [foldPath(path), path]));

/** The protected path that a write would touch. */
export function findProtectedPath(unfolded: string, index: ReadonlyMap<string, string>, recursive = false) {
  // Managed workspaces lie inside Holdfast's home without being part of its configuration.
  const path = foldPath(unfolded).replace(/^\/.*\/\.holdfast\/workspaces(?=\/)/s, "");
  if (GIT_CONFIGURATION.test(path)) return unfolded;
  const candidates = isOutside(path) ? listPathSuffixes(path) : [path];
  for (const [folded, listed] of index) {
    if (candidates.some((each) => isAtOrBelow(each, folded) || (recursive && isAtOrBelow(folded, each)))) return listed;
  }
  return undefined;
}

/**
 * Whether a file written here could change which configuration git reads. A `.git` file points to another directory,
 * and git takes any directory with a `HEAD` file for a repository, whose `config` can name programs.
 */
export const canRedirectGit = (path: string): boolean => /(?:^|\/)(?:\.git(?:\/|$)|head$)/.test(foldPath(path));

/** The files that a server's command line names, as absolute paths. */
export function listServerFiles({ command, args = [], cwd = "." }: StdioServerDefinition, root: string): string[] {
  const expand = (text: string): string =>
    text
      .replace(/\$\{workspaceFolder\}/g, () => root)
      .replace(/\$\{(?:userHome|(?:env:)?HOME)\}/g, () => homedir())
      .replace(/\$\{(?:\w+:)?[\w.-]+:-([^}]{0,4096})\}/g, "$1");
  return [command, ...args]
    .flatMap((word) => [word, word.replace(/^-[\w-]+=/, "")])
    .map((word) => resolve(root, expand(cwd), expand(word)))
    .filter(isFile);
}

/** The file that `mcp_servers: <path>` names. A loaded definition keeps only the servers, so the text is searched. */
function findServerListFile(agentFile: string): string | undefined {
  const keys = readText(agentFile).matchAll(/(?:mcp_servers|mcpServers)["']?\s*:\s*["']?([^"'#,{}\r\n]+)/g);
  return [...keys].map(([, path = ""]) => resolve(dirname(agentFile), path.trim())).find(isFile);
}

/** Resolves links, also where the path or a link's target does not exist yet. */
function resolveLinks(path: string, hops = 0): string {
  // Most of these paths do not exist, and an exception for each would show in every turn.
  const real = existsSync(path) ? tryOrUndefined(() => realpathSync.native(path)) : undefined;
  if (real || dirname(path) === path) return real ?? path;
  const parent = resolveLinks(dirname(path), hops);
  const target = hops < 8 ? tryOrUndefined(() => isLink(path) && readlinkSync(path)) : undefined;
  return target ? resolveLinks(resolve(parent, target), hops + 1) : join(parent, basename(path));
}

function readHooksPath(root: string): string | undefined {
  const config = readText(join(root, ".git/config"));
  // Husky points git at `.husky/_`, whose stubs run the scripts one directory up.
  return /^[ \t]*hookspath[ \t]*=[ \t]*(?![ \t])"?([^"\r\n]*[^"\s])/im.exec(config)?.[1]?.replace(/\/_$/, "");
}

/** Empty where there is no regular file to read. */
const readText = (path: string): string => (isFile(path) && tryOrUndefined(() => decodeText(readFileSync(path)))) || "";

const isLink = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
