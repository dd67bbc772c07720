// Finds a secret among the files that a call would read.

import { existsSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { isAbsolute, relative, resolve } from "node:path";
import { parseArgs } from "node:util";
import { holdsOnlySettings, isCredentialFile, secretInContent } from "../../domain/credentials.js";
import { LIMITS } from "../../domain/limits.js";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import { runProgram } from "../../os/run-program.js";
import { isReadOnly, listPathArguments } from "../bash/read-only.js";
import type { Command } from "../bash/script.js";
import { literal, programName, type Word } from "../bash/word.js";
import { inlineCode } from "../findings.js";
import { findCredentialLinks, findFirst, readFileStart, type WorkspaceFiles } from "./files.js";

const SHOW_NO_CONTENT = new Set("[ cd command du file find ls readlink realpath stat test tree wc which".split(" "));

/** The keys in installed packages are public test data, and their files are most of a workspace. */
const PACKAGE_FOLDERS = ["node_modules", "site-packages"];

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
  inWords(words: Word[], { directories, sandboxed }: CommandContext): Promise<string | undefined> {
    const withAttached = words.flatMap((word) => {
      const value = word.value.replace(/^(?:[\w-]+=@?|@)/, "");
      return value === word.value ? word : [word, { ...word, value }];
    });
    const inPath = async (path: string) => (sandboxed ? undefined : await this.leadsOutside(path)) ?? this.inFile(path);
    return findFirst(withAttached, async (word) => findFirst(await this.files.expand(word, directories), inPath));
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
    if (SHOW_NO_CONTENT.has(program) && words.every(({ value }) => !/^-exec/.test(value))) return undefined;
    if (program === "diff") return this.inTrees(words.slice(1), context);
    const search = isReadOnly(command) ? describeSearch(command) : undefined;
    if (search) return this.inSearch(search, context);
    const isExcluded = (word: Word): boolean =>
      word.value.startsWith("--exclude=") || words[words.indexOf(word) - 1]?.value === "--exclude";
    const paths = listPathArguments(command).filter((word) => !context.sandboxed || !isExcluded(word));
    return this.inWords(paths, context);
  }

  /** Only files that match count. That tells a model little: its first right guess at a secret goes to a person. */
  private async inSearch({ paths, listing }: Search, context: CommandContext): Promise<string | undefined> {
    const named = await this.inWords(paths.map(literal), context);
    if (named || !listing || context.sandboxed) return named;
    const { root } = this.files;
    return findFirst(context.directories.map((dir) => resolve(root, dir)).filter(isDirectory), async (cwd) => {
      const matches = await listMatches(listing, { root, cwd, environment: context.environment });
      return findFirst(matches, (path) => this.inReachedFile(path));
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
      if (PACKAGE_FOLDERS.includes(entry.name)) return undefined;
      return (await this.inReachedFile(path)) ?? (entry.isFile() ? undefined : this.below(path));
    });
  }

  private async inReachedFile(path: string): Promise<string | undefined> {
    return (await this.leadsOutside(path)) ?? this.inFile(path, LIMITS.presets.searchedFileBytes);
  }
}

const isDirectory = (path: string): boolean => existsSync(`${path}/.`);

const VALUED_LONG = `after-context before-context context exclude exclude-dir glob iglob include max-columns max-count
  max-depth sort type type-not`.split(/\s+/);
/** These would replace the list of files with other output, or colour it. */
const OUTPUT_MODES = "c l L o q color count files-with-matches json only-matching quiet".split(" ");

interface Search {
  /** The files and directories that it names. */
  paths: string[];
  /** The same search, made to list the files that match. Undefined if it enters no directory. */
  listing?: { program: string; args: string[] };
}

/** For a command on the read-only list. */
function describeSearch({ words }: Command): Search | undefined {
  const [program, ...args] = words.map(({ value }) => value);
  if (program !== "grep" && program !== "rg") return undefined;
  const { options, operands, has } = parseSearch(args, program === "rg" ? "A B C e g m M t T color" : "A B C e m");
  if (has("files")) return { paths: [] };
  const paths = has("e") ? operands : operands.slice(1);
  if (program === "grep" && !has("r", "R", "recursive")) return { paths };

  const kept = options.flatMap(({ name, rawName, value, inlineValue }) => {
    if (OUTPUT_MODES.includes(name)) return [];
    if (value === undefined) return rawName;
    return inlineValue ? `${rawName}${rawName.startsWith("--") ? "=" : ""}${value}` : [rawName, value];
  });
  const skipped = PACKAGE_FOLDERS.map((name) => (program === "rg" ? `--glob=!${name}` : `--exclude-dir=${name}`));
  const places = paths.length > 0 ? [] : ["."];
  return { paths, listing: { program, args: ["-l", "--null", ...kept, ...skipped, "--", ...operands, ...places] } };
}

/** Splits arguments as getopt does, for a search whose options are on the read-only list. */
export function parseSearch(args: string[], valuedNames: string) {
  const valued = [...valuedNames.split(" "), ...VALUED_LONG].map((name) => [name, { type: "string" }] as const);
  const { tokens } = parseArgs({ args, options: Object.fromEntries(valued), strict: false, tokens: true });
  const options = tokens.flatMap((token) => (token.kind === "option" ? token : []));
  return {
    options,
    operands: tokens.flatMap((token) => (token.kind === "positional" ? token.value : [])),
    has: (...names: string[]): boolean => options.some(({ name }) => names.includes(name)),
  };
}

/**
 * Asks `grep` or `rg` itself which files the search would print from, because their filters differ by version.
 * Returns absolute paths. A program that is not installed finds nothing.
 */
async function listMatches(
  { program, args }: NonNullable<Search["listing"]>,
  { root, cwd, environment }: { root: string; cwd: string; environment: Record<string, string> },
): Promise<string[]> {
  const path = findTrustedProgram(program, environment.PATH ?? SYSTEM_PATH, [root]);
  if (!path) return [];
  const { searchMs, searchOutputBytes } = LIMITS.presets;
  const options = { cwd, env: environment, timeoutMs: searchMs, maxOutputBytes: searchOutputBytes };
  const { exitCode, stdout, stderr, isCut } = await runProgram(path, args, options);
  if (isCut) throw new Error("a trial of the search found too much");
  // 1 is no match, and 2 a bad pattern or an unreadable file, which the command itself will meet too.
  if (exitCode === null || exitCode > 2 || /unrecognized option/.test(stderr))
    throw new Error("a trial of the search failed");
  const names = stdout.toString().split("\0").slice(0, -1);
  // Not joined, since `link/..` depends on where the link leads.
  const files = names.map((name) => (isAbsolute(name) ? name : `${cwd}/${name}`));
  if (!files.every(existsSync)) throw new Error("it searches a file whose name cannot be read");
  return files;
}
