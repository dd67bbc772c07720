import { basename, dirname, join, relative, resolve } from "node:path";
import { withoutCredentials } from "../domain/credentials.js";
import type { Workspace } from "../domain/records.js";
import { findEnclosingRepository, findRepositoryAt, type Repository, readHead, readSmallFile } from "./repositories.js";

interface Checkout {
  repository: string | null;
  branch: string | null;
}

/** The repository and branch of a workspace, whose directory may not exist yet. */
export async function describeCheckout(workspace: Workspace, dir?: string | null): Promise<Checkout> {
  if (workspace.kind === "managed") {
    // A repository around Holdfast's own directory has nothing to do with the session.
    const clone = dir ? await findRepositoryAt(dir) : undefined;
    const { worktree } = workspace;
    if (worktree) {
      const branch = clone ? ((await readBranch(clone)) ?? null) : worktree.branch;
      return { repository: (await findMainPath(worktree.top)) ?? worktree.top, branch };
    }
    const repository = workspace.repo === undefined ? null : withoutCredentials(workspace.repo);
    return { repository, branch: (clone && (await readBranch(clone))) ?? workspace.ref ?? null };
  }
  const found = await findEnclosingRepository(dir ?? workspace.path);
  if (!found) return { repository: workspace.path, branch: null };
  return { repository: (await findMainPath(found.top)) ?? found.top, branch: (await readBranch(found)) ?? null };
}

const readBranch = async (repository: Repository): Promise<string | undefined> =>
  /^ref: refs\/heads\/([^.\s\0][^\s\0]{0,1023})\s*$/.exec(await readHead(repository))?.[1];

/** Where a repository keeps what its linked worktrees share. */
export const findCommonDirectory = async ({ gitDir }: Repository): Promise<string> =>
  resolve(gitDir, (await readSmallFile(join(gitDir, "commondir"), "utf8")).trim());

/** For a real path in a linked worktree: the same place in the main checkout, or in the bare repository. */
export async function findMainPath(path: string): Promise<string | undefined> {
  const found = await findEnclosingRepository(path);
  if (!found) return undefined;
  const { top, gitDir } = found;
  const common = await findCommonDirectory(found);
  // Rules and trust go by this path, and any directory can claim to be a worktree. The repository must say so too.
  const registered = resolve(gitDir, (await readSmallFile(join(gitDir, "gitdir"), "utf8")).trim());
  if (dirname(gitDir) !== join(common, "worktrees") || registered !== join(top, ".git")) return undefined;
  return join(basename(common) === ".git" ? dirname(common) : common, relative(top, path));
}
