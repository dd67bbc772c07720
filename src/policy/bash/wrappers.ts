import { isOption, programOf, UNKNOWN_WORD, type Word } from "./word.js";

/** What a command starts in its turn: another command, or shell source. `at` is the index of the word that names it. */
export type Wrapped = { at: number; launched?: boolean } & ({ words: Word[] } | { source: string });

interface Wrapper {
  /** Options that take a value, separated by spaces. */
  valued?: string;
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
    env: { valued: "-u -C -P -a --unset --chdir --argv0", sourceOption: /^(?:-[iv0]*S|--s[a-z-]*=?)/ },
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
    sudo: { valued: "-u -g -C -D -h -p -R -r -t -T -U --user --group --chdir --chroot --host --prompt --role --type" },
    taskset: { operands: 1 },
    time: { valued: "-f -o --format --output" },
    timeout: { valued: "-k -s --kill-after --signal", operands: 1 },
    unbuffer: {},
    unshare: { valued: "-R -w -S -G --root --wd --setuid --setgid" },
    watch: { valued: "-n -q --interval --equexit", joins: true },
    xargs: { valued: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars" },
  }),
);

/** Package runners. Deny rules see through them, but whoever allows one means the programs that it runs. */
const LAUNCHERS = ["npx", "bunx", "uvx", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "bundle exec"]
  .concat(["uv run", "poetry run", "pipenv run", "pipx run"])
  .map((launcher) => launcher.split(" "));
const LAUNCHER: Wrapper = { valued: "-p --package --with --from --python", sourceOption: /^(?:-c$|--call=?)/ };

const SHELLS = new Set(["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh"]);
/** These make a later word mean another program, or build commands in ways of their own. */
const OPAQUE = new Set(["alias", "hash", "enable", "fc", "let", "compgen", "mapfile", "readarray", "parallel"]);
const FIND_ACTIONS = new Set(["-exec", "-execdir", "-ok", "-okdir"]);

const unknownAt = (at: number): Wrapped[] => [{ at, words: [UNKNOWN_WORD] }];

export function wrappedBy(words: Word[]): Wrapped[] {
  const program = programOf(words[0]);
  if (SHELLS.has(program)) return throughShell(words);
  if (OPAQUE.has(program)) return unknownAt(words.length);
  if (program === "find") return throughFind(words);
  if (program === "git") return throughGit(words);
  if (program === "source" || program === ".") return throughScript(words, words[1]?.value === "--" ? 2 : 1);
  if (program === "trap") return sourceAt(words, words[1]?.value === "--" ? 2 : 1);
  if (program === "su" || program === "script") {
    return throughSourceOption(words, /^(?:-[a-z]*c|--command=?)/, words.length) ?? unknownAt(words.length);
  }
  if (program === "command" && /^-[vV]$/.test(words[1]?.value ?? "")) return [];

  const launcher = LAUNCHERS.find(([name, verb]) => name === program && (!verb || verb === words[1]?.value));
  if (launcher) return through(words, LAUNCHER, launcher.length).map((inner) => ({ ...inner, launched: true }));
  const wrapper = WRAPPERS.get(program);
  return wrapper ? through(words, wrapper, 1) : [];
}

function through(words: Word[], wrapper: Wrapper, start: number): Wrapped[] {
  const at = commandIndexOf(words, wrapper, start);
  const sourced = wrapper.sourceOption && throughSourceOption(words, wrapper.sourceOption, at + 1);
  if (sourced) return sourced;
  // A dynamic word among the wrapper's own may split, and so hold the command.
  const hidden = words.slice(start, at).some((word) => word.dynamic) ? unknownAt(words.length) : [];
  const inner = words.slice(at);
  if (inner.length === 0) return hidden;
  if (wrapper.joins) return [...hidden, ...joined(inner, words.length - 1)];
  return [...hidden, { at, words: programOf(words[0]) === "xargs" ? withInput(words.slice(1, at), inner) : inner }];
}

