// Reads the files that go into a prompt unasked: those of the workspace, and of the directories above it in its repository.
import { constants } from "node:fs";
import { lstat, readdir, realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { isWithin, withAncestors } from "../domain/paths.js";
import { readUpTo, withOpenFile } from "../os/files.js";
import { decodeText } from "../os/text.js";
import { WorkspaceFiles } from "../policy/inspect/files.js";
import { SecretFinder } from "../policy/inspect/secrets.js";
import { findEnclosingRepository, type Repository } from "../workspace/repositories.js";

const NOT_TEXT = "[This file cannot be read as text. Tell the user to save it as UTF-8.]";

export interface ProjectFile {
  /** Relative to the workspace, and spelled as it is on disk. */
  path: string;
  text: string;
  /** The file goes on. */
  cut: boolean;
}

/** A workspace in Holdfast's home is no part of a repository that holds the home, such as one for dotfiles. */
export async function findProjectRepository(workspaceDir: string, home?: string): Promise<Repository | undefined> {
  const repository = await findEnclosingRepository(workspaceDir);
  if (!repository || home === undefined) return repository;
  const realHome = await realpath(home);
  return isWithin(realHome, workspaceDir) && !isWithin(realHome, repository.top) ? undefined : repository;
}

/** Every path is relative to the workspace. Nothing outside the repository is read, wherever a link leads. */
export class ProjectFiles {
  private constructor(
    private readonly workspaceDir: string,
    private readonly top: string,
    private readonly start: string,
  ) {}

  /** `subdirectory` is where the user started, if a worktree's agent works above that. */
  static async open(workspaceDir: string, home?: string, subdirectory = ""): Promise<ProjectFiles> {
    const real = await realpath(workspaceDir);
    return new ProjectFiles(real, (await findProjectRepository(real, home))?.top ?? real, join(real, subdirectory));
  }

  /** Where the user started, then each directory above it up to the top of the repository. */
  get levels(): string[] {
    return withAncestors(this.start)
      .filter((dir) => isWithin(this.top, dir))
      .map((dir) => relative(this.workspaceDir, dir));
  }

  /** The sorted names in a directory; none where it cannot be read. */
  list(directory: string): Promise<string[]> {
    return this.resolve(directory)
      .then(async (real) => (real === undefined ? [] : (await readdir(real)).sort()))
      .catch(() => []);
  }

  /** Reads the start of a file whatever the case of its name, its BOM or its line ends. Undefined where it cannot. */
  async read(wantedPath: string, maxBytes: number): Promise<ProjectFile | undefined> {
    const wanted = basename(wantedPath);
    const names = await this.list(dirname(wantedPath));
    const name = names.includes(wanted) ? wanted : names.find((each) => each.toLowerCase() === wanted.toLowerCase());
    if (name === undefined) return undefined;
    const path = relative(this.workspaceDir, resolve(this.workspaceDir, dirname(wantedPath), name));
    try {
      const real = await this.resolve(path);
      if (real === undefined || (await this.isLinkToSecret(path, real))) return undefined;
      return withOpenFile(real, constants.O_NOFOLLOW, (descriptor, stats) => {
        if (!stats.isFile()) return undefined;
        const cut = stats.size > maxBytes;
        const text = decodeText(readUpTo(descriptor, Math.min(stats.size, maxBytes))).replace(/\r\n?/g, "\n");
        if (text.includes("\0")) return { path, text: NOT_TEXT, cut: false };
        // A character that the limit has split is decoded as U+FFFD.
        return { path, text: cut ? text.replace(/\ufffd$/, "") : text, cut };
      });
    } catch {
      return undefined;
    }
  }

  private async resolve(path: string): Promise<string | undefined> {
    const real = await realpath(resolve(this.workspaceDir, path));
    return isWithin(this.top, real) ? real : undefined;
  }

  /** A link must not give a secret the name of a file that is read here. */
  private async isLinkToSecret(path: string, real: string): Promise<boolean> {
    const stats = await lstat(join(this.workspaceDir, path));
    if (!stats.isSymbolicLink() && stats.nlink === 1) return false;
    return (await new SecretFinder(new WorkspaceFiles(this.top), () => false).inFile(real)) !== undefined;
  }
}

/** The file's text for the model, and where the rest is if it was cut. */
export function quoteFile({ path, text, cut }: ProjectFile): string {
  const tool = path.startsWith("../") ? "execute" : "read_file";
  return `${text.trim()}${cut ? `\n\n[The file goes on. Read the rest of ${path} with \`${tool}\`.]` : ""}`;
}
