// What is known of common programs: which uses only read, and which of their arguments name files.

import type { Command } from "./command.js";
import { FILTER_NAMES, listFilteredFiles } from "./filters.js";
import { type ArgumentCheck, expandsOnlyToFiles, only, toSearchProgram } from "./options.js";
import { isHarmlessVariable } from "./prefixes.js";
import { GIT_READERS, isReadOnlyGit } from "./read-only-git.js";
import { isOption, type Word } from "./word.js";
import { parseGitCall } from "./wrappers.js";

/**
 * Whether the command changes nothing and starts no other program, provided that no glob of it matches a name that
 * looks like an option, and that git finds the workspace's own repository.
 */
export function isReadOnly(command: Command): boolean {
  const words = listOwnWords(command);
  if (words.some(({ dynamic, kind }) => dynamic && !kind) || command.variables?.every(isHarmlessVariable) === false)
    return false;
  const [program = "", ...args] = words.map((word) => word.value);
  const expands = words.some(({ dynamic }) => dynamic);
  if (!expands && args.length <= 6 && REPORTS.test([program, ...args.map((arg) => arg.replaceAll(" ", "?"))].join(" ")))
    return !/\s/.test(program);
  if (program === "git") return isReadOnlyGit(words);
  if (FILTER_NAMES.includes(program)) return listFilteredFiles(words) !== undefined;
  const search = toSearchProgram(program);
  const check = FILE_READERS.get(search ?? program) ?? (expands ? undefined : OTHER_READERS.get(program));
  if (!check?.(args)) return false;
  return !expands || !search || expandsOnlyToFiles(search, words.slice(1));
}

/** Without the word that stands for the files from `xargs`. */
export const listOwnWords = ({ words, lister }: Command): Word[] => (lister ? words.slice(0, -1) : words);

/** What a `read-only:` rule calls the command. */
export function nameReader({ words }: Command): string {
  const program = words[0]?.value ?? "";
  return program === "git" ? `git ${parseGitCall(words).verb}` : program;
}

export const isReaderName = (name: string): boolean =>
  FILE_READERS.has(toSearchProgram(name) ?? name) ||
  OTHER_READERS.has(name) ||
  FILTER_NAMES.includes(name) ||
  GIT_READERS.includes(name);

const OPEN_NO_FILE = new Set(["echo", "printf", "basename", "dirname", "seq", "sleep", "tr"]);
/** No option makes these write. */
const NEVER_WRITE = new Set(["[", "test", "cat", "cmp", "cut", "du", "grep", "head", "jq", "ls", "stat", "tail", "wc"]);
const INTERPRETER = /^(?:bash|sh|node|python[\d.]*|ruby|perl|source|\.)$/;
const SEARCH_FLAGS = /^-[cEFhHiIlLnoPqrRsSuvwx]+$/;

/** The arguments that may name a file: all but those that certainly do not. */
export function listPathArguments(command: Command): Word[] {
  const [name, ...args] = command.words;
  const program = name?.value ?? "";
  if (command.passive || OPEN_NO_FILE.has(program)) return [];
  if (!isReadOnly(command)) return args;
  if (FILTER_NAMES.includes(program)) return listFilteredFiles(command.words) ?? args;
  if (program === "cut") return args.filter(({ value }) => !/^-d./.test(value));
  if (program === "sort") return args.filter(({ value }) => !/^-t./.test(value));
  if (!toSearchProgram(program)) return args;
  // The first operand is the pattern, unless an option gives one or asks for none.
  const at = args.findIndex(({ value }) => !SEARCH_FLAGS.test(value));
  const hasOther = args.some(({ value }) => /^(?:-\w*e|--regexp|--files$)/.test(value));
  return isOption(args[at]?.value ?? "") || hasOther ? args : args.filter((_word, index) => index !== at);
}

/** The arguments that may name a file that the command changes. */
export function listWriteTargets(command: Command): Word[] {
  const { words } = command;
  const program = words[0]?.value ?? "";
  if (NEVER_WRITE.has(program) || isReadOnly(command)) return [];
  if (program === "git" && parseGitCall(words).verb === "add") return [];
  // An interpreter only reads its script, which for a skill lies among protected paths.
  const [script] = words.slice(1);
  const runsScript = INTERPRETER.test(program) && script && !script.dynamic && !isOption(script.value);
  return listPathArguments(command).slice(runsScript ? 1 : 0);
}

/** Tools asked about themselves. Yarn, pnpm, Maven and Gradle are left out: even then they run what a project names. */
const REPORTS = new RegExp(
  `^(?:${[
    String.raw`(?:node|npm|npx|bun|deno|python[\d.]*|pip3?|uv|ruby|gem|perl|php|rustc|cargo|javac?|tsc) --version`,
    String.raw`(?:git|gh|gcc|g\+\+|cc|clang|make|cmake|bash|docker|rg|jq|curl|psql|sqlite3) --version`,
    "(?:node|npm|ruby|perl|php) -v|(?:python3?|rustc|cargo) -V|javac? -version|(?:go|git) version",
    String.raw`npm (?:ls|list)(?: --depth=\d+| --depth \d+| --all| --json| @?\w[\w./-]*)*`,
    String.raw`pip3? (?:list|freeze|show(?: \w[\w.-]*)+)`,
    "npm run|go env(?: GO(?:ARCH|MOD|MODCACHE|OS|PATH|ROOT|VERSION))+",
  ].join("|")})$`,
);

