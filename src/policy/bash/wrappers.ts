// Finds the commands that another command starts, as `sudo`, `env`, `xargs` and `bash -c` do.
import { posix } from "node:path";
import { isOption, literal, mayBecomeOption, programName, UNKNOWN_WORD, type Word } from "./word.js";

/** What a command starts in its turn: another command, or shell source. `at` is the index of the word that names it. */
type Wrapped = { at: number; launched?: boolean } & ({ words: Word[] } | { source: string });

interface Wrapper {
  /** Options that take a value, separated by spaces. */
  valued?: string;
  /** Letters whose value, if they have one, is attached. */
  attached?: string;
  /** `NAME=value` words may stand before the command. */
  assigns?: boolean;
  /** How many operands stand before the command. */
  operands?: number;
  /** The words after the options are joined and given to a shell. */
  joins?: boolean;
  /** An option whose value is shell source. */
  sourceOption?: RegExp;
}

const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    builtin: {},
    busybox: {},
    caffeinate: { valued: "-t -w" },
    chroot: { valued: "--userspec --groups", operands: 1 },
    chrt: { valued: "-T -P -D", operands: 1 },
    command: {},
    doas: { valued: "-u -C -a" },
    env: { valued: "-u -C -P -a --unset --chdir --argv0", assigns: true },
    eval: { joins: true },
    exec: { valued: "-a" },
    flock: { valued: "-w -E --timeout --wait --conflict-exit-code", operands: 1, sourceOption: /^(?:-c|--command)$/ },
    ionice: { valued: "-c -n --class --classdata" },
    ltrace: { valued: "-e -o -p -s -u" },
    nice: { valued: "-n --adjustment" },
    nohup: {},
    runuser: { valued: "-u -g -G -s --user --group --shell", sourceOption: /^(?:-[lmp]*c|--command=?)/ },
    setsid: {},
    stdbuf: { valued: "-i -o -e --input --output --error" },
    strace: { valued: "-a -b -e -E -I -o -O -p -P -s -S -u -X" },
    sudo: {
      valued: "-u -g -C -D -h -p -R -r -t -T -U --user --group --chdir --chroot --host --prompt --role --type",
      assigns: true,
    },
    taskset: { operands: 1 },
    time: { valued: "-f -o --format --output" },
    timeout: { valued: "-k -s --kill-after --signal", operands: 1 },
    unbuffer: {},
    unshare: { valued: "-R -w -S -G --root --wd --setuid --setgid" },
    watch: { valued: "-n -q --interval --equexit", joins: true },
    xargs: {
      valued: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
      attached: "eil",
    },
  }),
);

