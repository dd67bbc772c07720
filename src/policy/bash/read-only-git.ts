// The uses of git that only read.
import { type ArgumentCheck, expandsOnlyToFiles, only } from "./options.js";
import { isOption, type Word } from "./word.js";
import { parseGitCall } from "./wrappers.js";

/** The options of `log`, `show` and `diff` whose value may be the next word. */
export const GIT_TAKES_NEXT =
  /^-[a-zA-Z]*[nSGL]$|^--(?:after|author|before|committer|date|diff-filter|grep|max-count|since|skip|until)$/;

/** The options before the subcommand that change only how git prints. */
export const GIT_DISPLAY_OPTION = /^(?:--no-pager|-P|--no-optional-locks)$/;
const DISPLAY_SETTING = /^(?:core\.pager=cat|color\.ui=(?:false|never))$/;

export function isReadOnlyGit(words: Word[]): boolean {
  const { verb, args } = parseGitCall(words);
  const front = words.slice(1, words.length - args.length);
  if (front.some(({ dynamic }) => dynamic)) return false;
  for (let at = 0; at < front.length - 1; at++) {
    const option = front[at]?.value ?? "";
    if (option === "-C") at++;
    else if (option === "-c" ? !DISPLAY_SETTING.test(front[++at]?.value ?? "") : !GIT_DISPLAY_OPTION.test(option))
      return false;
  }
  if (args.some(({ dynamic }) => dynamic) && !expandsOnlyToPaths(verb, args)) return false;
  return SUBCOMMANDS.get(verb)?.(args.map(({ value }) => value)) ?? false;
}

function expandsOnlyToPaths(verb: string, args: Word[]): boolean {
  const end = args.findIndex(({ value }) => value === "--");
  const isPath = ({ value, kind }: Word, index: number): boolean =>
    !isOption(value) &&
    (kind === "glob" || (end >= 0 && index > end)) &&
    !GIT_TAKES_NEXT.test(args[index - 1]?.value ?? "");
  return (
    /^(?:check-ignore|diff|grep|log|ls-files|show|status)$/.test(verb) &&
    args.every((word, index) => !word.dynamic || isPath(word, index)) &&
    (verb !== "grep" || expandsOnlyToFiles("git", args))
  );
}

/** `%G` placeholders and the `signature` field start gpg. */
const unsigned =
  (check: ArgumentCheck): ArgumentCheck =>
  (args) =>
    check(args) && !args.some((arg) => /%[-+ ]?G|(?:\(|^--sort=.*)\*?signature/.test(arg));

const history = unsigned(
  only(
    "abcCefgikmMpPqrRstuvwWzEFn:S:G:L:U:",
    `abbrev abbrev-commit abbrev-ref absolute-git-dir after all all-match ancestry-path author before branches cached
     check cherry-pick color color-words committer count date date-order decorate diff-filter email exit-code
     find-renames first-parent follow format full-history function-context git-common-dir git-dir graph grep
     ignore-all-space ignore-blank-lines ignore-space-change is-ancestor is-inside-work-tree is-shallow-repository
     left-right max-count merge-base merges name-only name-status no-color no-decorate no-ext-diff no-merges no-patch
     no-prefix no-renames no-textconv no-walk numbered numstat oneline patch pretty quiet raw relative remotes reverse
     short shortstat show-prefix show-toplevel since skip staged stat summary symbolic-full-name tags topo-order
     unified until verify word-diff`,
  ),
);

const REF_FILTERS = "contains format merged no-contains no-merged points-at sort";
/** Given apart, the value of one of these could pass for an option. */
const hasLooseValue = (args: string[]): boolean => args.some((arg) => /^--(?:format|sort|)$/.test(arg));

/** `git branch` and `git tag` create what an operand names, unless an option makes them list. */
function listsRefs(short: string, long: string, listing: RegExp): ArgumentCheck {
  const check = unsigned(only(short, `${long} ${REF_FILTERS}`));
  return (args) =>
    check(args) && !hasLooseValue(args) && (args.every(isOption) || args.some((arg) => listing.test(arg)));
}

const SUBCOMMANDS = new Map<string, ArgumentCheck>(
  Object.entries<ArgumentCheck>({
    ...Object.fromEntries(
      ["diff", "log", "show", "rev-list", "rev-parse", "merge-base", "shortlog"].map((name) => [name, history]),
    ),
    status: only("sbvzu:", "short branch porcelain long verbose untracked-files ignored show-stash"),
    blame: only("beflnpstwCML:", "porcelain line-porcelain date"),
    branch: listsRefs("arv", "all remotes verbose list show-current no-color", /^--(?:list|contains|(?:no-)?merged)$/),
    tag: listsRefs("ln", "list", /^(?:-l|--list|--contains|--points-at)$/),
    "for-each-ref": (args) => unsigned(only("", `count ${REF_FILTERS}`))(args) && !args.includes("--sort"),
    "show-ref": only("dqs", "heads tags verify quiet hash"),
    "symbolic-ref": only("q", "short quiet", 1),
    "count-objects": only("vH"),
    worktree: ([verb, ...args]) => verb === "list" && only("v", "porcelain", 0)(args),
    remote: (args) => (args[0] === "get-url" ? only("")(args) : only("v", "verbose", 0)(args)),
    reflog: (args) =>
      only("n", "oneline date")(args) && (args[0] === "show" || args.every((arg) => /^[-\d]/.test(arg))),
    "check-ignore": only("nqv", "verbose"),
    describe: only("", "tags always long abbrev all exact-match match"),
    grep: only("cEFhHiIlLnoPqvwA:B:C:e:", "cached count ignore-case line-number files-with-matches untracked"),
    "ls-files": only(
      "cdimostuz",
      "cached deleted modified others ignored stage exclude-standard full-name error-unmatch",
    ),
    "ls-tree": only("dlrtz", "name-only long full-tree"),
    "cat-file": only("epst"),
    stash: ([verb, ...args]) => (verb === "list" || verb === "show") && history(args),
    config(args) {
      const [first = "", ...rest] = /^--(?:global|local)$/.test(args[0] ?? "") ? args.slice(1) : args;
      // A key with no value after it is looked up.
      if (/^\w[\w-]*\.\S+$/.test(first)) return rest.length === 0;
      return /^(?:--get|--get-all|--get-regexp|--list|-l)$/.test(first) && !rest.some(isOption) && rest.length < 2;
    },
  }),
);

export const GIT_READERS = [...SUBCOMMANDS.keys()].map((verb) => `git ${verb}`);
