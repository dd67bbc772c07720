// Finds what a command would destroy that no snapshot holds, as far as its words tell.
import { lstat, realpath, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { LIMITS } from "../../domain/limits.js";
import { queryGit } from "../../workspace/repositories.js";
import type { Command } from "../bash/command.js";
import type { Script } from "../bash/script.js";
import { isOption, literal, programName, UNKNOWN_WORD, type Word } from "../bash/word.js";
import { parseGitCall } from "../bash/wrappers.js";
import { inlineCode } from "../findings.js";
import { compileShellGlob, findFirst, type WorkspaceFiles } from "./files.js";

/** What a build, an install or a test run makes again. */
const REBUILT_FOLDERS = new Set(
  `node_modules bower_components dist build out target obj coverage htmlcov __pycache__ venv .venv .tox .nox .cache
   .pytest_cache .mypy_cache .ruff_cache .next .nuxt .svelte-kit .turbo .vite .parcel-cache .nyc_output .gradle
   .dart_tool _build`.split(/\s+/),
);
const REBUILT_FILE = /\.(?:log|py[co]|o|class|tsbuildinfo|egg-info)$|^\.(?:DS_Store|eslintcache|coverage)$/;

const isRebuilt = (path: string): boolean =>
  path.split("/").some((name) => REBUILT_FOLDERS.has(name) || REBUILT_FILE.test(name));

const REMOVES = new Set(["rm", "unlink", "shred", "rimraf"]);
const HERE = literal(".");

/** What a command destroys at or below a word. */
interface Target {
  word: Word;
  /** It writes into the file, through any link. Otherwise it removes the name, and all that is below it. */
  overwrites?: boolean;
  /** Only files of these names, or all that is in folders of these names. */
  only?: (name: string) => boolean;
  /** A folder that is copied over it, so that only the files that both have are overwritten. */
  from?: Word;
}

/** A phrase that names the first such loss, such as "the ignored file `.env`". */
export async function findLoss(script: Script, files: WorkspaceFiles, directories: string[]) {
  if (script.commands.some(forgetsHistory)) return "commits that only git's stash or reflog still holds";
  const targets = [
    ...script.overwrites.map((word) => ({ word, overwrites: true })),
    ...script.commands.flatMap((command) => findTargets(command, script)),
  ].flatMap((target) => withLoopValues(target, script));
  const finder = new LossFinder(files, directories);
  return findFirst(targets, async (target) =>
    findFirst(await files.expand(target.word, directories), (path) => finder.findInTarget(path, target)),
  );
}

/** In `for f in data/*; do rm "$f"; done`, the target is `data/*`. */
function withLoopValues(target: Target, { loops }: Script): Target[] {
  const [, before, variable, after] = /^([^$]*)\$\{?(\w+)\b\}?([^$]*)$/.exec(target.word.value) ?? [];
  const values = loops.flatMap(({ name, values }) => (target.word.dynamic && name === variable ? values : []));
  const words = values.map(({ value }) => ({ value: `${before}${value}${after}`, dynamic: true }));
  return [target, ...words.map((word) => ({ ...target, word }))];
}

class LossFinder {
  private tracked: Promise<Set<string>> | undefined;

  constructor(
    private readonly files: WorkspaceFiles,
    private readonly directories: string[],
  ) {}

  /** `path` is one that the target's word stands for. */
  async findInTarget(path: string, { overwrites, only, from }: Target): Promise<string | undefined> {
    const sources = from ? await this.files.expand(from, this.directories) : [];
    const overwritten = await findFirst(sources, (source) => this.findOverwritten(source, path));
    if (overwritten) return overwritten;
    const followsLink = overwrites || /\/\.{0,2}$/.test(path);
    const real = followsLink
      ? await realpath(path).catch(() => path)
      : join(await realpath(dirname(path)), basename(path));
    if (overwrites && !(await stat(real).catch(() => undefined))?.isFile()) return undefined;
    return this.findAtOrBelow(real, only);
  }

  /** What copying the folder `source` over the folder `dir` would overwrite. */
  private findOverwritten(source: string, dir: string): Promise<string | undefined> {
    return findFirst(this.files.entries(source), async ({ path, entry }) => {
      const twin = await realpath(join(dir, entry.name)).catch(() => undefined);
      if (!twin || isRebuilt(this.files.inside(twin) ?? "")) return undefined;
      return entry.isDirectory() ? this.findOverwritten(path, twin) : this.findAtOrBelow(twin);
    });
  }

  private async findAtOrBelow(path: string, only?: Target["only"]): Promise<string | undefined> {
    const inner = this.files.inside(path);
    if (inner === undefined) return undefined;
    const [gitDir] = /^(?:.*?\/)?\.git(?=\/|$)/s.exec(inner) ?? [];
    const stats = !isRebuilt(gitDir ?? inner) && (await lstat(path).catch(() => undefined));
    if (!stats) return undefined;
    const chosen = !only || only(basename(path));
    if (gitDir) return chosen && !inner.endsWith(".lock") ? `the repository in ${inlineCode(gitDir)}` : undefined;
    const onlyBelow = chosen && only !== outsideGit ? undefined : only;
    if (stats.isDirectory()) return findFirst(this.files.entries(path), (it) => this.findAtOrBelow(it.path, onlyBelow));
    if (!chosen || !stats.isFile() || stats.size === 0) return undefined;
    if (stats.size > LIMITS.workspace.storedFileBytes) return `the large file ${inlineCode(inner)}`;
    if (!(await this.files.isIgnored(path))) return undefined;
    this.tracked ??= queryGit(["ls-files", "-z"], { cwd: this.files.root, environment: {} }).then(
      (listing) => new Set(listing?.split("\0")),
    );
    return (await this.tracked).has(inner) ? undefined : `the ignored file ${inlineCode(inner)}`;
  }
}

const outsideGit = (name: string): boolean => name !== ".git";

function findTargets({ words, within }: Command, script: Script): Target[] {
  const program = programName(words[0]);
  const args = words.slice(1);
  const operands = args.filter(({ value }) => !isOption(value));
  const has = (option: RegExp): boolean => args.some(({ value }) => option.test(value));
  const overwritten = (list: Word[]): Target[] => list.map((word) => ({ word, overwrites: true }));

  if (REMOVES.has(program)) {
    // Its operands come from `find -exec` or `find | xargs`.
    const isFed = within && operands.some((word) => word === UNKNOWN_WORD || word.value.includes("{}"));
    const finds = isFed ? script.commands.filter((other) => programName(other.words[0]) === "find") : [];
    return [...operands.map((word) => ({ word })), ...finds.flatMap((find) => findTargetsForFind(find.words.slice(1)))];
  }
  switch (program) {
    case "find":
      return has(/^-delete$/) ? findTargetsForFind(args) : [];
    case "truncate":
      return overwritten(operands);
    case "tee":
      return has(/^-\w*a|^--append/) ? [] : overwritten(operands);
    case "sed":
    case "perl":
      return has(/^-[a-zA-Z]*i$|^--in-place$/) ? overwritten(operands) : [];
    case "sort":
    case "curl":
      return overwritten(findOptionValues(args, "o", "output"));
    case "wget":
      return overwritten(findOptionValues(args, "O", "output-document"));
    case "dd":
      return overwritten(args.flatMap((it) => (it.value.startsWith("of=") ? { ...it, value: it.value.slice(3) } : [])));
    case "cp":
    case "mv":
    case "ln":
    case "install":
    case "rsync": {
      const [directory] = program === "rsync" ? [] : findOptionValues(args, "t", "target-directory");
      const last = directory ?? operands.at(-1);
      const sources = operands.filter((word) => word !== last);
      if (!last || (program !== "rsync" && program !== "ln" && has(/^-[a-mo-zA-Z]*n[a-zA-Z]*$|^--no-clobber/)))
        return [];
      // What is moved away is lost if it goes to the temporary directory, or is removed under its new name.
      const losesSources =
        program === "mv" &&
        (/^(?:\/tmp|\$\{?TMPDIR)/.test(last.value) ||
          script.commands.some((each) => REMOVES.has(programName(each.words[0]))));
      const removed = [...(losesSources ? sources : []), ...(has(/^--delete/) ? [last] : [])];
      // Whether a folder lands in the destination or on it depends on the program and on a final slash.
      const merged = sources.flatMap((from) => {
        const inside = { value: `${last.value}/${basename(from.value)}`, dynamic: from.dynamic || last.dynamic };
        const places = /\/\.?$/.test(from.value) || has(/^-\w*T/) ? [inside, last] : [inside];
        return places.map((word) => ({ word, from, overwrites: true }));
      });
      return [...overwritten([last]), ...merged, ...removed.map((word) => ({ word }))];
    }
    case "git":
      return findTargetsForGitClean(words);
    default:
      return [];
  }
}

/** The values given to an option, as `-o x`, `-ox`, `-uo x`, `--output x` or `--output=x`. */
function findOptionValues(args: Word[], letter: string, name: string): Word[] {
  const option = new RegExp(`^(?:-[a-zA-Z]*?${letter}|--${name}(?:=|$))(.*)`, "s");
  return args.flatMap((word, index) => {
    const value = option.exec(word.value)?.[1];
    if (value === undefined) return [];
    return value === "" ? (args[index + 1] ?? []) : { ...word, value };
  });
}

/** Only `-name` and `-iname` narrow a search here, and only if each alternative has one that is not negated. */
function findTargetsForFind(args: Word[]): Target[] {
  const firstTest = args.findIndex(({ value }) => /^[-(!]/.test(value));
  const starts = firstTest < 0 ? args : args.slice(0, firstTest);
  const values = args.map(({ value }) => value);
  if (values.includes("-empty") && !values.includes("-o")) return [];
  const alternatives: string[][] = [[]];
  let negatesGroup = false;
  for (const [index, value] of values.entries()) {
    const isNegated = /^(?:!|-not)$/.test(values[index - 1] ?? "");
    if (value === "-o" || value === "-or") alternatives.push([]);
    else if (value === "(") negatesGroup ||= isNegated;
    else if (/^-i?name$/.test(value) && !isNegated) alternatives.at(-1)?.push(values[index + 1] ?? "*");
  }
  const fold = (text: string): string => (values.includes("-iname") ? text.toLowerCase() : text);
  const matchers = alternatives.flat().map((name) => compileShellGlob(fold(name), { dot: true }));
  const isNarrow = !negatesGroup && alternatives.every((names) => names.length > 0);
  const only = isNarrow ? (name: string) => matchers.some((matches) => matches(fold(name))) : undefined;
  return (starts.length > 0 ? starts : [HERE]).map((word) => ({ word, only }));
}

function findTargetsForGitClean(words: Word[]): Target[] {
  const { verb, args, dir } = parseGitCall(words);
  const letters = args.flatMap(({ value }) => (/^-[a-zA-Z]+$/.test(value) ? value : [])).join("");
  const isDryRun = letters.includes("n") || args.some(({ value }) => value === "--dry-run");
  if (verb !== "clean" || isDryRun || !/x/i.test(letters)) return [];
  const paths = args.filter(
    ({ value }, index) => !isOption(value) && !/^(?:-\w*e|--exclude)$/.test(args[index - 1]?.value ?? ""),
  );
  // A wildcard in a pathspec matches at any depth.
  const starts = paths.length === 0 || paths.some(({ value }) => /[*?[:]/.test(value)) ? [HERE] : paths;
  return starts.map((word) => ({ word: { ...word, value: `${dir}/${word.value}` }, only: outsideGit }));
}

function forgetsHistory({ words }: Command): boolean {
  if (programName(words[0]) !== "git") return false;
  const { verb, args } = parseGitCall(words);
  const line = [verb, ...args.map(({ value }) => value)].join(" ");
  return /^(?:stash (?:drop|clear)|reflog (?:expire|delete)|prune(?: |$)|gc .*--prune=)/.test(line);
}
