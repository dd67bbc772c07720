import type { Command, Script } from "./bash/script.js";
import { isOption } from "./bash/word.js";
import { relativeTo } from "./path-match.js";

type Check = (args: string[]) => boolean;

/**
 * Accepts only the listed options, because a list of the dangerous ones is never complete. Short options are letters,
 * long ones are names; a `:` after a letter means that a value may be attached.
 */
function only(short: string, long = "", maxOperands = Number.POSITIVE_INFINITY): Check {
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

const any: Check = () => true;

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
const history: Check = (args) => GIT_HISTORY(args) && !args.some((arg) => /%[-+ ]?G|\(\*?signature/.test(arg));

const GIT = new Map<string, Check>(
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

const PROGRAMS = new Map<string, Check>(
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

/** Whether the command changes nothing and starts no other program. */
export function onlyReads({ words }: Command): boolean {
  if (words.some((word) => word.dynamic)) return false;
  const [program = "", ...args] = words.map((word) => word.value);
  return PROGRAMS.get(program)?.(args) ?? false;
}

/** As `onlyReads`, in a script. Git reads the configuration of the directory that it runs in, so it may not follow a `cd` to another. */
export function onlyReadsIn(script: Script, workspaceDir?: string): (command: Command) => boolean {
  const moves = script.commands.some(
    ({ words: [name, target] }) =>
      name?.value === "cd" && !/^\.\/?$/.test(relativeTo(workspaceDir, target?.value ?? "")),
  );
  return (command) => onlyReads(command) && !(moves && command.words[0]?.value === "git");
}

/** Whether a word is, or ends in, a path that leads out of the workspace. */
export const pointsOutside = (value: string): boolean =>
  value !== "/dev/null" && /^(?:-[\w-]+=?)?\/|(?:^|[/=])\.\.(?:\/|$)/.test(value);
