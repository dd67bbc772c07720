import { join, relative, resolve } from "node:path";
import ignore, { type Ignore } from "ignore";
import { compileGlob } from "../domain/glob.js";
import { LIMITS } from "../domain/limits.js";
import type { ObjectStore } from "./object-store.js";
import { type RawPath, toRawPath } from "./raw-path.js";
import { findEnclosingRepository, queryRepository, type Repository, readSmallFile } from "./repositories.js";
import { listTreeFiles, readBlobs } from "./trees.js";

/** Git matches rules against the bytes of a name, so they are read as bytes too. This is UTF-8's byte order mark. */
const RAW_BOM = /^\xef\xbb\xbf/;
const MAX_PLAIN_GLOBSTARS = 3;
const GITIGNORE_DIALECT = { dot: true, nobrace: true, noextglob: true, nonegate: true };

/** Takes a workspace-relative path. That of a directory ends in a slash. */
export type IgnoreMatcher = (path: string) => boolean;

/** Rules of one `.gitignore`, as they stand in `dir`, which is empty or ends in a slash. */
interface IgnoreFile {
  dir: string;
  patterns: Ignore;
  /** Set for a deep rule, which is rewritten for each directory, and so only ever matched against one name. */
  deepRules?: string[];
}

/** The library backtracks at each `**` that has more after it, at a cost that grows by a power with each. */
const isDeep = (rule: string): boolean => (rule.match(/\*\*\/(?!\*\*\/)./g)?.length ?? 0) > MAX_PLAIN_GLOBSTARS;

const toPatterns = (rules: string[]): Ignore => ignore({ ignorecase: false, allowRelativePaths: true }).add(rules);

/** Each deep rule stands alone between the others. Later rules come first, since they decide. */
function compile(dir: string, text = ""): IgnoreFile[] {
  const groups: string[][] = [[]];
  // The library throws at a very long rule.
  for (const rule of text.split(/\r?\n/).filter(({ length }) => length <= LIMITS.workspace.ignoreRuleChars)) {
    if (isDeep(rule)) groups.push([rule], []);
    else if (rule !== "") groups.at(-1)?.push(rule);
  }
  return groups
    .filter((rules) => rules.length > 0)
    .map((rules) => ({ dir, patterns: toPatterns(rules), ...(rules.some(isDeep) && { deepRules: rules }) }))
    .reverse();
}

/**
 * Applies `.gitignore` files as git does: the deepest one with a matching rule decides, and nothing below an ignored
 * directory is included again. `read` is called once for each directory. `outerRules` rank below all of the files.
 */
export function createIgnoreMatcher(read: (path: string) => string | undefined, outerRules = ""): IgnoreMatcher {
  const filesByDir = new Map<string, IgnoreFile[] | "ignored">();

  /** Those that apply to a path, deepest first. */
  function filesAbove(path: string): IgnoreFile[] | "ignored" {
    const dir = path.slice(0, path.lastIndexOf("/", path.length - 2) + 1);
    let files = filesByDir.get(dir);
    if (files) return files;
    const above = dir === "" ? compile("", outerRules) : isIgnored(dir) ? "ignored" : filesAbove(dir);
    files =
      above === "ignored"
        ? above
        : [...compile(dir, read(`${dir}.gitignore`)), ...above.map((file) => enterDirectory(file, dir))];
    filesByDir.set(dir, files);
    return files;
  }

  function isIgnored(path: string): boolean {
    const files = filesAbove(path);
    if (files === "ignored") return true;
    for (const { dir, patterns } of files) {
      const { ignored, unignored } = patterns.test(path.slice(dir.length));
      if (ignored || unignored) return ignored;
    }
    return false;
  }
  return isIgnored;
}

/** The file's rules for what is in `dir`, which is not ignored. */
function enterDirectory(file: IgnoreFile, dir: string): IgnoreFile {
  const path = dir.slice(file.dir.length);
  if (path && file.deepRules) {
    const deepRules = [...new Set(file.deepRules.flatMap((rule) => rebaseRule(rule, [path.slice(0, -1)])))];
    return { dir, patterns: toPatterns(deepRules), deepRules };
  }
  // Where other rules have included `dir` again, the library must not go on ignoring all that is in it.
  if (path && file.patterns.ignores(path)) file.patterns.add([`!/${path.replace(/[\\*?[]/g, "\\$&")}`]);
  return file;
}

