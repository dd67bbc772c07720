// What putting files back does not take back: commits, and whatever commands did to ignored files.

import { existsSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { LIMITS } from "../domain/limits.js";
import { pathWithin } from "../domain/paths.js";
import { formatCount, shellQuote } from "../domain/text.js";
import { filterPaced, paced } from "../os/cancellation.js";
import type { ObjectStore } from "./object-store.js";
import { formatRawPath, splitRecords } from "./raw-path.js";
import { findEnclosingRepository, findRepositoriesAt, queryRepository, type Repository } from "./repositories.js";
import { loadCache } from "./scan-cache.js";

const MAX_COUNT = `--max-count=${LIMITS.review.searchedCommits}`;
/** The reflog's words for HEAD going to a commit that was there already. */
const MOVE_OF_HEAD = /^(checkout|reset|clone):|^(pull|merge)[^:]*: fast-forward|\((start|finish)\):/i;

/** The commit at HEAD, by the workspace-relative path of each repository's top. Null before the first commit. */
export type Heads = Record<string, string | null>;

export async function readHeads(store: ObjectStore, root: string): Promise<Heads> {
  // A repository that the agent makes here has no commit of anyone else's.
  const heads: Heads = { "": null };
  for (const repository of await findRepositories(store, root)) {
    const [head = null] = await queryLines(repository, ["rev-parse", "--quiet", "--verify", "HEAD"]);
    heads[relative(root, repository.top)] = head;
  }
  return heads;
}

/** The repositories that had commits at `heads`, and whose `.git` is gone. */
export const findRemovedRepositories = (root: string, heads: Heads): string[] =>
  Object.keys(heads).filter((top) => heads[top] && !existsSync(join(root, top, ".git")));

interface Discard {
  /** The files that it took back. */
  paths: readonly string[];
  /** Commits up to this time count whichever files they changed. */
  allUntilMs?: number;
}

/** A sentence for each repository in which commits since `heads` outlast a discard, with the way to remove them. */
export async function describeCommits(root: string, heads: Heads, { paths, allUntilMs }: Discard): Promise<string[]> {
  const repositoriesByDir = new Map<string, Repository | undefined>();
  const byTop = new Map<string, { repository: Repository; inner: string[] }>();
  async function findGroup(dir: string) {
    if (!repositoriesByDir.has(dir)) repositoriesByDir.set(dir, await findEnclosingRepository(dir));
    const repository = repositoriesByDir.get(dir);
    if (repository && !byTop.has(repository.top)) byTop.set(repository.top, { repository, inner: [] });
    return repository && byTop.get(repository.top);
  }
  for (const top of allUntilMs ? Object.keys(heads) : []) await findGroup(join(root, top));
  for await (const each of paced(paths)) {
    const path = join(root, each);
    const group = await findGroup(dirname(path));
    if (group && group.inner.length < LIMITS.review.searchedPaths)
      group.inner.push(relative(group.repository.top, path));
  }

  const sentences: string[] = [];
  for (const [top, { repository, inner }] of byTop) {
    const base = heads[relative(root, top)];
    const sentence = base !== undefined && (await describeRepository(repository, base, { paths: inner, allUntilMs }));
    if (sentence) sentences.push(sentence);
  }
  return sentences;
}

async function describeRepository(
  repository: Repository,
  base: string | null,
  { paths, allUntilMs = 0 }: Discard,
): Promise<string | undefined> {
  const list = ["--literal-pathspecs", "rev-list", "--first-parent", MAX_COUNT];
  const range = base ? `${base}..HEAD` : "HEAD";
  const all = await queryLines(repository, [...list, range, "--"]);
  if (all.length === 0) return undefined;
  const touching = new Set(paths.length > 0 ? await queryLines(repository, [...list, range, "--", ...paths]) : []);
  const madeAt = await readNewCommits(repository, base);
  const commits = all.filter((id) => madeAt.has(id) && (touching.has(id) || (madeAt.get(id) ?? 0) <= allUntilMs));
  const shorten = async (id: string) =>
    (await queryLines(repository, ["rev-parse", "--quiet", "--verify", "--short", id]))[0];
  const [newest, oldest] = [commits[0], commits.at(-1)];
  if (!newest || !oldest) {
    if (!base || touching.size === 0) return undefined;
    return `Git's HEAD in ${shellQuote(repository.top)} was at ${await shorten(base)} before, and has not been moved back.`;
  }

  // After an amend, the parent lies before the commit that the user had.
  const isRewritten =
    base &&
    (await queryLines(repository, ["for-each-ref", "--count=1", "--contains", base, "refs/heads"])).length === 0;
  const parent = await shorten(`${oldest}^`);
  const git = `git -C ${shellQuote(repository.top)}`;
  let remedy = `${git} rebase --autostash --interactive ${parent ?? "--root"}`;
  if (all.indexOf(oldest) === commits.length - 1) {
    const target = isRewritten ? await shorten(base) : parent;
    remedy = target ? `${git} reset ${target}` : `${git} update-ref -d HEAD && ${git} reset`;
  }
  const [first, last] = [await shorten(oldest), await shorten(newest)];
  const [them, named] = commits.length === 1 ? ["it", last] : ["them", `${first} to ${last}`];
  return `Git still has ${formatCount(commits.length, "commit")} of this work (${named}). To remove ${them}: ${remedy}`;
}

/** The commits made here since HEAD was last at `base`, with their times. One that was only checked out is not. */
async function readNewCommits(repository: Repository, base: string | null): Promise<Map<string, number>> {
  const args = ["log", "--walk-reflogs", "--no-show-signature", MAX_COUNT, "--format=%H %ct %gs", "HEAD", "--"];
  const madeAt = new Map<string, number>();
  for (const line of await queryLines(repository, args)) {
    const [id = "", seconds, ...words] = line.split(" ");
    if (id === base) break;
    if (!MOVE_OF_HEAD.test(words.join(" "))) madeAt.set(id, Number(seconds) * 1000);
  }
  return madeAt;
}

/** What the workspace's repositories ignore, with any that is a repository itself first. */
export async function listIgnored(store: ObjectStore, root: string): Promise<string[]> {
  const ignored: string[] = [];
  const repositories = await findRepositories(store, root);
  // A `.gitignore` counts outside a repository too.
  if (repositories.every(({ top }) => top.startsWith(`${root}/`))) repositories.push({ top: root, gitDir: store.dir });
  for (const repository of repositories) {
    const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    for await (const record of paced(splitRecords((await queryRepository(repository, args)) ?? Buffer.alloc(0)))) {
      const path = pathWithin(root, join(repository.top, formatRawPath(record)));
      if (path) ignored.push(record.endsWith("/") ? `${path}/` : path);
    }
  }
  const isRepository = (path: string): boolean => path.endsWith("/") && existsSync(join(root, path, ".git"));
  return [...new Set([...(await filterPaced(ignored, isRepository)), ...ignored])];
}

/** The repository around the workspace, and those that the last snapshot found in it. */
async function findRepositories(store: ObjectStore, root: string): Promise<Repository[]> {
  const tops = loadCache(store)?.state.nestedRepositories ?? [];
  const nested = await findRepositoriesAt(root, tops.slice(0, LIMITS.review.searchedRepositories));
  const outer = await findEnclosingRepository(root);
  return outer ? [outer, ...nested] : nested;
}

const queryLines = async (repository: Repository, args: string[]): Promise<string[]> =>
  ((await queryRepository(repository, args))?.toString() ?? "").split("\n").filter(Boolean);
