import type { Command } from "./bash/script.js";
import { isOption, programOf, type Word } from "./bash/word.js";

/** `maybe` where the answer depends on something that is known only at run time. */
export type Match = "yes" | "maybe" | "no";

export interface CommandPattern {
  words: string[];
  /** No further words may follow. */
  exact: boolean;
}

function startsWith(words: Word[], pattern: CommandPattern): boolean {
  if (pattern.exact && words.length !== pattern.words.length) return false;
  return pattern.words.every((value, index) => words[index]?.value === value);
}

/** The narrow reading, for rules that allow: the very words, from the first. */
export function names(pattern: CommandPattern, { words, within }: Command): boolean {
  if (words.some((word) => word.dynamic)) return false;
  if (startsWith(words, pattern)) return true;
  return !!within && within.at < pattern.words.length && startsWith(within.words, pattern);
}

/** The wide reading, for rules that hold or deny: the program by any path, and its options in any place. */
export function catches(pattern: CommandPattern, words: Word[]): Match {
  const [program, ...args] = words;
  const [name = "", ...wanted] = pattern.words;
  if (programOf(program) !== programOf({ value: name, dynamic: false })) return program?.dynamic ? "maybe" : "no";
  const open = args.some((word) => word.dynamic);
  if (pattern.exact && args.length > wanted.length && !open) return "no";

  const operands = wanted.filter((value) => !isOption(value));
  const parts = [
    hasOperands(operands, args),
    ...wanted.filter(isOption).map((option) => {
      const match = hasOption(option, args);
      return match === "no" && open ? "maybe" : match;
    }),
  ];
  return parts.includes("no") ? "no" : parts.includes("maybe") ? "maybe" : "yes";
}

function hasOperands(wanted: string[], args: Word[]): Match {
  // How many of the wanted operands have been seen, for each way of reading the words so far.
  let readings = new Set([0]);
  let open = false;
  for (const [index, word] of args.entries()) {
    if (readings.size === 0 || readings.has(wanted.length)) break;
    open ||= word.dynamic;
    if (isOption(word.value)) continue;
    const before = args[index - 1]?.value ?? "";
    const skippable = word.dynamic || (isOption(before) && !before.includes("="));
    const advanced = [...readings].filter((seen) => wanted[seen] === word.value).map((seen) => seen + 1);
    readings = new Set([...advanced, ...(skippable ? readings : [])]);
  }
  return readings.has(wanted.length) ? "yes" : open ? "maybe" : "no";
}

function hasOption(option: string, args: Word[]): Match {
  const values = args.map((word) => word.value);
  if (values.some((value) => value === option || value.startsWith(`${option}=`))) return "yes";
  if (option.startsWith("--")) {
    // Most programs take any unambiguous start of a long option.
    return values.some((value) => value.length > 2 && option.startsWith(value)) ? "maybe" : "no";
  }
  // A longer one is a word with a single dash, such as `-delete`, and not a cluster of letters.
  if (option.length > 4) return "no";
  const letters = values.filter((value) => /^-[A-Za-z0-9]+$/.test(value)).join("");
  return [...option.slice(1)].every((letter) => letters.includes(letter)) ? "yes" : "no";
}
