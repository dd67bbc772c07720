// Finds a secret among the files that a call would read.
import { existsSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { parseArgs } from "node:util";
import { isCredentialFile, secretInContent } from "../../domain/credential-files.js";
import { repositoryAround } from "../../workspace/repositories.js";
import { pathsIn } from "../arguments.js";
import type { Command } from "../bash/script.js";
import { programOf, type Word } from "../bash/word.js";
import { quoted } from "../finding.js";
import { onlyReads } from "../read-only.js";
import { findCredentialLinks, globMatcher, readStart, type WorkspaceFiles } from "./files.js";

/** As much as a file tool would show. */
const MAX_NAMED_BYTES = 32 * 1024 * 1024;
const MAX_SEARCHED_BYTES = 64 * 1024;

/** Git compresses its objects, and the keys in installed packages are public test data. */
const NOT_SEARCHED = /(?:^|\/)(?:\.git\/objects|node_modules|site-packages)$/;
const UNFILTERED = { skipsIgnored: false, skipsHidden: false };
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
  async inFile(path: string): Promise<string | undefined> {
    const real = await realpath(path).catch(() => undefined);
    const stats = real && (await stat(real));
    const inner = real && this.files.inside(real);
    if (!stats || !inner || stats.isDirectory() || this.isExempt(inner)) return undefined;
    return this.byName(this.files.shown(path)) ?? this.inRealFile(real, MAX_NAMED_BYTES);
  }

  private inRealFile(path: string, maxBytes: number): string | undefined {
    const inner = relative(this.files.root, path);
    return this.byName(inner) ?? this.byName(this.linkTo(path)) ?? this.byContent(inner, readStart(path, maxBytes));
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
    if (SHOW_NO_CONTENT.has(programOf(command.words[0])) && command.words.every((word) => !/^-exec/.test(word.value))) {
      return undefined;
    }
    const search = onlyReads(command) ? describeSearch(command) : undefined;
    const named = await this.inWords(search?.operands ?? pathsIn(command), place);
    if (named || !search?.recursive || place.sandboxed) return named;
    const skipsIgnored = search.skipsIgnored && (await repositoryAround(this.files.root)) !== undefined;
    for (const word of search.operands.length > 0 ? search.operands : [{ value: ".", dynamic: false }]) {
      for (const path of await this.files.expand(word, place.directories)) {
        const start = await realpath(path).catch(() => path);
        // Ripgrep searches an ignored directory that it is told to.
        const filters =
          (await this.files.isIgnored(start, true)) || this.hasOwnRules(start) ? UNFILTERED : { skipsIgnored };
        const found = (await this.leadsOutside(path)) ?? (await this.below(start, { ...search, ...filters }));
        if (found) return found;
      }
    }
    return undefined;
  }

  /** Whether rules other than the workspace's own may bring ignored or hidden files back into ripgrep's search. */
  private hasOwnRules(dir: string): boolean {
    const isBelowRoot = Boolean(this.files.inside(dir));
    const names = [".ignore", ".rgignore", ...(isBelowRoot ? [".git"] : [])];
    return names.some((name) => existsSync(join(dir, name))) || (isBelowRoot && this.hasOwnRules(dirname(dir)));
  }

  private async below(dir: string, given: Search): Promise<string | undefined> {
    const filters = given.skipsIgnored || given.skipsHidden;
    const search = filters && this.hasOwnRules(dir) ? { ...given, ...UNFILTERED } : given;
    for await (const { path, entry } of this.files.entries(dir)) {
      const inner = relative(this.files.root, path);
      if (NOT_SEARCHED.test(inner) || (await this.passesOver(path, entry.isDirectory(), search))) continue;
      let found: string | undefined;
      if (entry.isDirectory()) found = await this.below(path, search);
      else if (entry.isFile()) found = this.inRealFile(path, MAX_SEARCHED_BYTES);
      else if (search.followsLinks) {
        const real = await realpath(path).catch(() => path);
        found = (await this.leadsOutside(path)) ?? (await this.inFile(path)) ?? (await this.below(real, search));
      }
      if (found) return found;
    }
    return undefined;
  }

  private async passesOver(path: string, isDirectory: boolean, search: Search): Promise<boolean> {
    const name = basename(path);
    const chosen = search.chooses(name, isDirectory);
    if (chosen !== undefined) return !chosen;
    if (search.skipsIgnored && (await this.files.isIgnored(path, isDirectory))) return true;
    return search.skipsHidden && name.startsWith(".") && !(await this.files.isUnignored(path, isDirectory));
  }
}

export interface ShellPlace {
  /** Where the command may be when it runs, relative to the workspace. */
  directories: readonly string[];
  sandboxed: boolean;
}

interface Search {
  operands: Word[];
  recursive: boolean;
  followsLinks: boolean;
  skipsIgnored: boolean;
  skipsHidden: boolean;
  /** What the command's own patterns say of an entry, if anything. */
  chooses(name: string, isDirectory: boolean): boolean | undefined;
}

const VALUED_LONG = `after-context before-context context exclude exclude-dir glob iglob include max-columns max-count
  max-depth sort type type-not`.split(/\s+/);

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

function describeSearch({ words }: Command): Search | undefined {
  const [program, ...args] = words.map(({ value }) => value);
  if (program !== "grep" && program !== "rg" && program !== "diff") return undefined;
  const { options, operands, has } = parseSearch(
    args,
    { grep: "A B C e m", rg: "A B C e g m M t T color", diff: "U x" }[program],
  );
  const paths = program === "diff" || has("e") ? operands : operands.slice(1);
  const isRipgrep = program === "rg";

  // The last pattern that matches decides. One with a slash is not followed: it may choose anything, and leaves all.
  const patterns = options.flatMap(({ name, value = "" }) => {
    const isGlob = isRipgrep && ["g", "glob", "iglob"].includes(name);
    if (!isGlob && !["include", "exclude", "exclude-dir"].includes(name)) return [];
    const includes = isGlob ? !value.startsWith("!") : name === "include";
    const pattern = isGlob ? value.replace(/^!?(?:\*\*\/)?/, "") : value;
    const isPlain = name !== "iglob" && (isGlob ? /^[\w*?.,{}-]+$/ : /^[\w*?.-]+$/).test(pattern);
    const matches = isPlain ? globMatcher(pattern, { dot: true }) : () => includes;
    const appliesTo = (isDirectory: boolean) => isGlob || isDirectory === (name === "exclude-dir");
    return { includes, matches, appliesTo };
  });
  const filePatterns = patterns.filter(({ appliesTo }) => appliesTo(false));
  const onlyChosen = isRipgrep ? filePatterns.some(({ includes }) => includes) : filePatterns[0]?.includes;

  return {
    operands: has("files") ? [] : paths.map((value) => ({ value, dynamic: false })),
    recursive: program === "grep" ? has("r", "R", "recursive") : !has("files"),
    followsLinks: program === "diff" || (program === "grep" && has("R")),
    skipsIgnored: isRipgrep && !has("u", "no-ignore"),
    skipsHidden: isRipgrep && !has("u", "hidden", "t", "type"),
    chooses: (name, isDirectory) =>
      patterns.findLast(({ appliesTo, matches }) => appliesTo(isDirectory) && matches(name))?.includes ??
      (onlyChosen && !isDirectory ? false : undefined),
  };
}
