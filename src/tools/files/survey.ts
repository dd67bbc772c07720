// Finds out what else a change to one path would touch.
import type { Stats } from "node:fs";
import { access, constants, lstat, readdir } from "node:fs/promises";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import { ignoreMissing } from "../../os/files.js";
import { formatRawPath, type RawPath, toHostPath, toRawPath } from "../../workspace/raw-path.js";

interface Found {
  path: RawPath;
  stats: Stats;
  /** Set for a directory that cannot be listed. */
  isClosed?: boolean;
}

/** The path and all below it, through no link. It names a `skipped` directory, and does not enter it. */
async function* walk(root: string, path: RawPath, skipped: RegExp): AsyncGenerator<Found> {
  const stats = await lstat(toHostPath(root, path)).catch(ignoreMissing);
  if (!stats) return;
  const isEntered = stats.isDirectory() && !skipped.test(path);
  const names = isEntered ? await readdir(toHostPath(root, path), "latin1").catch(() => undefined) : [];
  yield { path, stats, isClosed: !names };
  for (const name of names ?? []) yield* walk(root, path ? `${path}/${name}` : name, skipped);
}

const GIT_DIR = /(^|\/)\.git$/;

interface Deletion {
  /** What can be saved first. */
  files: RawPath[];
  /** Why that is not all, if so. */
  irreversible?: string;
}

export async function surveyDeletion(root: string, top: string): Promise<Deletion> {
  const deletion: Deletion = { files: [] };
  const lose = (path: RawPath, why: string): void => {
    deletion.irreversible ??= `${formatRawPath(path)} ${why}, so deleting it cannot be undone.`;
  };
  let bytes = 0;
  for await (const { path, stats, isClosed } of walk(root, toRawPath(top), GIT_DIR)) {
    if (stats.isDirectory() && GIT_DIR.test(path)) lose(path, "holds a repository's history, of which no copy is kept");
    else if (isClosed || (stats.isFile() && !(await isReadable(root, path)))) lose(path, "cannot be read");
    else if (stats.isFile() && stats.size > LIMITS.workspace.storedFileBytes)
      lose(path, `is over ${formatBytes(LIMITS.workspace.storedFileBytes)}, too large to keep a copy of`);
    else if (stats.isFile() || stats.isSymbolicLink()) {
      bytes += stats.size;
      if (deletion.files.push(path) <= LIMITS.files.savedFiles && bytes <= LIMITS.files.savedBytes) continue;
      const irreversible = `${top} holds more than ${LIMITS.files.savedFiles.toLocaleString("en")} files or ${formatBytes(LIMITS.files.savedBytes)}, too much to save first, so deleting its ignored and newest files cannot be undone.`;
      return { files: [], irreversible };
    }
  }
  return deletion;
}

const isReadable = (root: string, path: RawPath): Promise<boolean> =>
  access(toHostPath(root, path), constants.R_OK).then(
    () => true,
    () => false,
  );

/** The other hard links of a file, or undefined unless all of them are among the workspace's own files. */
export async function findOtherNames(root: string, name: string, file: Stats): Promise<string[] | undefined> {
  const others: string[] = [];
  let searched = 0;
  // Package managers link these to a store that other projects share.
  for await (const { path, stats } of walk(root, "", /(^|\/)(\.git|node_modules)$/)) {
    if (stats.ino === file.ino && stats.dev === file.dev && path !== toRawPath(name)) others.push(formatRawPath(path));
    if (others.length === file.nlink - 1) return others;
    if (++searched === LIMITS.files.hardLinkSearchFiles) break;
  }
  return undefined;
}
