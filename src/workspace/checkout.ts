import { basename, dirname, join, resolve } from "node:path";
import { withoutCredentials } from "../domain/credentials.js";
import type { Workspace } from "../domain/records.js";
import { findEnclosingRepository, findRepositoryAt, type Repository, readSmallFile } from "./repositories.js";

interface Checkout {
  repository: string | null;
  branch: string | null;
}

/** The repository and branch of a workspace, whose directory may not exist yet. It starts no program. */
export async function describeCheckout(workspace: Workspace, dir?: string | null): Promise<Checkout> {
  if (workspace.kind === "managed") {
    // A repository around Holdfast's own directory has nothing to do with the session.
    const clone = dir ? await findRepositoryAt(dir) : undefined;
    const repository = workspace.repo === undefined ? null : withoutCredentials(workspace.repo);
    return { repository, branch: (clone && (await readBranch(clone))) ?? workspace.ref ?? null };
  }
  const found = await findEnclosingRepository(dir ?? workspace.path);
  if (!found) return { repository: workspace.path, branch: null };
  return { repository: await findMainDirectory(found), branch: (await readBranch(found)) ?? null };
}

/** No branch starts with a dot: `.invalid` stands there where git keeps its refs in another format. */
const readBranch = async ({ gitDir }: Repository): Promise<string | undefined> =>
  /^ref: refs\/heads\/([^.\s\0][^\s\0]{0,1023})\s*$/.exec(await readSmallFile(join(gitDir, "HEAD"), "utf8"))?.[1];

/** A linked worktree goes by the name of the repository that it belongs to. */
async function findMainDirectory({ top, gitDir }: Repository): Promise<string> {
  const common = resolve(gitDir, (await readSmallFile(join(gitDir, "commondir"), "utf8")).trim());
  return basename(common) === ".git" ? dirname(common) : top;
}