/** Tells which raw paths a snapshot leaves out, given the `.gitignore` files that `read` returns. */
export async function loadIgnoreMatcher(
  root: string,
  read: (path: RawPath) => Buffer | undefined,
): Promise<IgnoreMatcher> {
  const outer = await findEnclosingRepository(root);
  // A repository that ignores the whole workspace has no say in what a snapshot holds.
  const outerRules = outer && !(await ignoresDirectory(outer, root)) ? await loadOuterIgnoreRules(outer, root) : [];
  const isIgnored = createIgnoreMatcher(
    (path) => read(path)?.toString("latin1").replace(RAW_BOM, ""),
    outerRules.join("\n"),
  );
  return (path) => /(^|\/)\.git(\/|$)/.test(path) || isIgnored(path);
}

/** Tells which raw paths a snapshot left out by its own `.gitignore` files, whether or not a file was there. */
export async function loadSnapshotIgnoreMatcher(
  store: ObjectStore,
  root: string,
  snapshot: string,
): Promise<IgnoreMatcher> {
  const ruleFiles = (await listTreeFiles(store, snapshot)).filter(
    ({ path, entry }) => /(^|\/)\.gitignore$/.test(path) && entry.mode.startsWith("100"),
  );
  const texts = new Map<RawPath, Buffer>();
  const oids = ruleFiles.map(({ entry }) => entry.oid);
  for await (const content of readBlobs(store, oids)) texts.set(ruleFiles[texts.size]?.path ?? "", content);
  return loadIgnoreMatcher(root, (path) => texts.get(path));
}

export async function ignoresDirectory(repository: Repository, dir: string): Promise<boolean> {
  if (repository.top === dir) return false;
  const args = ["check-ignore", "-q", "--no-index", `./${relative(repository.top, dir)}`];
  return (await queryRepository(repository, args)) !== undefined;
}

/** The ignore rules that reach the workspace from outside its own files, rewritten to stand at its root. */
export async function loadOuterIgnoreRules({ top, gitDir }: Repository, root: string): Promise<string[]> {
  const commonDir = resolve(gitDir, (await readSmallFile(join(gitDir, "commondir"), "utf8")).trim());
  const descent = relative(top, root).split("/").filter(Boolean);
  const sources = [
    { file: join(commonDir, "info", "exclude"), depth: 0 },
    ...descent.map((_, depth) => ({ file: join(top, ...descent.slice(0, depth), ".gitignore"), depth })),
  ];
  const rules = await Promise.all(
    sources.map(async ({ file, depth }) =>
      (await readSmallFile(file, "latin1"))
        .replace(RAW_BOM, "")
        .split(/\r?\n/)
        .filter((line) => line !== "" && !line.startsWith("#"))
        .flatMap((rule) => rebaseRule(rule, descent.slice(depth).map(toRawPath))),
    ),
  );
  return rules.flat();
}

/** What a gitignore rule says about the inside of a directory further down. */
function rebaseRule(rule: string, descent: readonly string[]): string[] {
  const [directory, ...deeper] = descent;
  const [, negation = "", pattern = ""] = /^(!?)(.*)$/s.exec(rule) ?? [];
  if (directory === undefined || !/\/./.test(pattern.trimEnd())) return [rule];
  const [, first = "", rest = ""] = /^\/?([^/]*)\/?(.*)$/s.exec(pattern) ?? [];
  if (first === "**") {
    const below = rest === "" ? [] : rebaseRule(`${negation}/${rest}`, descent);
    return [...rebaseRule(rule, deeper), ...below];
  }
  return rest !== "" && segmentMatches(first, directory) ? rebaseRule(`${negation}/${rest}`, deeper) : [];
}

const segmentMatches = (pattern: string, name: string): boolean =>
  pattern === name || (pattern !== "" && compileGlob(pattern, GITIGNORE_DIALECT)(name));
