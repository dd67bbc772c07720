import { parseArgs } from "node:util";
import { LIMITS } from "../../domain/limits.js";
import { isOption, type Word } from "./word.js";

export type ArgumentCheck = (args: string[]) => boolean;

/**
 * Accepts only the listed options, because a list of the dangerous ones is never complete. Short options are letters,
 * long ones are names; a `:` after a letter means that a value may be attached.
 */
export function only(short: string, long = "", maxOperands = Number.POSITIVE_INFINITY): ArgumentCheck {
  const names = new Set(long.split(/\s+/));
  return (args) => {
    for (const arg of args) {
      // Options after `--` are checked too: a long option before it may have taken the `--` as its value.
      if (arg === "--" || !isOption(arg)) continue;
      if (arg.length > LIMITS.policy.pathChars) return false;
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

type SearchProgram = "grep" | "rg" | "git";

/** Whose options a search program takes. `egrep` and `fgrep` are `grep -E` and `grep -F`. */
export const toSearchProgram = (name: string): "grep" | "rg" | undefined =>
  name === "rg" ? name : /^[ef]?grep$/.test(name) ? "grep" : undefined;

const VALUED = { grep: "A B C e m", rg: "A B C e g m M t T color", git: "A B C e" };
const VALUED_LONG = `after-context before-context context exclude exclude-dir glob iglob include max-columns max-count
  max-depth regexp sort type type-not`.split(/\s+/);

/** Splits arguments as getopt does, for a search whose options are on the read-only list. */
export function parseSearch(program: SearchProgram, args: string[]) {
  const valued = [...VALUED[program].split(" "), ...VALUED_LONG].map((name) => [name, { type: "string" }] as const);
  const { tokens } = parseArgs({ args, options: Object.fromEntries(valued), strict: false, tokens: true });
  const options = tokens.flatMap((token) => (token.kind === "option" ? token : []));
  return {
    options,
    operands: tokens.flatMap((token) => (token.kind === "positional" ? token.value : [])),
    has: (...names: string[]): boolean => options.some(({ name }) => names.includes(name)),
  };
}

/** No command can hold this character. */
const UNKNOWN = "\0";

/** Whether the dynamic words of a search can only be files. As a pattern or a value, one would shift the rest. */
export function expandsOnlyToFiles(program: SearchProgram, args: Word[]): boolean {
  const values = args.map(({ value, dynamic }) => (dynamic && !/^--[\w-]+=/.test(value) ? UNKNOWN : value));
  const { options, operands, has } = parseSearch(program, values);
  return options.every(({ value }) => value !== UNKNOWN) && (has("e", "regexp", "files") || operands[0] !== UNKNOWN);
}
