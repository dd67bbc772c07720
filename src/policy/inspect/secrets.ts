// Finds a secret among the files that a call would read.

import { existsSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { isAbsolute, relative, resolve } from "node:path";
import { holdsOnlySettings, isCredentialFile, secretInContent } from "../../domain/credentials.js";
import { LIMITS } from "../../domain/limits.js";
import { isFile, readFileStart } from "../../os/files.js";
import type { Command } from "../bash/command.js";
import { parseSearch, toSearchProgram } from "../bash/options.js";
import { isReadOnly, listPathArguments } from "../bash/read-only.js";
import { literal, programName, type Word } from "../bash/word.js";
import { inlineCode } from "../findings.js";
import { findCredentialLinks, findFirst, type WorkspaceFiles } from "./files.js";
import { runTrial, type TrialContext } from "./trial.js";

const SHOW_NO_CONTENT = new Set(
  "[ cd command df du fd file find ls readlink realpath stat test tree type wc which".split(" "),
);

export const showsContent = ({ words }: Command): boolean =>
  !SHOW_NO_CONTENT.has(programName(words[0])) || words.some(({ value }) => /^-exec/.test(value));

/** The keys in installed packages are public test data, and their files are most of a workspace. */
const PACKAGE_FOLDERS = ["node_modules", "site-packages"];
const isPackageFolder = (name: string): boolean => PACKAGE_FOLDERS.includes(name);

const HOME = /^(?:~|\$HOME|\$\{HOME\})(?=\/)/;

export interface CommandContext {
  /** Where the command may be when it runs, relative to the workspace. */
  directories: readonly string[];
  sandboxed: boolean;
  environment: Record<string, string>;
}

/** Each method gives a phrase that names the first secret found, such as "the credential file `.env`". */
export class SecretFinder {
  private readonly linkTo: (path: string) => string | undefined;

  constructor(
    readonly files: WorkspaceFiles,
    /** Whether a workspace-relative path needs no approval: a rule allows it, or nothing of it can be seen. */
    private readonly isExempt: (path: string) => boolean,
    /** Called with each path that is looked at. */
    private readonly onReached: (path: string) => void = () => {},
  ) {
    this.linkTo = findCredentialLinks(files.root);
  }

  /** By name alone, for a file that need not be on disk. */
  byName(path: string | undefined): string | undefined {
    if (path === undefined) return undefined;
    this.onReached(path);
    return isCredentialFile(path) && !this.isExempt(path) ? `the credential file ${inlineCode(path)}` : undefined;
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
    const content = readFileStart(path, maxBytes);
    const named = this.byName(inner);
    if (named && !(content && content.length < maxBytes && holdsOnlySettings(inner, content))) return named;
    return this.byName(this.linkTo(path)) ?? this.byContent(inner, content);
  }

  byContent(path: string, content: Buffer | undefined): string | undefined {
    const secret = content && secretInContent(path, content);
    return secret && !this.isExempt(path) ? `${secret} in ${inlineCode(path)}` : undefined;
  }

  /** Among the files that these words name. Outside a sandbox, a link must not lead out of the workspace either. */
  inWords(words: Word[], { directories, sandboxed, environment }: CommandContext): Promise<string | undefined> {
    const withAttached = words.flatMap((word) => {
      const bare = word.value.replace(/^(?:[\w-]+=@?|@)/, "");
      const value = word.dynamic ? bare.replace(HOME, () => environment.HOME ?? "~") : bare;
      return value === word.value ? word : [word, { ...word, value }];
    });
    const inPath = async (path: string) =>
      (await (sandboxed ? this.inOuterFile(path) : this.leadsOutside(path))) ?? this.inFile(path);
    const distinct = new Map(withAttached.map((word) => [`${word.dynamic} ${word.value}`, word])).values();
    return findFirst(distinct, async (word) => findFirst(await this.files.expand(word, directories), inPath));
  }

  /** By name alone. A sandbox hides the usual credentials, but not another project's. */
  private async inOuterFile(path: string): Promise<string | undefined> {
    const real = await realpath(path).catch(() => undefined);
    return real && this.files.inside(real) === undefined && isFile(real) ? this.byName(real) : undefined;
  }

  private async leadsOutside(path: string): Promise<string | undefined> {
    const real = await realpath(path).catch(() => undefined);
    if (real === undefined || real === "/dev/null" || this.files.inside(real) !== undefined) return undefined;
    return `${inlineCode(this.files.shown(path))}, which links to a place outside the workspace`;
  }

  /** Among what a command other than git names or searches. The sandbox hides what a command finds by itself. */
  async inCommand(command: Command, context: CommandContext): Promise<string | undefined> {
    const { words } = command;
    const program = programName(words[0]);
    if (!showsContent(command)) return undefined;
    if (program === "diff") return this.inTrees(words.slice(1), context);
    const search = isReadOnly(command) && words.every(({ dynamic }) => !dynamic) ? describeSearch(command) : undefined;
    if (search) return this.inSearch(search, context);
    const excluded = new Set(
      words.filter(({ value }, index) => value.startsWith("--exclude=") || words[index - 1]?.value === "--exclude"),
    );
    const paths = listPathArguments(command).filter((word) => !context.sandboxed || !excluded.has(word));
    return this.inWords(paths, context);
  }

  /** Only files that match count. That tells a model little: its first right guess at a secret goes to a person. */
  private async inSearch({ paths, listing }: Search, context: CommandContext): Promise<string | undefined> {
    const named = await this.inWords(paths.map(literal), context);
    if (named || !listing || context.sandboxed) return named;
    const { root } = this.files;
    return findFirst(context.directories.map((dir) => resolve(root, dir)).filter(isDirectory), async (cwd) => {
      return this.inListed(await listMatches(listing, { root, cwd, environment: context.environment }));
    });
  }

  /** Among the files that these words name, and all that is in the directories. */
  async inTrees(words: Word[], context: CommandContext): Promise<string | undefined> {
    let found = await this.inWords(words, context);
    for (const word of context.sandboxed ? [] : words) {
      for (const path of await this.files.expand(word, context.directories)) found ??= await this.below(path);
    }
    return found;
  }

  private async below(dir: string): Promise<string | undefined> {
    return findFirst(this.files.entries(await realpath(dir).catch(() => dir)), async ({ path, entry }) => {
      if (isPackageFolder(entry.name)) return undefined;
      return (await this.inReachedFile(path)) ?? (entry.isFile() ? undefined : this.below(path));
    });
  }

  /** Among files that another command lists. */
  inListed(paths: string[]): Promise<string | undefined> {
    return findFirst(paths, async (path) => {
      // In a monorepo, an installed package may be a link to a folder of the project's own.
      const real = await realpath(path).catch(() => path);
      return this.files.inside(real)?.split("/").some(isPackageFolder) ? undefined : this.inReachedFile(path);
    });
  }

  private async inReachedFile(path: string): Promise<string | undefined> {
    return (await this.leadsOutside(path)) ?? this.inFile(path, LIMITS.presets.searchedFileBytes);
  }
}

const isDirectory = (path: string): boolean => existsSync(`${path}/.`);

/** These would replace the list of files with other output, or colour it. */
const OUTPUT_MODES = `c l L o q color colour count count-matches files-with-matches files-without-match json
  only-matching quiet stats vimgrep`.split(/\s+/);

interface Search {
  /** The files and directories that it names. */
  paths: string[];
  /** The same search, made to list the files that match. Undefined if it enters no directory. */
  listing?: { program: string; args: string[] };
}

/** For a command on the read-only list. */
function describeSearch({ words }: Command): Search | undefined {
  const [name = "", ...args] = words.map(({ value }) => value);
  const program = toSearchProgram(name);
  if (!program) return undefined;
  const { options, operands, has } = parseSearch(program, args);
  if (has("files")) return { paths: [] };
  const paths = has("e", "regexp") ? operands : operands.slice(1);
  if (program === "grep" && !has("r", "R", "recursive")) return { paths };

  const kept = options.flatMap(({ name, rawName, value, inlineValue }) => {
    if (OUTPUT_MODES.includes(name)) return [];
    if (value === undefined) return rawName;
    return inlineValue ? `${rawName}${rawName.startsWith("--") ? "=" : ""}${value}` : [rawName, value];
  });
  // `-R` follows links, which may lead out of these folders.
  const skipped = (has("R") ? [] : PACKAGE_FOLDERS).map((name) =>
    program === "rg" ? `--glob=!${name}` : `--exclude-dir=${name}`,
  );
  const places = paths.length > 0 ? [] : ["."];
  return {
    paths,
    listing: { program: name, args: ["-l", "--null", ...kept, ...skipped, "--", ...operands, ...places] },
  };
}

/**
 * Asks `grep` or `rg` itself which files the search would print from, because their filters differ by version.
 * Returns absolute paths.
 */
async function listMatches({ program, args }: NonNullable<Search["listing"]>, trial: TrialContext): Promise<string[]> {
  const { cwd } = trial;
  const output = await runTrial(program, args, trial);
  const names = output.split("\0").slice(0, -1);
  // Not joined, since `link/..` depends on where the link leads.
  const files = names.map((name) => (isAbsolute(name) ? name : `${cwd}/${name}`));
  if (!files.every(existsSync)) throw new Error("it searches a file whose name cannot be read");
  return files;
}
