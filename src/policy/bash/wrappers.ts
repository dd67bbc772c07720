import { programOf, UNKNOWN_WORD, type Word } from "./word.js";
import { commandIndexOf, gitVerbIndexOf, LAUNCHER, LAUNCHERS, WRAPPERS, type Wrapper } from "./wrapper-options.js";

/** What a command starts in its turn: another command, or shell source. `at` is the index of the word that names it. */
type Wrapped = { at: number; launched?: boolean } & ({ words: Word[] } | { source: string });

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
  if (!wrapper) return [];
  return program === "env" ? throughEnv(words, wrapper) : through(words, wrapper, 1);
}

function through(words: Word[], wrapper: Wrapper, start: number): Wrapped[] {
  const { at, sure } = commandIndexOf(words, wrapper, start);
  const sourced = wrapper.sourceOption && throughSourceOption(words, wrapper.sourceOption, at + 1);
  const hidden = sure ? [] : unknownAt(words.length);
  if (sourced) return [...hidden, ...sourced];
  const inner = words.slice(at);
  if (inner.length === 0) return hidden;
  if (wrapper.joins) return [...hidden, ...joined(inner, words.length - 1)];
  return [...hidden, { at, words: programOf(words[0]) === "xargs" ? withInput(words.slice(1, at), inner) : inner }];
}

/** `env -S` splits a word by rules of its own, which for plain text come down to white space. */
function throughEnv(words: Word[], env: Wrapper): Wrapped[] {
  const option = /^(?:-[iv0]*S|--s[a-z-]*=?)/;
  const index = words.slice(0, commandIndexOf(words, env, 1).at).findIndex((word) => option.test(word.value));
  if (index < 0) return through(words, env, 1);
  const rest = words.slice(index).map(({ value }) => value);
  const text = rest.join(" ").replace(option, "");
  if (!/^[\w\s@%+=:,./-]*$/.test(text) || words.some((word) => word.dynamic)) return unknownAt(words.length);
  const split = text.split(/[ \t\n\r\v\f]+/).flatMap((value) => (value ? [{ value, dynamic: false }] : []));
  return [{ at: words.length - 1, words: [...words.slice(0, index), ...split] }];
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
  return flags.includes("s") ? unknownAt(words.length) : throughScript(words, at);
}

/** To a POSIX shell, `a &>x b` is two commands. Shells further from bash are trusted with plain words only. */
function readsAsBash(words: Word[], at: number): boolean {
  const [program, source] = [programOf(words[0]), words[at]?.value ?? ""];
  if (program === "bash") return true;
  return /^(?:da|a)?sh$/.test(program) ? !/&>|\$['"]|\[\[|\\\n/.test(source) : /^[\w\s@+:,./;&|-]*$/.test(source);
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
  const at = gitVerbIndexOf(words);
  return words.slice(1, at).some((word) => GIT_COMMAND_SETTING.test(word.value)) ? unknownAt(words.length) : [];
}
