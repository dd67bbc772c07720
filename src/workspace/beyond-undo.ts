// What putting files back does not take back: commits, and whatever commands did to ignored files.
import { existsSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { counted, quoted } from "../domain/wording.js";
import type { ObjectStore } from "./object-store.js";
import { shownPathOf, splitRecords } from "./raw-path.js";
import { ask, type Repository, repositoriesAt, repositoryAround } from "./repositories.js";
import { lastScan } from "./scan-cache.js";

const MAX_REPOSITORIES = 50;
const MAX_PATHS_PER_REPOSITORY = 500;
const MAX_COMMITS = 1000;

/** The commit at HEAD, by the workspace-relative path of each repository's top. Null before the first commit. */
export type Heads = Record<string, string | null>;

const askLines = async (repository: Repository, args: string[]): Promise<string[]> =>
  ((await ask(repository, args))?.toString() ?? "").split("\n").filter(Boolean);

/** The repository around the workspace, and those that the last snapshot found in it. */
async function findRepositories(store: ObjectStore, root: string): Promise<Repository[]> {
  const nested = await repositoriesAt(root, lastScan(store)?.nestedRepositories.slice(0, MAX_REPOSITORIES) ?? []);
  const outer = await repositoryAround(root);
  return outer ? [outer, ...nested] : nested;
}

export async function readHeads(store: ObjectStore, root: string): Promise<Heads> {
  // A repository that the agent makes here has no commit of anyone else's.
  const heads: Heads = { "": null };
  for (const repository of await findRepositories(store, root)) {
    const [head = null] = await askLines(repository, ["rev-parse", "--quiet", "--verify", "HEAD"]);
    heads[relative(root, repository.top)] = head;
  }
  return heads;
}

/** A sentence for each repository in which commits since `heads` changed these files, with the way to remove them. */
export async function describeCommits(root: string, heads: Heads, paths: readonly string[]): Promise<string[]> {
  const around = new Map<string, Repository | undefined>();
  const byTop = new Map<string, { repository: Repository; inner: string[] }>();
  for (const path of paths.map((each) => join(root, each))) {
    if (!around.has(dirname(path))) around.set(dirname(path), await repositoryAround(dirname(path)));
    const repository = around.get(dirname(path));
    if (!repository) continue;
    const group = byTop.get(repository.top) ?? { repository, inner: [] };
    byTop.set(repository.top, group);
    if (group.inner.length < MAX_PATHS_PER_REPOSITORY) group.inner.push(relative(repository.top, path));
  }

  const sentences: string[] = [];
  for (const [top, { repository, inner }] of byTop) {
    const base = heads[relative(root, top)];
    if (base === undefined) continue;
    const list = ["--literal-pathspecs", "rev-list", "--first-parent", "--abbrev-commit", `--max-count=${MAX_COMMITS}`];
    const range = base ? `${base}..HEAD` : "HEAD";
    const commits = await askLines(repository, [...list, range, "--", ...inner]);
    const [newest, oldest] = [commits[0], commits.at(-1)];
    if (!newest || !oldest) continue;
    const isTip = (await askLines(repository, [...list, range, "--"])).indexOf(oldest) === commits.length - 1;
    const [parent] = await askLines(repository, ["rev-parse", "--quiet", "--verify", "--short", `${oldest}^`]);
    const git = `git -C ${quoted(top)}`;
    let way = `${git} rebase --autostash --interactive ${parent ?? "--root"}`;
    if (isTip) way = parent ? `${git} reset ${parent}` : `${git} update-ref -d HEAD && ${git} reset`;
    const [them, named] = commits.length === 1 ? ["it", newest] : ["them", `${oldest} to ${newest}`];
    sentences.push(
      `Git still has ${counted(commits.length, "commit")} of these changes (${named}). To remove ${them}: ${way}`,
    );
  }
  return sentences;
}

/** What the workspace's repositories ignore, with any that is a repository itself first. */
export async function listIgnored(store: ObjectStore, root: string): Promise<string[]> {
  const ignored: string[] = [];
  for (const repository of await findRepositories(store, root)) {
    const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    for (const record of splitRecords((await ask(repository, args)) ?? Buffer.alloc(0))) {
      const path = relative(root, join(repository.top, shownPathOf(record)));
      if (path !== "" && !path.startsWith("../") && path !== "..")
        ignored.push(record.endsWith("/") ? `${path}/` : path);
    }
  }
  const isRepository = (path: string): boolean => path.endsWith("/") && existsSync(join(root, path, ".git"));
  return [...new Set([...ignored.filter(isRepository), ...ignored])];
}