/** Package runners. Deny rules see through them, but whoever allows one means the programs that it runs. */
const LAUNCHERS = [
  ...["npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "bundle exec"],
  ...["uvx", "uv run", "poetry run", "pipenv run", "pipx run"],
].map((launcher) => launcher.split(" "));
const LAUNCHER: Wrapper = { valued: "-p --package --with --from --python", sourceOption: /^(?:-c$|--call=?)/ };

const SHELLS = new Set(["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh"]);
/** These make a later word mean another program, or build commands in ways of their own. */
const OPAQUE = new Set(["alias", "hash", "enable", "fc", "let", "compgen", "mapfile", "readarray", "parallel"]);
const FIND_ACTIONS = new Set(["-exec", "-execdir", "-ok", "-okdir"]);

const unknownAt = (at: number): Wrapped[] => [{ at, words: [UNKNOWN_WORD] }];

export const isShell = (words: Word[]): boolean => SHELLS.has(programName(words[0]));

export function unwrapCommand(words: Word[]): Wrapped[] {
  const program = programName(words[0]);
  if (isShell(words)) return unwrapShell(words);
  if (OPAQUE.has(program)) return unknownAt(words.length);
  if (program === "find") return unwrapFind(words);
  if (program === "git") return unwrapGit(words);
  if (program === "source" || program === ".") return unwrapScript(words, words[1]?.value === "--" ? 2 : 1);
  if (program === "trap") return sourceAt(words, words[1]?.value === "--" ? 2 : 1);
  if (program === "su" || program === "script") {
    return unwrapSourceOption(words, /^(?:-[a-z]*c|--command=?)/, words.length) ?? unknownAt(words.length);
  }
  if (program === "command" && /^-[vV]$/.test(words[1]?.value ?? "")) return [];

  const launcher = LAUNCHERS.find(([name, verb]) => name === program && (!verb || verb === words[1]?.value));
  if (launcher) return unwrapByOptions(words, LAUNCHER, launcher.length).map((inner) => ({ ...inner, launched: true }));
  const wrapper = WRAPPERS.get(program);
  if (!wrapper) return [];
  return program === "env" ? unwrapEnv(words, wrapper) : unwrapByOptions(words, wrapper, 1);
}

function unwrapByOptions(words: Word[], wrapper: Wrapper, start: number): Wrapped[] {
  const { at, sure } = findCommandIndex(words, wrapper, start);
  const sourced = wrapper.sourceOption && unwrapSourceOption(words, wrapper.sourceOption, at + 1);
  const hidden = sure ? [] : unknownAt(words.length);
  if (sourced) return [...hidden, ...sourced];
  const inner = words.slice(at);
  if (inner.length === 0) return hidden;
  if (wrapper.joins) return [...hidden, ...joinAsSource(inner, words.length - 1)];
  return [...hidden, { at, words: programName(words[0]) === "xargs" ? withInput(words.slice(1, at), inner) : inner }];
}

const LONG_FLAGS =
  /^--(?:foreground|help|ignore-environment|login|no|no-install|no-pager|no-run-if-empty|null|preserve-\w+|verbose|version|yes)$/;

/** Where the wrapped command starts. Not `sure` where a word before it may split, or may have taken a value. */
function findCommandIndex(words: Word[], wrapper: Wrapper, start: number): { at: number; sure: boolean } {
  const { valued = "", attached = "", assigns = false, operands = 0 } = wrapper;
  const names = valued.split(" ");
  let [at, sure, inOptions] = [start, true, true];
  for (; at < words.length; at++) {
    const value = words[at]?.value ?? "";
    if (inOptions && value === "--") inOptions = false;
    else if (inOptions && value.startsWith("--")) {
      if (names.some((name) => name.startsWith(value))) at++;
      else sure &&= value.includes("=") || LONG_FLAGS.test(value);
    } else if (inOptions && isOption(value)) {
      const first = [...value.slice(1)].findIndex(
        (letter) => names.includes(`-${letter}`) || attached.includes(letter),
      );
      if (first === value.length - 2 && names.includes(`-${value.at(-1)}`)) at++;
    } else if (assigns && (value === "-" || value.includes("="))) sure &&= !/^(?:BASH_|PS4=)/.test(value);
    else break;
  }
  at += operands;
  return { at, sure: sure && !words.slice(start, at).some((word) => word.dynamic) };
}

/** `env -S` splits a word by rules of its own, which for plain text come down to white space. */
function unwrapEnv(words: Word[], env: Wrapper): Wrapped[] {
  const option = /^(?:-[iv0]*S|--s[a-z-]*=?)/;
  const index = words.slice(0, findCommandIndex(words, env, 1).at).findIndex((word) => option.test(word.value));
  if (index < 0) return unwrapByOptions(words, env, 1);
  const rest = words.slice(index).map(({ value }) => value);
  const text = rest.join(" ").replace(option, "");
  if (!/^[\w\s@%+=:,./-]*$/.test(text) || words.some((word) => word.dynamic)) return unknownAt(words.length);
  const split = text.split(/[ \t\n\r\v\f]+/).flatMap((value) => (value ? literal(value) : []));
  return [{ at: words.length - 1, words: [...words.slice(0, index), ...split] }];
}

function unwrapSourceOption(words: Word[], option: RegExp, end: number): Wrapped[] | undefined {
  const at = words.slice(0, end).findIndex((word) => option.test(word.value));
  const word = words[at];
  if (!word) return undefined;
  return joinAsSource([{ ...word, value: word.value.replace(option, "") }, ...words.slice(at + 1)], words.length - 1);
}

function joinAsSource(words: Word[], at: number): Wrapped[] {
  if (words.some((word) => word.dynamic)) return unknownAt(at);
  return [{ at, source: words.map((word) => word.value).join(" ") }];
}

const sourceAt = (words: Word[], at: number): Wrapped[] => joinAsSource(words.slice(at, at + 1), at);

/** `xargs` adds words from its input, or puts them where a placeholder stands. */
function withInput(options: Word[], command: Word[]): Word[] {
  const placeholders = options.flatMap(({ value }, index) => {
    const found = /^(?:-[0prtx]*([IJi])|--r[a-z]*=?)(.*)$/s.exec(value);
    if (!found) return [];
    return [found[2] || (found[1] === "I" || found[1] === "J" ? (options[index + 1]?.value ?? "") : "{}")];
  });
  return [...command.map((word) => markPlaceholders(word, placeholders)), UNKNOWN_WORD];
}

const markPlaceholders = (word: Word, placeholders: string[]): Word =>
  placeholders.some((placeholder) => word.value.includes(placeholder)) ? { ...word, dynamic: true } : word;

function unwrapShell(words: Word[]): Wrapped[] {
  let flags = "";
  let at = 1;
  for (; /^[-+]/.test(words[at]?.value ?? ""); at++) {
    const value = words[at]?.value ?? "";
    if (value === "--" || value === "-") {
      at++;
      break;
    }
    if (words.length === 2 && (value === "--version" || value === "--help")) return [];
    if (!value.startsWith("--")) flags += value;
    at += /^--(?:rcfile|init-file)$/.test(value) ? 1 : (/^--/.test(value) ? "" : value.replace(/[^oO]/g, "")).length;
  }
  if (words.slice(0, at).some((word) => word.dynamic)) return unknownAt(words.length);
  if (flags.includes("c")) return [...sourceAt(words, at), ...(readsAsBash(words, at) ? [] : unknownAt(words.length))];
  return flags.includes("s") ? unknownAt(words.length) : unwrapScript(words, at);
}

/** To a POSIX shell, `a &>x b` is two commands. Shells further from bash are trusted with plain words only. */
function readsAsBash(words: Word[], at: number): boolean {
  const [program, source] = [programName(words[0]), words[at]?.value ?? ""];
  if (program === "bash") return true;
  return /^(?:da|a)?sh$/.test(program) ? !/&>|\$['"]|\[\[|\\\n/.test(source) : /^[\w\s@+:,./;&|-]*$/.test(source);
}

/** A script file is a program like any other. One that arrives on a pipe is a command in hiding. */
function unwrapScript(words: Word[], at: number): Wrapped[] {
  const script = words[at];
  return !script || script.dynamic || /(?:^|\/)(?:dev|proc)\//.test(script.value) ? unknownAt(words.length) : [];
}

function unwrapFind(words: Word[]): Wrapped[] {
  // A file's name could also end an action's words.
  const acts = words.some(({ value }) => FIND_ACTIONS.has(value));
  const found = words.some((word) => (acts ? word.dynamic : mayBecomeOption(word))) ? unknownAt(words.length) : [];
  for (let at = 1; at < words.length; at++) {
    if (!FIND_ACTIONS.has(words[at - 1]?.value ?? "")) continue;
    let end = at;
    const ends = () => words[end]?.value === ";" || (words[end]?.value === "+" && words[end - 1]?.value === "{}");
    while (end < words.length && !ends()) end++;
    found.push({ at, words: words.slice(at, end).map((word) => markPlaceholders(word, ["{}"])) });
    at = end;
  }
  return found;
}

const GIT_COMMAND_SETTING =
  /^(?:--config-env=)?(?:alias\.|include|core\.(?:pager|editor|fsmonitor|sshcommand|hookspath)=(?!cat$|true$|false$))/i;

function unwrapGit(words: Word[]): Wrapped[] {
  const at = findGitVerbIndex(words);
  return words.slice(1, at).some((word) => GIT_COMMAND_SETTING.test(word.value)) ? unknownAt(words.length) : [];
}

/** The index of the subcommand in a `git` command. */
const findGitVerbIndex = (words: Word[]): number =>
  findCommandIndex(words, { valued: "-c -C --git-dir --work-tree --namespace --config-env" }, 1).at;

/** A `git` command's subcommand, the words after it, and the directory that its `-C` options lead to. */
export function parseGitCall(words: Word[]): { verb: string; args: Word[]; dir: string } {
  const at = findGitVerbIndex(words);
  const steps = words.slice(0, at).flatMap(({ value }, index) => (words[index - 1]?.value === "-C" ? value : []));
  const start = steps.findLastIndex(posix.isAbsolute);
  const dir = posix.normalize((start < 0 ? [".", ...steps] : steps.slice(start)).join("/"));
  return { verb: words[at]?.value ?? "", args: words.slice(at + 1), dir };
}
