import { rm } from "node:fs/promises";
import { join } from "node:path";
import { snapshotsGone } from "./changes.js";
import { GitError, ISOLATED, runGit } from "./git.js";
import { MODE, type ObjectStore, updateIndex } from "./object-store.js";
import { createWhole } from "./prepare.js";
import { type RawPath, shownPathOf } from "./raw-path.js";
import { repositoryAt } from "./repositories.js";
import { filesIn } from "./stored-files.js";

interface Restoration {
  dir: string;
  snapshot: string;
  /** Makes the directory a repository, while it is still empty. */
  addHistory(dir: string): Promise<void>;
}

/** Makes a new workspace that holds a snapshot's files. Returns the paths of which the snapshot has no copy. */
export async function restoreWorkspace(
  store: ObjectStore,
  { dir, snapshot, addHistory }: Restoration,
): Promise<string[]> {
  const unstored = await unstoredIn(store, snapshot);
  await createWhole(dir, async (partial) => {
    await addHistory(partial);
    await store
      .withScratch(async (scratchDir) => {
        const options = { index: join(scratchDir, "index"), workTree: partial };
        await store.git(["read-tree", snapshot], options);
        const removals = unstored.map((path) => [path, undefined] as const);
        await updateIndex(store, removals, options);
        await store.git(["checkout-index", "--all"], options);
      })
      .catch(snapshotsGone(store));
  });
  return unstored.map((path) => shownPathOf(path));
}

export const unstoredIn = async (store: ObjectStore, snapshot: string): Promise<RawPath[]> =>
  (await filesIn(store, snapshot)).filter(({ mode }) => mode === MODE.unstored).map(({ path }) => path);

/** Does nothing unless `sourceDir` is a repository. */
export async function copyHistory(sourceDir: string, dir: string): Promise<void> {
  const source = await repositoryAt(sourceDir);
  if (!source) return;
  const git = (...args: string[]) =>
    runGit(args, { cwd: dir, environment: { ...ISOLATED, GIT_ALLOW_PROTOCOL: "file" } });
  try {
    await git("clone", "--quiet", "--no-checkout", "--no-hardlinks", "--", sourceDir, ".");
    await git("reset", "--quiet");
    // A push from the copy must go where the source's would, never into the user's own directory.
    const origin = await git(`--git-dir=${source.gitDir}`, "config", "remote.origin.url").catch(() => undefined);
    if (origin) await git("remote", "set-url", "--", "origin", origin.toString().trim());
    else await git("remote", "remove", "origin");
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    // The files are what a snapshot promises, so a repository that git cannot copy does not stop them.
    await rm(join(dir, ".git"), { recursive: true, force: true });
  }
}