function commandIndexOf(words: Word[], { valued = "", operands = 0 }: Wrapper, start: number): number {
  const names = valued.split(" ");
  let at = start;
  for (; at < words.length; at++) {
    const value = words[at]?.value ?? "";
    if (value === "--" || value === "-" || /^\w+=/.test(value)) continue;
    if (!isOption(value)) break;
    const takesNext = value.startsWith("--")
      ? names.some((name) => name.startsWith(value))
      : [...value.slice(1)].findIndex((letter) => names.includes(`-${letter}`)) === value.length - 2;
    if (takesNext) at++;
  }
  return at + operands;
}

function throughSourceOption(words: Word[], option: RegExp, end: number): Wrapped[] | undefined {
  const at = words.slice(0, end).findIndex((word) => option.test(word.value));
  const word = words[at];
  if (!word) return undefined;
  return joined([{ ...word, value: word.value.replace(option, "") }, ...words.slice(at + 1)], words.length - 1);
}

function joined(words: Word[], at: number): Wrapped[] {
  if (words.some((word) => word.dynamic)) return unknownAt(at);
  return [{ at, source: words.map((word) => word.value).join(" ") }];
}

const sourceAt = (words: Word[], at: number): Wrapped[] => joined(words.slice(at, at + 1), at);

/** `xargs` adds words from its input, or puts them where a placeholder stands. */
function withInput(options: Word[], command: Word[]): Word[] {
  const placeholders = options.flatMap(({ value }, index) => {
    const found = /^(?:-[0prtx]*([IJi])|--r[a-z]*=?)(.*)$/s.exec(value);
    if (!found) return [];
    return [found[2] || (found[1] === "I" || found[1] === "J" ? (options[index + 1]?.value ?? "") : "{}")];
  });
  return [...command.map((word) => filledIn(word, placeholders)), UNKNOWN_WORD];
}

const filledIn = (word: Word, placeholders: string[]): Word =>
  placeholders.some((placeholder) => word.value.includes(placeholder)) ? { ...word, dynamic: true } : word;

function throughShell(words: Word[]): Wrapped[] {
  let flags = "";
  let at = 1;
  for (; /^[-+]/.test(words[at]?.value ?? ""); at++) {
    const value = words[at]?.value ?? "";
    if (value === "--version" || value === "--help") return [];
    if (!value.startsWith("--")) flags += value;
    at += /^--(?:rcfile|init-file)$/.test(value) ? 1 : (/^--/.test(value) ? "" : value.replace(/[^oO]/g, "")).length;
  }
  if (words.slice(0, at).some((word) => word.dynamic)) return unknownAt(words.length);
  if (flags.includes("c")) return sourceAt(words, at);
  return flags.includes("s") ? unknownAt(words.length) : throughScript(words, at);
}

/** A script file is a program like any other. One that arrives on a pipe is a command in hiding. */
function throughScript(words: Word[], at: number): Wrapped[] {
  const script = words[at];
  return !script || script.dynamic || /(?:^|\/)(?:dev|proc)\//.test(script.value) ? unknownAt(words.length) : [];
}

function throughFind(words: Word[]): Wrapped[] {
  const found = words.some((word) => word.dynamic) ? unknownAt(words.length) : [];
  for (let at = 1; at < words.length; at++) {
    if (!FIND_ACTIONS.has(words[at - 1]?.value ?? "")) continue;
    let end = at;
    const ends = () => words[end]?.value === ";" || (words[end]?.value === "+" && words[end - 1]?.value === "{}");
    while (end < words.length && !ends()) end++;
    found.push({ at, words: words.slice(at, end).map((word) => filledIn(word, ["{}"])) });
    at = end;
  }
  return found;
}

const GIT_COMMAND_SETTING =
  /^(?:--config-env=)?(?:alias\.|include|core\.(?:pager|editor|fsmonitor|sshcommand|hookspath)=(?!cat$|true$|false$))/i;

function throughGit(words: Word[]): Wrapped[] {
  const at = commandIndexOf(words, { valued: "-c -C --git-dir --work-tree --namespace --config-env" }, 1);
  return words.slice(1, at).some((word) => GIT_COMMAND_SETTING.test(word.value)) ? unknownAt(words.length) : [];
}
