import { constants } from "node:fs";
import { lstat, open, readdir, realpath } from "node:fs/promises";
import { join } from "node:path";
import { isWithin } from "../domain/paths.js";
import { decodeText } from "../os/text.js";
import { WorkspaceFiles } from "../policy/inspect/files.js";
import { SecretFinder } from "../policy/inspect/secrets.js";

/** The real path of something in the workspace. Undefined where it is absent, or a symlink leads outside. */
async function resolveInside(workspaceDir: string, path: string): Promise<string | undefined> {
  const [root, real] = await Promise.all([realpath(workspaceDir), realpath(join(workspaceDir, path))]);
  return isWithin(root, real) ? real : undefined;
}

/** What is read here goes to the model unasked, so a link must not give a secret one of these names. */
async function isLinkToSecret(workspaceDir: string, path: string, real: string): Promise<boolean> {
  const stats = await lstat(path);
  if (!stats.isSymbolicLink() && stats.nlink === 1) return false;
  const finder = new SecretFinder(new WorkspaceFiles(await realpath(workspaceDir)), () => false);
  return (await finder.inFile(real)) !== undefined;
}

/** The sorted names in a workspace directory; none where it cannot be read. */
export async function namesIn(workspaceDir: string, directory: string): Promise<string[]> {
  try {
    const real = await resolveInside(workspaceDir, directory);
    return real === undefined ? [] : (await readdir(real)).sort();
  } catch {
    return [];
  }
}

const NOT_TEXT = "[This file cannot be read as text. Tell the user to save it as UTF-8.]";

interface WorkspaceText {
  /** Relative to the workspace, spelled as it is on disk. */
  path: string;
  text: string;
  /** Whether the file goes on past `text`. */
  cut: boolean;
}

/** Reads the start of a file whatever the case of its name, its BOM or its line ends. Undefined where it cannot. */
export async function readWorkspaceText(
  workspaceDir: string,
  wanted: { directory: string; name: string; maxBytes: number },
): Promise<WorkspaceText | undefined> {
  const names = await namesIn(workspaceDir, wanted.directory);
  const name = names.includes(wanted.name)
    ? wanted.name
    : names.find((each) => each.toLowerCase() === wanted.name.toLowerCase());
  if (name === undefined) return undefined;
  const path = join(wanted.directory, name);
  try {
    const real = await resolveInside(workspaceDir, path);
    if (real === undefined || (await isLinkToSecret(workspaceDir, join(workspaceDir, path), real))) return undefined;
    // Without O_NONBLOCK, opening a named pipe would wait for ever.
    const file = await open(real, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
    try {
      const stats = await file.stat();
      if (!stats.isFile()) return undefined;
      const { buffer, bytesRead } = await file.read(Buffer.alloc(Math.min(stats.size, wanted.maxBytes)));
      const cut = stats.size > wanted.maxBytes;
      const text = decodeText(buffer.subarray(0, bytesRead)).replace(/\r\n?/g, "\n");
      if (text.includes("\0")) return { path, text: NOT_TEXT, cut: false };
      // A character that the limit has split is decoded as U+FFFD.
      return { path, text: cut ? text.replace(/\ufffd$/, "") : text, cut };
    } finally {
      await file.close();
    }
  } catch {
    return undefined;
  }
}
