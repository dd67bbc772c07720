// Finds a secret among the files that a call would read.
import { existsSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { relative, resolve } from "node:path";
import { holdsOnlySettings, isCredentialFile, secretInContent } from "../../domain/credential-files.js";
import { LIMITS } from "../../domain/limits.js";
import { pathsIn } from "../arguments.js";
import type { Command } from "../bash/script.js";
import { literal, programOf, type Word } from "../bash/word.js";
import { quoted } from "../finding.js";
import { onlyReads } from "../read-only.js";
import { findCredentialLinks, readStart, type WorkspaceFiles } from "./files.js";
import { describeSearch, listMatches, PACKAGE_FOLDERS, type Search } from "./search.js";

const SHOW_NO_CONTENT = new Set("[ cd command du file find ls readlink realpath stat test tree wc which".split(" "));

/** Each method gives a phrase that names the first secret found, such as "the credential file `.env`". */
export class SecretFinder {
  private readonly linkTo: (path: string) => string | undefined;

  constructor(
    readonly files: WorkspaceFiles,
    /** Whether a workspace-relative path needs no approval: a rule allows it, or nothing of it can be seen. */
    private readonly isExempt: (path: string) => boolean,
    /** Hears of each path that is looked at. */
    private readonly onReached: (path: string) => void = () => {},
  ) {
    this.linkTo = findCredentialLinks(files.root);
  }

  /** By name alone, for a file that need not be on disk. */
  byName(path: string | undefined): string | undefined {
    if (path === undefined) return undefined;
    this.onReached(path);
    return isCredentialFile(path) && !this.isExempt(path) ? `the credential file ${quoted(path)}` : undefined;
  }

  /** In a file of the workspace, by the name given, the name that it links to, and its content. */
  async inFile(path: string, maxBytes = LIMITS.presets.namedFileBytes): Promise<string | undefined> {
    const real = await realpath(path).catch(() => undefined);
    const stats = real && (await stat(real));
    const inner = real && this.files.inside(real);
    if (!stats || !inner || stats.isDirectory() || this.isExempt(inner)) return undefined;
    const given = this.files.shown(resolve(path));
    return (given === inner ? undefined : this.byName(given)) ?? this.inRealFile(real, maxBytes);
  }

  private inRealFile(path: string, maxBytes: number): string | undefined {
    const inner = relative(this.files.root, path);
    const content = readStart(path, maxBytes);
    const named = this.byName(inner);
    if (named && !(content && content.length < maxBytes && holdsOnlySettings(inner, content))) return named;
    return this.byName(this.linkTo(path)) ?? this.byContent(inner, content);
  }

  byContent(path: string, content: Buffer | undefined): string | undefined {
    const secret = content && secretInContent(path, content);
    return secret && !this.isExempt(path) ? `${secret} in ${quoted(path)}` : undefined;
  }

  /** Among the files that these words name. Outside a sandbox, a link must not lead out of the workspace either. */
  async inWords(words: Word[], { directories, sandboxed }: ShellPlace): Promise<string | undefined> {
    for (const word of words) {
      const attached = { ...word, value: word.value.replace(/^(?:[\w-]+=@?|@)/, "") };
      for (const each of attached.value === word.value ? [word] : [word, attached]) {
        for (const path of await this.files.expand(each, directories)) {
          const found = (sandboxed ? undefined : await this.leadsOutside(path)) ?? (await this.inFile(path));
          if (found) return found;
        }
      }
    }
    return undefined;
  }

  private async leadsOutside(path: string): Promise<string | undefined> {
    const real = await realpath(path).catch(() => undefined);
    if (real === undefined || real === "/dev/null" || this.files.inside(real) !== undefined) return undefined;
    return `${quoted(this.files.shown(path))}, which links to a place outside the workspace`;
  }

  /** Among what a command other than git names or searches. The sandbox hides what a command finds by itself. */
  async inCommand(command: Command, place: ShellPlace): Promise<string | undefined> {
    const { words } = command;
    const program = programOf(words[0]);
    if (SHOW_NO_CONTENT.has(program) && words.every(({ value }) => !/^-exec/.test(value))) return undefined;
    if (program === "diff") return this.inTrees(words.slice(1), place);
    const search = onlyReads(command) ? describeSearch(command) : undefined;
    if (search) return this.inSearch(search, place);
    const isExcluded = (word: Word): boolean =>
      word.value.startsWith("--exclude=") || words[words.indexOf(word) - 1]?.value === "--exclude";
    const paths = pathsIn(command).filter((word) => !place.sandboxed || !isExcluded(word));
    return this.inWords(paths, place);
  }

  /** Only files that match count. That tells a model little: its first right guess at a secret goes to a person. */
  private async inSearch({ paths, listing }: Search, place: ShellPlace): Promise<string | undefined> {
    const named = await this.inWords(paths.map(literal), place);
    if (named || !listing || place.sandboxed) return named;
    const { root } = this.files;
    for (const cwd of place.directories.map((dir) => resolve(root, dir)).filter(isDirectory)) {
      for (const path of await listMatches(listing, { root, cwd, environment: place.environment })) {
        const found = await this.inReachedFile(path);
        if (found) return found;
      }
    }
    return undefined;
  }

  /** Among the files that these words name, and all that is in the directories. */
  async inTrees(words: Word[], place: ShellPlace): Promise<string | undefined> {
    let found = await this.inWords(words, place);
    for (const word of place.sandboxed ? [] : words) {
      for (const path of await this.files.expand(word, place.directories)) found ??= await this.below(path);
    }
    return found;
  }

  private async below(dir: string): Promise<string | undefined> {
    for await (const { path, entry } of this.files.entries(await realpath(dir).catch(() => dir))) {
      if (PACKAGE_FOLDERS.includes(entry.name)) continue;
      const found = (await this.inReachedFile(path)) ?? (entry.isFile() ? undefined : await this.below(path));
      if (found) return found;
    }
    return undefined;
  }

  private async inReachedFile(path: string): Promise<string | undefined> {
    return (await this.leadsOutside(path)) ?? this.inFile(path, LIMITS.presets.searchedFileBytes);
  }
}

const isDirectory = (path: string): boolean => existsSync(`${path}/.`);

export interface ShellPlace {
  /** Where the command may be when it runs, relative to the workspace. */
  directories: readonly string[];
  sandboxed: boolean;
  environment: Record<string, string>;
}
