// What the ledger learns from the user's own repositories. It only ever reads them.
import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import picomatch from "picomatch";
import { LIMITS } from "../domain/limits.js";
import { GitError, ISOLATED, runGit, settingsOf } from "./git.js";
import { hostPathOf, type RawPath, rawPathOf, splitRecords } from "./raw-path.js";

const GITIGNORE_DIALECT = { dot: true, nobrace: true, noextglob: true, nonegate: true };

export interface Repository {
  top: string;
  gitDir: string;
}

/** The text of a small regular file, or "" where there is none to read. */
export async function textOf(path: string, encoding: BufferEncoding): Promise<string> {
  const stats = await stat(path).catch(() => undefined);
  return stats?.isFile() && stats.size <= LIMITS.workspace.ignoreFileBytes
    ? readFile(path, encoding).catch(() => "")
    : "";
}

export async function repositoryAt(top: string): Promise<Repository | undefined> {
  const dotGit = join(top, ".git");
  const stats = existsSync(dotGit) && (await stat(dotGit).catch(() => undefined));
  if (!stats) return undefined;
  if (stats.isDirectory()) return { top, gitDir: dotGit };
  const target = /^gitdir: (.+)/.exec(await textOf(dotGit, "utf8"))?.[1];
  return target ? { top, gitDir: resolve(top, target) } : undefined;
}

export async function repositoriesAt(root: string, paths: readonly RawPath[]): Promise<Repository[]> {
  const found = await Promise.all(paths.map((path) => repositoryAt(hostPathOf(root, path).toString())));
  return found.filter((repository) => repository !== undefined);
}

export async function repositoryAround(dir: string): Promise<Repository | undefined> {
  return (await repositoryAt(dir)) ?? (dirname(dir) === dir ? undefined : repositoryAround(dirname(dir)));
}

/** Changes whenever the set of tracked files may have. */
export async function indexVersionOf({ gitDir }: Repository): Promise<string> {
  const stats = await stat(join(gitDir, "index"), { bigint: true }).catch(() => undefined);
  return `${gitDir} ${stats?.ino} ${stats?.size} ${stats?.ctimeNs}`;
}

/** Undefined where git says no, or cannot read the repository. No command that is asked runs a hook or filter. */
export function ask({ top, gitDir }: Repository, args: string[], signal?: AbortSignal): Promise<Buffer | undefined> {
  const environment = { ...ISOLATED, GIT_DIR: gitDir, GIT_WORK_TREE: top };
  const settings = settingsOf({ "core.fsmonitor": "", "core.excludesFile": "/dev/null" });
  return runGit([...settings, ...args], { cwd: top, environment, signal }).catch((error: unknown) => {
    if (error instanceof GitError) return undefined;
    throw error;
  });
}

/** The tracked files that lie in the workspace, apart from those that a sparse checkout leaves out. */
export async function trackedFiles(repository: Repository, root: string, signal?: AbortSignal): Promise<RawPath[]> {
  const listing = await ask(repository, ["ls-files", "-z", "-t"], signal);
  const [top, prefix] = [rawPathOf(join(repository.top, "/")), rawPathOf(join(root, "/"))];
  return splitRecords(listing ?? Buffer.alloc(0)).flatMap((record) => {
    const path = top + record.slice(2);
    return record[0] !== "S" && path.startsWith(prefix) ? path.slice(prefix.length) : [];
  });
}

export async function ignoresDirectory(repository: Repository, dir: string, signal?: AbortSignal): Promise<boolean> {
  if (repository.top === dir) return false;
  const args = ["check-ignore", "-q", "--no-index", `./${relative(repository.top, dir)}`];
  return (await ask(repository, args, signal)) !== undefined;
}

/** The ignore rules that reach the workspace from outside its own files, rewritten to stand at its root. */
export async function outerRulesOf({ top, gitDir }: Repository, root: string): Promise<string[]> {
  const commonDir = resolve(gitDir, (await textOf(join(gitDir, "commondir"), "utf8")).trim());
  const descent = relative(top, root).split("/").filter(Boolean);
  const sources = [
    { file: join(commonDir, "info", "exclude"), depth: 0 },
    ...descent.map((_, depth) => ({ file: join(top, ...descent.slice(0, depth), ".gitignore"), depth })),
  ];
  const rules = await Promise.all(
    sources.map(async ({ file, depth }) =>
      (await textOf(file, "latin1"))
        .replace(/^\xef\xbb\xbf/, "")
        .split(/\r?\n/)
        .filter((line) => line !== "" && !line.startsWith("#"))
        .flatMap((rule) => lowerRule(rule, descent.slice(depth).map(rawPathOf))),
    ),
  );
  return rules.flat();
}

/** What a gitignore rule says about the inside of a directory further down. */
function lowerRule(rule: string, descent: readonly string[]): string[] {
  const [directory, ...deeper] = descent;
  const [, negation = "", pattern = ""] = /^(!?)(.*)$/s.exec(rule) ?? [];
  if (directory === undefined || !/\/./.test(pattern.trimEnd())) return [rule];
  const [, first = "", rest = ""] = /^\/?([^/]*)\/?(.*)$/s.exec(pattern) ?? [];
  if (first === "**") {
    const below = rest === "" ? [] : lowerRule(`${negation}/${rest}`, descent);
    return [...lowerRule(rule, deeper), ...below];
  }
  return rest !== "" && segmentMatches(first, directory) ? lowerRule(`${negation}/${rest}`, deeper) : [];
}

const segmentMatches = (pattern: string, name: string): boolean =>
  pattern === name || (pattern !== "" && picomatch.isMatch(name, pattern, GITIGNORE_DIALECT));
