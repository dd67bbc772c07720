// What is known of common programs: which uses only read, and which of their arguments name files.
import type { Command } from "./script.js";
import { isOption, type Word } from "./word.js";
import { parseGitCall } from "./wrappers.js";

/** Whether the command changes nothing and starts no other program. */
export function isReadOnly({ words }: Command): boolean {
  if (words.some((word) => word.dynamic)) return false;
  const [program = "", ...args] = words.map((word) => word.value);
  return PROGRAMS.get(program)?.(args) ?? false;
}

const OPEN_NO_FILE = new Set(["echo", "basename", "dirname", "seq", "sleep", "tr"]);
/** No option makes these write. */
const NEVER_WRITE = new Set(["[", "test", "cat", "cmp", "cut", "du", "grep", "head", "jq", "ls", "stat", "tail", "wc"]);
const INTERPRETER = /^(?:bash|sh|node|python[\d.]*|ruby|perl|source|\.)$/;
const SEARCH_FLAGS = /^-[cEFhHiIlLnoPqrRsSuvwx]+$/;

/** The arguments that may name a file: all but those that certainly do not. */
export function listPathArguments(command: Command): Word[] {
  const [name, ...args] = command.words;
  if (OPEN_NO_FILE.has(name?.value ?? "")) return [];
  if (!isReadOnly(command)) return args;
  if (name?.value === "sed") return args.slice(2);
  if (name?.value === "cut") return args.filter(({ value }) => !/^-d./.test(value));
  if (name?.value !== "grep" && name?.value !== "rg") return args;
  // The first operand is the pattern, unless an option gives one or asks for none.
  const at = args.findIndex(({ value }) => !SEARCH_FLAGS.test(value));
  const isPattern = !isOption(args[at]?.value ?? "") && !args.some(({ value }) => /^(?:-\w*e|--files$)/.test(value));
  return isPattern ? args.filter((_word, index) => index !== at) : args;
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

type ArgumentCheck = (args: string[]) => boolean;

/**
 * Accepts only the listed options, because a list of the dangerous ones is never complete. Short options are letters,
 * long ones are names; a `:` after a letter means that a value may be attached.
 */
function only(short: string, long = "", maxOperands = Number.POSITIVE_INFINITY): ArgumentCheck {
  const names = new Set(long.split(/\s+/));
  return (args) => {
    for (const arg of args) {
      // Options after `--` are checked too: a long option before it may have taken the `--` as its value.
      if (arg === "--" || !isOption(arg)) continue;
      if (arg.startsWith("--")) {
        if (!names.has(arg.slice(2).split("=")[0] ?? "")) return false;
      } else {
        const letters = [...arg.slice(1)];
        const valued = letters.findIndex((letter) => short.includes(`${letter}:`));
        const flags = valued < 0 ? letters : letters.slice(0, valued);
        if (!flags.every((letter) => /\d/.test(letter) || (letter !== ":" && short.includes(letter)))) return false;
      }
    }
    // Past `--`, and for some programs past the first operand, what looks like an option is an operand too.
    const first = args.findIndex((arg) => arg === "--" || !isOption(arg));
    return first < 0 || args.length - first <= maxOperands;
  };
}

const any: ArgumentCheck = () => true;

const GIT_HISTORY = only(
  "abcCefgikmMpPqrRstuvwzEFn:S:G:L:U:",
  `abbrev abbrev-commit abbrev-ref after all author before branches cached check color committer count date decorate
   diff-filter exit-code find-renames first-parent follow format full-history graph grep ignore-all-space
   ignore-space-change is-inside-work-tree left-right max-count merge-base merges name-only name-status no-color
   no-decorate no-ext-diff no-merges no-patch no-renames no-textconv numstat oneline patch pretty quiet raw relative
   remotes reverse short shortstat show-prefix show-toplevel since skip staged stat summary tags unified until verify
   word-diff`,
);

/** `%G` placeholders and `%(signature)` start gpg. */
const history: ArgumentCheck = (args) => GIT_HISTORY(args) && !args.some((arg) => /%[-+ ]?G|\(\*?signature/.test(arg));

const GIT = new Map<string, ArgumentCheck>(
  Object.entries({
    ...Object.fromEntries(
      ["diff", "log", "show", "rev-list", "rev-parse", "merge-base", "shortlog"].map((name) => [name, history]),
    ),
    status: only("sbvzu:", "short branch porcelain long verbose untracked-files ignored show-stash"),
    blame: only("beflnpstwCML:", "porcelain line-porcelain date"),
    branch: only("arv", "all remotes verbose list show-current no-color", 0),
    tag: only("ln", "list", 0),
    remote: (args: string[]) => (args[0] === "get-url" ? only("")(args) : only("v", "verbose", 0)(args)),
    reflog: only("", "oneline date", 0),
    "check-ignore": only("nqv", "verbose"),
    describe: only("", "tags always long abbrev all"),
    grep: only("cEFhHiIlLnoPqvwA:B:C:e:", "cached count ignore-case line-number files-with-matches untracked"),
    "ls-files": only("cdimostuz", "cached deleted modified others ignored stage exclude-standard full-name"),
    "ls-tree": only("dlrtz", "name-only long full-tree"),
    "cat-file": only("epst"),
    stash: ([verb, ...args]: string[]) => (verb === "list" || verb === "show") && history(args),
    config(args: string[]) {
      const [first = "", ...rest] = /^--(?:global|local)$/.test(args[0] ?? "") ? args.slice(1) : args;
      // A key with no value after it is looked up.
      if (/^\w[\w-]*\.\S+$/.test(first)) return rest.length === 0;
      return /^(?:--get|--get-all|--list|-l)$/.test(first) && !rest.some(isOption) && rest.length < 2;
    },
  }),
);

const FIND_OPTIONS = new Set(
  `a and depth empty executable false iname ipath iregex links ls maxdepth mindepth mmin mtime name newer not o or path
   perm print print0 printf prune quit readable regex regextype size true type user wholename writable xdev`.split(
    /\s+/,
  ),
);

const SED_ADDRESS = String.raw`(?:\d+|\$|/[\w ^$.*(){}=:#"'<>-]+/)`;
const SED_PRINT = `${SED_ADDRESS}(?:,${SED_ADDRESS})?p`;
const PRINTS_LINES = new RegExp(`^${SED_PRINT}(?:; ?${SED_PRINT})*$`);

const fileTest = only("defLnrswxz");

const PROGRAMS = new Map<string, ArgumentCheck>(
  Object.entries({
    ...Object.fromEntries(
      "basename cat cmp comm cut dirname echo false head id ls nl pwd readlink realpath seq sleep stat tr true uname which whoami"
        .split(" ")
        .map((name) => [name, any]),
    ),
    "[": fileTest,
    test: fileTest,
    command: (args: string[]) => args[0] === "-v" && !args.slice(1).some(isOption),
    cd: (args: string[]) => args.length === 1 && !args[0]?.startsWith("-"),
    date: (args: string[]) => args.every((arg) => arg === "-u" || arg.startsWith("+")),
    diff: only("abBciNqruwyU:x:", "brief recursive unified exclude color"),
    du: only("achkmsd:", "max-depth summarize human-readable"),
    file: only("bi", "brief mime mime-type"),
    find: (args: string[]) => args.every((arg) => !isOption(arg) || /^-\d/.test(arg) || FIND_OPTIONS.has(arg.slice(1))),
    git: (args: string[]) => {
      const [verb = "", ...rest] = args[0] === "--no-pager" ? args.slice(1) : args;
      return GIT.get(verb)?.(rest) ?? false;
    },
    grep: only(
      "abcEFGhHiIlLnoPqrRsvwxzZA:B:C:e:m:",
      `after-context before-context color context count exclude exclude-dir extended-regexp files-with-matches
       fixed-strings ignore-case include invert-match line-number max-count only-matching quiet recursive word-regexp`,
    ),
    // A module can be loaded from any directory.
    jq: (args: string[]) =>
      only("cejMnrsS", "arg compact-output raw-output slurp sort-keys")(args) &&
      !args.some((arg) => /import|include|modulemeta/.test(arg)),
    rg: only(
      "acFHiIlnNoPqsSuUvwxA:B:C:e:g:m:M:t:T:",
      `after-context before-context color column context count files files-with-matches fixed-strings glob heading
       hidden iglob ignore-case invert-match json line-number max-columns max-count max-depth multiline no-heading
       no-ignore only-matching smart-case sort type type-not word-regexp`,
    ),
    // Only the printing of ranges of lines: sed's language can write files and start programs.
    sed: ([flag, program = "", ...files]: string[]) =>
      flag === "-n" && PRINTS_LINES.test(program) && !files.some(isOption),
    sort: only("bdfghnrsuVzk:t:", "key numeric-sort reverse unique field-separator"),
    tail: only("qvc:n:", "bytes lines"),
    tree: only("adfFiI:L:P:", "dirsfirst gitignore noreport"),
    // A second operand is a file to write.
    uniq: only("cdiu", "count repeated unique ignore-case", 1),
    wc: only("clLmw", "bytes chars lines words"),
  }),
);
