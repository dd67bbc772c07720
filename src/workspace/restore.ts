import { rm } from "node:fs/promises";
import { join } from "node:path";
import { changeOf, snapshotsGone } from "./changes.js";
import { GitError, ISOLATED, runGit } from "./git.js";
import { MODE, type ObjectStore, updateIndex } from "./object-store.js";
import { createWhole } from "./prepare.js";
import { type RawPath, rawPathOf, shownPathOf } from "./raw-path.js";
import { repositoryAt } from "./repositories.js";
import { filesIn } from "./stored-files.js";
import { type TreeFile, toTreePath } from "./trees.js";
import { withStagedUndo } from "./undo.js";
import { planUndo } from "./undo-plan.js";

interface Restoration {
  dir: string;
  snapshot: string;
  /** The ignored files to bring along. A fork gets none. */
  written?: readonly string[];
  /** Makes the directory a repository, while it is still empty. */
  addHistory(dir: string): Promise<void>;
}

/** Makes a new workspace that holds a snapshot's files. Returns the paths of which the snapshot has no copy. */
export async function restoreWorkspace(
  store: ObjectStore,
  { dir, snapshot, written = [], addHistory }: Restoration,
): Promise<string[]> {
  const files = await filesIn(store, snapshot);
  const wanted = new Set(written.map(rawPathOf));
  const special = files.filter((file) => isUnstored(file) || toTreePath(file) !== file.path);
  const annexed = special.filter((file) => !isUnstored(file) && (!file.ignored || wanted.has(file.path)));
  await createWhole(dir, async (partial) => {
    await addHistory(partial);
    await store
      .withScratch(async (scratchDir) => {
        const options = { index: join(scratchDir, "index"), workTree: partial };
        await store.git(["read-tree", snapshot], options);
        const removals = special.map((file) => [toTreePath(file), undefined] as const);
        await updateIndex(store, removals, options);
        await store.git(["checkout-index", "--all"], options);
      })
      .catch(snapshotsGone(store));
    // Git cannot check these out, so they are put back as deleted files would be.
    const changes = annexed.map(({ path, entry, ignored }) =>
      changeOf(path, { before: entry, after: undefined, ignored }),
    );
    const { steps } = await planUndo(partial, changes);
    if (steps.length > 0)
      await withStagedUndo({ store, root: partial, name: "restore", steps }, async (undo) => undo.apply());
  });
  return files.filter(isUnstored).map(({ path }) => shownPathOf(path));
}

const isUnstored = ({ entry }: TreeFile): boolean => entry.mode === MODE.unstored;

export const unstoredIn = async (store: ObjectStore, snapshot: string): Promise<RawPath[]> =>
  (await filesIn(store, snapshot)).filter(isUnstored).map(({ path }) => path);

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
