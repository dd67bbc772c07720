// Puts a command into the agent's sandbox, where stand-ins hide the workspace's credential files.
import { existsSync, mkdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { commandsDirectory, sessionDirectory } from "../../config/home.js";
import type { SandboxDefinition } from "../../domain/agent-definition.js";
import { isCredentialFile } from "../../domain/credentials.js";
import { HoldfastError } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin } from "../../domain/paths.js";
import { SYSTEM_PATH } from "../../os/programs.js";
import { listProtectedPaths } from "../../policy/protected-paths.js";
import type { Connection } from "../../shell/network/files.js";
import { watchConfiguration } from "../../shell/sandbox/configuration-watch.js";
import { createPathResolver, hasNoLink, type StandIn } from "../../shell/sandbox/layout.js";
import { type Invocation, openSandbox, type Sandbox } from "../../shell/sandbox/sandbox.js";
import { surveyWorkspace } from "../../shell/sandbox/survey.js";
import { computeBlobId } from "../../workspace/object-store.js";
import {
  findEnclosingRepository,
  queryRepository,
  type Repository,
  readSmallFile,
} from "../../workspace/repositories.js";
import type { BuiltInScope, ClearedCall, ToolScope } from "../tool.js";
import { listApprovedRunning } from "./inputs/in-use.js";

const MAX_PADDED_BYTES = 16 * 1024 * 1024;
/** A comment, in the formats that most of these files have. */
const NOTE = "# Hidden by the sandbox. A command that names this file can read it, once a person approves.\n";
/** What is committed under such a name is something that tests and builds need, and no secret. */
const TEST_DATA =
  /(?:^|\/)(?:(?:_*tests?_*|specs?|_*fixtures?_*|test[-_]?data)\/|\.env\.(?:test|testing|ci|development)$)/i;

/**
 * To git, a tracked file's content is what the index has for it. Git asks the filter only if size or time differ from
 * the index, or are too recent to trust; the stand-in has the real file's, so its inode must not count.
 */
const GIT_SETTINGS = {
  "filter.holdfast-hidden.clean": "git cat-file blob :0:%f",
  "filter.holdfast-hidden.smudge": "cat",
  "filter.holdfast-hidden.required": "true",
};
const GIT_SETTINGS_IF_TRACKED = { "core.checkStat": "minimal", "core.trustCtime": "false" };

/** A sandbox around the turn's workspace, for any program. */
export function openWorkspaceSandbox(scope: ToolScope, definition: SandboxDefinition): Promise<Sandbox> {
  const { home, sessionId, workspaceDir, agent } = scope;
  const scopeNow = () => {
    const protectedPaths = [...listProtectedPaths({ workspaceDir, home, agent }), ...scope.protectedPaths];
    return { home, sessionId, workspaceDir, definition, protectedPaths };
  };
  return openSandbox(scopeNow, `${SYSTEM_PATH}:${scope.environment.PATH ?? ""}`);
}

/** A command that no person approved sees none of the workspace's credential files that policy would ask about. */
export async function confine(
  scope: BuiltInScope,
  sandbox: Sandbox,
  { argv, environment }: Invocation,
  { id: callId, runNumber, clearedBy }: ClearedCall<unknown>,
  connection: Connection,
): Promise<Invocation> {
  const { home, sessionId, workspaceDir, sourceDir } = scope;
  const isApproved = clearedBy === "person";
  const { credentialFiles, gitDirs, closedDirs } = await surveyWorkspace(workspaceDir, home);
  // Policy goes by names, and knows nothing of a key that was told by its content.
  const isSecret = (path: string): boolean => !isCredentialFile(path) || !scope.mayRead(path);
  const secret = credentialFiles.filter(isSecret);
  // A worktree must not open what a run in the user's checkout would have hidden.
  if (sourceDir && !isApproved) {
    const inSource = (await surveyWorkspace(sourceDir, home)).credentialFiles.filter(isSecret);
    secret.push(...inSource.map((path) => join(sourceDir, path)));
  }
  const { standIns, gitSettings } = await coverFiles(scope, isApproved ? [] : secret, sandbox);
  const inUse = (await listApprovedRunning(scope)).flatMap(({ inputs = [] }) => inputs);
  const confined = sandbox.wrap(
    { argv, environment: withGitSettings(environment, gitSettings) },
    {
      standIns: [...standIns, ...(connection.standIns ?? [])],
      gitDirs,
      hiddenDirs: isApproved ? [] : closedDirs,
      inUse,
    },
    connection,
  );
  const run = { commandsDir: commandsDirectory(home, sessionId), callId, runNumber };
  watchConfiguration(run, { home, workspaceDir, gitDirs, protectedPaths: sandbox.unguardedPaths(gitDirs) });
  return confined;
}

/**
 * Covers files with stand-ins, in a way that git does not take for a change. `credentialFiles` are absolute or relative to
 * the workspace. The files that the sandbox's `hidden` names are covered too.
 */
