// Finds and queries the user's own repositories. Nothing here writes to one.

import { existsSync, type Stats } from "node:fs";
import { stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import { readUpTo, tryOrUndefined, withOpenFile } from "../os/files.js";
import { ISOLATED_GIT_ENV, runGit, toConfigArguments, unlessGitFails } from "./git.js";
import { type RawPath, splitRecords, toHostPath, toRawPath } from "./raw-path.js";

export interface Repository {
  top: string;
  gitDir: string;
}

export async function findRepositoryAt(top: string): Promise<Repository | undefined> {
  const dotGit = join(top, ".git");
  const stats = existsSync(dotGit) && (await stat(dotGit).catch(() => undefined));
  if (!stats) return undefined;
  if (stats.isDirectory()) return { top, gitDir: dotGit };
  const target = /^gitdir: (.+)/.exec(await readSmallFile(dotGit, "utf8"))?.[1];
  return target ? { top, gitDir: resolve(top, target) } : undefined;
}

export async function findRepositoriesAt(root: string, paths: readonly RawPath[]): Promise<Repository[]> {
  const found = await Promise.all(paths.map((path) => findRepositoryAt(toHostPath(root, path).toString())));
  return found.filter((repository) => repository !== undefined);
}

export async function findEnclosingRepository(dir: string): Promise<Repository | undefined> {
  return (await findRepositoryAt(dir)) ?? (dirname(dir) === dir ? undefined : findEnclosingRepository(dirname(dir)));
}

/** Changes whenever the set of tracked files may have. */
export async function readIndexVersion({ gitDir }: Repository): Promise<string> {
  const stats = await stat(join(gitDir, "index"), { bigint: true }).catch(() => undefined);
  return `${gitDir} ${stats?.ino} ${stats?.size} ${stats?.ctimeNs}`;
}

/** The text of a small regular file, or "" where there is none to read. */
export async function readSmallFile(path: string, encoding: BufferEncoding): Promise<string> {
  const read = (descriptor: number, stats: Stats) =>
    stats.isFile() && stats.size <= LIMITS.workspace.ignoreFileBytes ? readUpTo(descriptor, stats.size) : undefined;
  return tryOrUndefined(() => withOpenFile(path, 0, read))?.toString(encoding) ?? "";
}

/**
 * Runs git on a repository without the user's and the system's configuration, so that every host gets the same answer.
 * Undefined where git fails. Pass only subcommands that run no hook or filter.
 */
export function queryRepository({ top, gitDir }: Repository, args: string[]): Promise<Buffer | undefined> {
  const environment = { ...ISOLATED_GIT_ENV, GIT_DIR: gitDir, GIT_WORK_TREE: top };
  const settings = toConfigArguments({ "core.fsmonitor": "", "core.excludesFile": "/dev/null" });
  const bounds = { timeoutMs: LIMITS.workspace.repositoryQueryMs, reads: { top, gitDir } };
  return runGit([...settings, ...args], { cwd: top, environment, ...bounds }).catch(unlessGitFails);
}

/** The tracked files that lie in the workspace, apart from those that a sparse checkout leaves out. */
export async function listTrackedFiles(repository: Repository, root: string): Promise<RawPath[]> {
  const listing = await queryRepository(repository, ["ls-files", "-z", "-t"]);
  const [top, prefix] = [toRawPath(join(repository.top, "/")), toRawPath(join(root, "/"))];
  return splitRecords(listing ?? Buffer.alloc(0)).flatMap((record) => {
    const path = top + record.slice(2);
    return record[0] !== "S" && path.startsWith(prefix) ? path.slice(prefix.length) : [];
  });
}

/** An agent may have written the configuration, so nothing that it names may start. */
const NO_PROGRAMS = {
  "core.fsmonitor": "",
  "log.showSignature": "false",
  "log.diffMerges": "separate",
  "diff.autoRefreshIndex": "false",
};

export interface GitContext {
  cwd: string;
  /** That of the command in question. */
  environment: Record<string, string>;
  settings?: Record<string, string>;
}

/**
 * Runs git as a command in `cwd` would, with the user's configuration, to predict what that command does.
 * Undefined where git fails. Throws if the answer is too slow or too long.
 */
export async function queryGit(
  args: string[],
  { cwd, environment, settings }: GitContext,
): Promise<string | undefined> {
  const overrides = Object.entries({ ...NO_PROGRAMS, ...settings });
  const kept = Object.entries(environment).filter(([name]) =>
    /^(?:HOME|LANG|LC_ALL|LC_CTYPE|XDG_CONFIG_HOME|GIT_CONFIG_(?:GLOBAL|SYSTEM|NOSYSTEM))$/.test(name),
  );
  const variables = overrides.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${index}`, key],
    [`GIT_CONFIG_VALUE_${index}`, value],
  ]);
  const output = await runGit(args, {
    cwd,
    environment: {
      ...Object.fromEntries([...kept, ...variables]),
      GIT_CONFIG_COUNT: `${overrides.length}`,
      GIT_ALLOW_PROTOCOL: "none",
      GIT_OPTIONAL_LOCKS: "0",
    },
    timeoutMs: LIMITS.approvals.gitQueryMs,
    reads: await findEnclosingRepository(cwd),
    cutAtBytes: LIMITS.approvals.gitAnswerBytes,
  }).catch(unlessGitFails);
  if (output?.length === LIMITS.approvals.gitAnswerBytes)
    throw new Error(`git's answer is over ${formatBytes(LIMITS.approvals.gitAnswerBytes)}`);
  return output?.toString();
}

export interface GitSetting {
  /** As git names it: absolute, or relative to the top of the repository. */
  file: string;
  key: string;
  value: string;
}

/** Every setting that a configuration file gives, included files too. */
export async function readGitConfig(context: GitContext): Promise<GitSetting[]> {
  const listing = (await queryGit(["config", "--list", "--show-origin", "-z"], context)) ?? "";
  return [...listing.matchAll(/([^\0]*)\0([^\n\0]*)\n?([^\0]*)\0/g)].flatMap(([, origin = "", key = "", value = ""]) =>
    origin.startsWith("file:") ? { file: origin.slice("file:".length), key, value } : [],
  );
}

/** Settings under which a query of the working tree starts none of the configured filters. */
export async function switchOffFilters(context: GitContext): Promise<Record<string, string>> {
  const keys = (await readGitConfig(context)).map(({ key }) => key).filter((key) => key.startsWith("filter."));
  // A variable cannot spell such a name, so its filter would stay on.
  if (keys.some((key) => key.includes("\ufffd"))) throw new Error("the name of a git filter is not UTF-8");
  return Object.fromEntries(keys.map((key) => [key, ""]));
}

export const findCommit = async (repository: Repository, revision: string): Promise<string | undefined> =>
  (await queryRepository(repository, ["rev-parse", "--verify", "--quiet", `${revision}^{commit}`]))?.toString().trim();

/** `HEAD` as its file gives it. With the refs in a reftable, which only git reads, that file holds a placeholder. */
export async function readHead(repository: Repository): Promise<string> {
  const head = await readSmallFile(join(repository.gitDir, "HEAD"), "utf8");
  if (!head.startsWith("ref: refs/heads/.invalid")) return head;
  const ref = await queryRepository(repository, ["symbolic-ref", "--quiet", "HEAD"]);
  return ref ? `ref: ${ref}` : ((await findCommit(repository, "HEAD")) ?? head);
}