const FIND_OPTIONS = new Set(
  `a and depth empty executable false iname ipath iregex links lname ls maxdepth mindepth mmin mtime name newer not o or
   path perm print print0 printf prune quit readable regex regextype size true type user wholename writable xdev
   xtype`.split(/\s+/),
);

const any: ArgumentCheck = () => true;
const each = (names: string, check: ArgumentCheck) => Object.fromEntries(names.split(" ").map((name) => [name, check]));

/** These take any number of files, so a glob may stand among their arguments. */
const FILE_READERS = new Map<string, ArgumentCheck>(
  Object.entries<ArgumentCheck>({
    ...each("basename cat cmp comm cut dirname echo head ls nl readlink realpath stat", any),
    ...each("cksum md5sum sha1sum sha256sum sha512sum shasum", only("ab")),
    column: only("tc:s:"),
    df: only("hikPT"),
    diff: only(
      "abBciNpqrsuwyU:W:x:",
      "brief recursive unified exclude color ignore-all-space side-by-side suppress-common-lines",
    ),
    du: only("abchkmsxd:", "apparent-size exclude max-depth summarize human-readable"),
    file: only("biL", "brief mime mime-type mime-encoding"),
    find: (args) => args.every((arg) => !isOption(arg) || /^-\d/.test(arg) || FIND_OPTIONS.has(arg.slice(1))),
    fold: only("sw:"),
    grep: only(
      "abcEFGhHiIlLnoPqrRsvwxzZA:B:C:e:m:",
      `after-context before-context color colour context count exclude exclude-dir extended-regexp files-with-matches
       files-without-match fixed-strings ignore-case include invert-match line-buffered line-number max-count
       no-filename only-matching perl-regexp quiet recursive regexp with-filename word-regexp`,
    ),
    hexdump: only("Ccn:s:"),
    od: only("abcxA:j:N:t:"),
    paste: only("sd:"),
    rev: only(""),
    rg: only(
      "acFHiIlnNoPqsSuUvwxA:B:C:e:g:m:M:t:T:",
      `after-context before-context case-sensitive color column context count count-matches files files-with-matches
       files-without-match fixed-strings glob heading hidden iglob ignore-case invert-match json line-number
       max-columns max-count max-depth multiline multiline-dotall no-filename no-heading no-ignore no-line-number
       no-messages only-matching pcre2 regexp smart-case sort stats trim type type-not vimgrep with-filename word-regexp`,
    ),
    sort: only("bdfghnrsuVzk:t:", "key human-numeric-sort numeric-sort reverse unique version-sort field-separator"),
    tac: only(""),
    tail: only("qvc:n:", "bytes lines"),
    // Its values are never attached: in `-Io x y`, the `o` names a file to write.
    tree: only("adfFhisCILP", "charset dirsfirst du filelimit gitignore noreport prune"),
    wc: only("clLmw", "bytes chars lines words"),
  }),
);

const OTHER_READERS = new Map<string, ArgumentCheck>(
  Object.entries<ArgumentCheck>({
    ...each(": exit false id nproc pwd seq sleep tr true type uname uptime which whoami", any),
    ...each("[ test", (args) => only("defLnrswxz")(args.filter((arg) => !/^-(?:a|o|eq|ne|[lg][te]|[no]t)$/.test(arg)))),
    // On macOS it starts the program that it is given.
    arch: only("", "", 0),
    command: (args) => args[0] === "-v" && !args.slice(1).some(isOption),
    cd: (args) => args.length === 1 && !args[0]?.startsWith("-"),
    date: (args) => args.every((arg) => /^(?:\+|-[uR]$|-I[a-z]*$|--iso-8601)/.test(arg)),
    fd: only("aFgHiIsd:e:E:t:", "exclude extension glob hidden max-depth no-ignore type"),
    free: only("ghm", "", 0),
    hostname: only("s", "", 0),
    // `%n` sets a variable.
    printf: ([format = "-"]) => !format.startsWith("-") && !/%(?![-\d.]*[sdf%])/.test(format.replaceAll("%%", "")),
    set: (args) => /^-[eux]*(?:o pipefail)?(?: -o pipefail)?$/.test(args.join(" ")),
    // Only a listing of one archive. A name with a colon is on another host, which tar would start a program to reach.
    tar: (args) =>
      args.length === 2 && /^-?[vzjJ]*t[vzjJ]*f$/.test(args[0] ?? "") && /^[^-:][^:]*$/.test(args[1] ?? ""),
    // A second operand is a file to write.
    uniq: only("cdiu", "count repeated unique ignore-case", 1),
    xxd: (args) => only("p", "", 1)(/^-l$/.test(args[0] ?? "") ? args.slice(2) : args),
  }),
);