async function coverFiles(scope: ToolScope, credentialFiles: readonly string[], { showsStandIns }: Sandbox) {
  const { workspaceDir, agent, environment } = scope;
  const locate = createPathResolver(workspaceDir, environment);
  const filesAt = (paths: readonly string[]): string[] =>
    paths.map(locate).flatMap(({ path, kind }) => (kind === "file" && statSync(path).isFile() ? path : []));
  const named = (typeof agent.sandbox === "object" && agent.sandbox.hidden) || [];
  const listed = filesAt(named).filter((path) => isWithin(workspaceDir, path));
  const hiddenDirs = named.map(locate).filter(({ kind, path }) => kind === "directory" && isWithin(workspaceDir, path));
  const found = filesAt(credentialFiles.map((path) => resolve(workspaceDir, path)));
  const files = new Set([...listed, ...found.filter((file) => !hiddenDirs.some(({ path }) => isWithin(path, file)))]);
  if (files.size > LIMITS.sandbox.hiddenFiles) {
    const message = `The workspace has over ${LIMITS.sandbox.hiddenFiles} credential files, more than the sandbox can hide. Ask the user to list their directory under sandbox.hidden or to allow reading it, or use leave_sandbox.`;
    throw new HoldfastError("invalid_arguments", message);
  }

  const standIns: StandIn[] = [];
  const gitSettings: Record<string, string> = {};
  const dir = join(sessionDirectory(scope.home, scope.sessionId), "stand-ins");
  for (const [repository, paths] of await groupByRepository([...files], workspaceDir)) {
    const names = paths.map((path) => relative(repository?.top ?? workspaceDir, path));
    const tracked = repository ? await trackedBlobs(repository, names) : new Map<string, string>();
    const hidden: string[] = [];
    for (const [index, path] of paths.entries()) {
      const name = names[index] ?? "";
      const { size, mode, mtime } = statSync(path);
      const blob = size <= MAX_PADDED_BYTES ? tracked.get(name) : undefined;
      if (blob && TEST_DATA.test(name) && !listed.includes(path) && blob === computeBlobId(readFileSync(path)))
        continue;
      const note = path.endsWith(".json") ? "{}\n" : NOTE;
      const content = blob ? note.padEnd(size, "\n").slice(0, size) : note;
      standIns.push({ path, source: saveStandIn(dir, content, blob ? { mode, mtime } : {}) });
      hidden.push(name);
      if (blob) Object.assign(gitSettings, GIT_SETTINGS_IF_TRACKED);
    }
    if (!repository || hidden.length === 0 || !showsStandIns) continue;
    Object.assign(gitSettings, GIT_SETTINGS);
    standIns.push(...(await coverGitRules(repository, hidden, dir, workspaceDir)));
  }
  return { standIns, gitSettings };
}

async function groupByRepository(files: string[], workspaceDir: string) {
  const groups = new Map<string | undefined, [Repository | undefined, string[]]>();
  for (const path of files) {
    const repository = isWithin(workspaceDir, path) ? await findEnclosingRepository(dirname(path)) : undefined;
    groups.set(repository?.top, [repository, [...(groups.get(repository?.top)?.[1] ?? []), path]]);
  }
  return groups.values();
}

async function trackedBlobs(repository: Repository, names: string[]): Promise<Map<string, string>> {
  const query = ["--literal-pathspecs", "ls-files", "-z", "--stage", "--", ...names];
  const listing = await queryRepository(repository, query);
  const entries = (listing?.toString() ?? "").matchAll(/\d+ (\w+) \d\t([^\0]+)\0/g);
  return new Map([...entries].map(([, blob = "", name = ""]) => [name, blob]));
}

/** The repository's own rules, as the sandbox shows them, ignore the hidden files and give them the filter. */
async function coverGitRules({ gitDir }: Repository, names: string[], dir: string, workspaceDir: string) {
  const info = join(resolve(gitDir, (await readSmallFile(join(gitDir, "commondir"), "utf8")).trim()), "info");
  const patterns = names.map((name) => `/${name.replace(/[\\*?[]/g, "\\$&").replace(/\s/g, "[[:space:]]")}`);
  const rules = { exclude: patterns, attributes: patterns.map((pattern) => `${pattern} filter=holdfast-hidden -text`) };
  const standIns: StandIn[] = [];
  for (const [name, lines] of Object.entries(rules)) {
    const path = join(info, name);
    // Only what exists can be covered. A repository outside the workspace is read-only, so nothing is staged in it.
    if (isWithin(workspaceDir, info)) createEmpty(path);
    if (!existsSync(path) || !hasNoLink(path)) continue;
    standIns.push({ path, source: saveStandIn(dir, [await readSmallFile(path, "utf8"), ...lines, ""].join("\n"), {}) });
  }
  return standIns;
}

function createEmpty(path: string): void {
  try {
    if (!hasNoLink(dirname(dirname(path)))) return;
    mkdirSync(dirname(path), { recursive: true });
    if (hasNoLink(dirname(path))) writeFileSync(path, "", { flag: "wx" });
  } catch {
    // It exists, or the repository cannot be written.
  }
}

/** Named by its digest, so that a command which still has it mounted never sees it change. */
function saveStandIn(dir: string, content: string, { mode = 0o644, mtime }: { mode?: number; mtime?: Date }): string {
  const path = join(dir, computeDigest([content, mode, mtime?.getTime() ?? 0]));
  if (existsSync(path)) return path;
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  writeFileSync(path, content, { mode: mode & 0o777 });
  if (mtime) utimesSync(path, mtime, mtime);
  return path;
}

/** Git reads settings from numbered variables, after those that are there already. */
function withGitSettings(environment: Record<string, string>, settings: Record<string, string>) {
  const first = Number(environment.GIT_CONFIG_COUNT) || 0;
  const variables = Object.entries(settings).flatMap(([key, value], index): [string, string][] => [
    [`GIT_CONFIG_KEY_${first + index}`, key],
    [`GIT_CONFIG_VALUE_${first + index}`, value],
    ["GIT_CONFIG_COUNT", `${first + index + 1}`],
  ]);
  return { ...environment, ...Object.fromEntries(variables) };
}
