// What the words of a command stand for, where that is certain. Any other word may be a path that it reads or writes.
import type { Command } from "./bash/script.js";
import { isOption, type Word } from "./bash/word.js";
import { gitVerbIndexOf } from "./bash/wrapper-options.js";
import { onlyReads } from "./read-only.js";

const OPEN_NO_FILE = new Set(["echo", "basename", "dirname", "seq", "sleep", "tr"]);
/** No option makes these write. */
const NEVER_WRITE = new Set(["[", "test", "cat", "cmp", "cut", "du", "grep", "head", "jq", "ls", "stat", "tail", "wc"]);
const INTERPRETER = /^(?:bash|sh|node|python[\d.]*|ruby|perl|source|\.)$/;
const SEARCH_FLAGS = /^-[cEFhHiIlLnoPqrRsSuvwx]+$/;

/** The arguments that may name a file. */
export function pathsIn(command: Command): Word[] {
  const [name, ...args] = command.words;
  if (OPEN_NO_FILE.has(name?.value ?? "")) return [];
  if (!onlyReads(command)) return args;
  if (name?.value === "sed") return args.slice(2);
  if (name?.value === "cut") return args.filter(({ value }) => !/^-d./.test(value));
  if (name?.value !== "grep" && name?.value !== "rg") return args;
  // The first operand is the pattern, unless an option gives one or asks for none.
  const at = args.findIndex(({ value }) => !SEARCH_FLAGS.test(value));
  const isPattern = !isOption(args[at]?.value ?? "") && !args.some(({ value }) => /^(?:-\w*e|--files$)/.test(value));
  return isPattern ? args.filter((_word, index) => index !== at) : args;
}

/** The arguments that may name a file that the command changes. */
export function targetsIn(command: Command): Word[] {
  const { words } = command;
  const program = words[0]?.value ?? "";
  if (NEVER_WRITE.has(program) || onlyReads(command)) return [];
  if (program === "git" && words[gitVerbIndexOf(words)]?.value === "add") return [];
  // An interpreter only reads its script, which for a skill lies among protected paths.
  const [script] = words.slice(1);
  const runsScript = INTERPRETER.test(program) && script && !script.dynamic && !isOption(script.value);
  return pathsIn(command).slice(runsScript ? 1 : 0);
}
