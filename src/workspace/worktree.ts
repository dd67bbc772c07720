// A task's own checkout of the user's repository. It is a clone, because a linked git worktree commits into the
// user's `.git`, and a sandbox that could write there could rewrite their objects and refs.

import { randomBytes } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { withoutCredentials } from "../domain/credentials.js";
import { HoldfastError } from "../domain/errors.js";
import type { Worktree } from "../domain/records.js";
import { copyTree, removeTree } from "../os/file-tree.js";
import { findCommonDirectory, findMainPath } from "./checkout.js";
import { GitError, ISOLATED_GIT_ENV, runGit, toConfigArguments, unlessGitFails } from "./git.js";
import { copyNewLfsObjects, LFS_OBJECTS } from "./lfs.js";
import { copyHistory, createAtomically, describeCloneFailure, openCloningGit } from "./prepare.js";
import {
  findCommit,
  findEnclosingRepository,
  findRepositoryAt,
  queryRepository,
  type Repository,
  readGitConfig,
} from "./repositories.js";

const MAX_SLUG_CHARS = 30;
const CLONE_ATTEMPTS = 3;
const ONLY_NAMED_REFS = ["--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];

/** Who commits, where a push goes, which hooks run, and what bytes a checkout holds. */
const CARRIED_SETTINGS =
  /^(user\.(name|email)|remote\..+|filter\.lfs\..+|lfs\.url|core\.(hookspath|autocrlf|eol|excludesfile))$/;
const CARRIED_FILES = ["hooks", "info/exclude", "info/attributes", LFS_OBJECTS];

/** Without an author git makes no commit, and the sandbox hides the keys that would sign one. */
const DEFAULT_SETTINGS = { "user.name": "Holdfast", "user.email": "holdfast@localhost", "commit.gpgsign": "false" };

export const newBranchSuffix = (): string => randomBytes(3).toString("hex");

/** Pins the commit that is checked out at `dir` now, and names a branch after the task. */
export async function planWorktree(dir: string, task: string): Promise<Worktree> {
  const refuse = (reason: string) => new HoldfastError("invalid_workspace", `${reason}, or run without a worktree.`);
  const repository = await findEnclosingRepository(dir);
  if (!repository) throw refuse(`${dir} is not in a git repository; make one with a first commit`);
  const { top } = repository;
  const commit = await findCommit(repository, "HEAD");
  if (!commit) throw refuse(`The repository ${top} has no commit to start from; make one`);
  // Git cannot have a branch and a folder of branches with one name.
  const prefix = (await findCommit(repository, "refs/heads/holdfast")) ? "holdfast-" : "holdfast/";
  const words =
    task
      .slice(0, MAX_SLUG_CHARS)
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? [];
  const branch = prefix + [...words.slice(0, 4), newBranchSuffix()].join("-");
  return { top, subdirectory: relative(top, dir), mainPath: await findMainPath(dir), commit, branch };
}

/** Makes the checkout, unless it is there already. It appears whole or not at all, and the source is only read. */
export function createWorktree(dir: string, worktree: Worktree, environment: Record<string, string>): Promise<void> {
  const { top, commit, branch } = worktree;
  const refuse = (reason: string) =>
    new HoldfastError("clone_failed", `Could not make a worktree of ${top} (${reason}); check that git can read it.`);
  return createAtomically(dir, async (partial) => {
    const source = await findRepositoryAt(top);
    if (!source) throw refuse("there is no repository there now");
    await cloneAt(partial, { source, checkout: ["-b", branch, commit], environment }).catch((error: unknown) => {
      throw refuse(describeCloneFailure(error));
    });
  });
}

interface CloneRequest {
  source: Repository;
  /** The arguments of `git checkout`. */
  checkout: string[];
  environment: Record<string, string>;
}

async function cloneAt(dir: string, { source, checkout, environment }: CloneRequest): Promise<void> {
  const git = openCloningGit(dir, environment);
  for (let attempt = 1; ; attempt++) {
    try {
      // Objects are copied. The source's `gc` could remove borrowed ones, and a command could damage linked ones.
      const options = ["--quiet", "--bare", "--no-hardlinks", "--dissociate", "--template="];
      await git("-c", "clone.defaultRemoteName=origin", "clone", ...options, "--", source.top, ".git");
      break;
    } catch (error) {
      // The copy fails when a commit or fetch in the source removes a temporary file under it.
      if (!(error instanceof GitError) || attempt === CLONE_ATTEMPTS) throw error;
      await removeTree(join(dir, ".git"));
    }
  }
  await git("config", "core.bare", "false");
  await git("config", "--remove-section", "remote.origin");
  await git("fetch", "--update-shallow", ...ONLY_NAMED_REFS, "--", source.top, "refs/remotes/*:refs/remotes/*");
  await carrySettings(dir, source, environment);
  await git("checkout", "--quiet", "--no-recurse-submodules", ...checkout, "--");

  // The submodules that the user has checked out come from there, with no need of a network.
  const staged = (await git("ls-files", "--stage", "-z")).toString();
  for (const [, commit = "", path = ""] of staged.matchAll(/(?<=^|\0)160000 (\w+) 0\t([^\0]+)/g)) {
    const submodule = await findRepositoryAt(join(source.top, path));
    if (!submodule || !(await findCommit(submodule, commit))) continue;
    await mkdir(join(dir, path), { recursive: true });
    await cloneAt(join(dir, path), { source: submodule, checkout: ["--detach", commit], environment });
  }
}

async function carrySettings(dir: string, source: Repository, environment: Record<string, string>): Promise<void> {
  const git = openCloningGit(dir, environment);
  const carried = (await readGitConfig({ cwd: source.top, environment })).filter(({ key }) =>
    CARRIED_SETTINGS.test(key),
  );
  for (const [key, value] of Object.entries(DEFAULT_SETTINGS))
    if (!carried.some((setting) => setting.key === key)) await git("config", key, value);
  // The agent can read the configuration, so a token in an address must not get there.
  for (const { key, value } of carried)
    await git("config", "--add", "--", key, /^https?:/i.test(value) ? withoutCredentials(value) : value);
  const common = await findCommonDirectory(source);
  for (const name of CARRIED_FILES) {
    const copy = join(dir, ".git", name);
    await removeTree(copy);
    await mkdir(dirname(copy), { recursive: true });
    await copyTree(join(common, name), copy);
  }
}

/** Gives the fork of a worktree its history and settings, and a branch of its own. */
export async function copyWorktreeHistory(sourceDir: string, dir: string, { branch }: Worktree): Promise<void> {
  const source = await findRepositoryAt(sourceDir);
  if (!source) return;
  await copyHistory(sourceDir, dir);
  const git = openCloningGit(dir, ISOLATED_GIT_ENV);
  await git("config", "--remove-section", "remote.origin").catch(unlessGitFails);
  await git("checkout", "--quiet", "-b", branch);
  await carrySettings(dir, source, ISOLATED_GIT_ENV);
}

/**
 * Puts the checkout's `HEAD` on the task's branch in the user's repository, and changes no other ref there.
 * Returns the commit, or undefined if there was nothing new. Throws a `GitError` if git refuses.
 */
export async function publishBranch(dir: string, worktree: Worktree): Promise<string | undefined> {
  const { top, branch, commit, published } = worktree;
  const [checkout, source] = await Promise.all([findRepositoryAt(dir), findRepositoryAt(top)]);
  const head = checkout && (await findCommit(checkout, "HEAD"));
  if (!head || head === (published ?? commit)) return undefined;
  if (!source) throw new GitError("there is no repository there now");
  const ref = `refs/heads/${branch}`;
  // The agent may amend its own commits. It cannot drop those that the user has added, or any by switching branches.
  const hasLeftBranch =
    published && (await findCommit(checkout, ref)) !== head && (await isOnBranch(checkout, published));
  const force = !hasLeftBranch && (await findCommit(source, ref)) === published ? "+" : "";
  await copyNewLfsObjects(checkout.gitDir, await findCommonDirectory(source));
  const settings = { "core.hooksPath": "/dev/null", "core.fsmonitor": "", "fetch.fsckObjects": "true" };
  await runGit([...toConfigArguments(settings), "fetch", ...ONLY_NAMED_REFS, "--", dir, `${force}HEAD:${ref}`], {
    cwd: top,
    environment: { ...ISOLATED_GIT_ENV, GIT_DIR: source.gitDir, GIT_ALLOW_PROTOCOL: "file" },
    reads: { gitDir: checkout.gitDir },
  });
  // Git only warns of a ref that it leaves out.
  if ((await findCommit(source, ref)) !== head) throw new GitError("git did not take the commits");
  return head;
}

const isOnBranch = async (repository: Repository, commit: string): Promise<boolean> =>
  Boolean(
    (await queryRepository(repository, ["for-each-ref", "--count=1", "--contains", commit, "refs/heads"]))?.length,
  );

/** Whether a branch, the stash or `HEAD` of the checkout names a commit that the user's repository lacks. */
export async function hasOwnCommits(dir: string, { top }: Worktree): Promise<boolean> {
  const [checkout, source] = await Promise.all([findRepositoryAt(dir), findRepositoryAt(top)]);
  const listing =
    checkout && (await queryRepository(checkout, ["rev-parse", "HEAD", "--branches", "--glob=refs/stas[h]"]));
  if (!listing) return false;
  const tips = listing.toString().trim().split("\n");
  return !source || !(await queryRepository(source, ["rev-list", "--no-walk", "--quiet", ...tips, "--"]));
}
