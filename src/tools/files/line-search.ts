// Finds a pattern in lines of text, for grep.
import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { JobLimitError, runJob, runWithin } from "../jobs/job.js";
import { linesJob } from "../jobs/lines.js";
import { splitLines } from "./content.js";
import { toolError } from "./errors.js";

/** Where the pattern first matches in each line, or -1. */
type LineSearch = (lines: string[]) => Promise<number[]>;

/** How much is searched at once. A search under a time limit costs a thread, so small files share one. */
const BATCH_CHARS = 128 * 1024;
const BATCH_FILES = 500;

type Files = AsyncIterable<{ path: string; text: string }>;

/** Lines of one file, and how many come before them. */
interface Piece {
  path: string;
  before: number;
  lines: string[];
}

/** In order. `mayGoOn` is asked after each batch, so all that was read in time is searched. */
export async function* findMatches(files: Files, search: LineSearch, mayGoOn: () => Promise<boolean>) {
  for await (const batch of toBatches(files)) {
    const positions = await search(([] as string[]).concat(...batch.map(({ lines }) => lines)));
    let next = 0;
    for (const { path, before, lines } of batch) {
      for (let index = 0; index < lines.length; index++) {
        const at = positions[next++] ?? -1;
        if (at >= 0) yield { path, number: before + index + 1, line: lines[index] ?? "", at };
      }
    }
    if (!(await mayGoOn())) return;
  }
}

async function* toBatches(files: Files): AsyncGenerator<Piece[]> {
  const batch: Piece[] = [];
  let room = BATCH_CHARS;
  for await (const { path, text } of files) {
    for (let start = 0, end = 0, before = 0; start < text.length; start = end) {
      end = text.indexOf("\n", start + room) + 1 || text.length;
      const lines = [...splitLines(text.slice(start, end))];
      batch.push({ path, before, lines });
      before += lines.length;
      room -= end - start;
      if (room > 0 && batch.length < BATCH_FILES) continue;
      yield batch.splice(0);
      room = BATCH_CHARS;
    }
  }
  yield batch;
}

export const searchLiteral =
  (text: string): LineSearch =>
  async (lines) =>
    lines.map((line) => line.indexOf(text));

/** The native engine is far quicker. Where it backtracks it is stopped, and the linear one answers. */
export function searchRegExp(pattern: string, signal: AbortSignal): LineSearch {
  const native = compileRegExp(pattern);
  return async (lines) => {
    const quick = runWithin(LIMITS.jobs.inlineMs, () => lines.map((line) => line.search(native)));
    if (quick) return quick.output;
    const { source, flags } = native;
    const matches = await runJob(linesJob, { source, flags, lines }, { signal }).catch((error: unknown) => {
      throw error instanceof JobLimitError ? toolError(`The search ${error.message}; use a simpler pattern.`) : error;
    });
    return matches.map((isMatch) => (isMatch ? 0 : -1));
  };
}

const POSIX_CLASSES: Record<string, string> = {
  alnum: "A-Za-z0-9",
  alpha: "A-Za-z",
  blank: " \\t",
  cntrl: "\\x00-\\x1f\\x7f",
  digit: "0-9",
  graph: "!-~",
  lower: "a-z",
  print: " -~",
  punct: "!-/:-@\\[-`{-~",
  space: "\\s",
  upper: "A-Z",
  word: "\\w",
  xdigit: "0-9A-Fa-f",
};

/** What grep, ripgrep and Python have, and JavaScript spells otherwise. */
const SPELLINGS: Record<string, string> = { "\\A": "^", "\\z": "$", "\\Z": "$", "\\h": "[ \\t]", "(?P<": "(?<" };

/** A quoted text, an escape with or without braces, a class, a named group, a count, or a bracket by itself. */
const TOKEN = /\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\(\?P<|\{\d*,?\d*\}|[{}\]]/gsu;

const toLiteral = (text: string): string => text.replace(/[^\w\u0080-\uffff]/g, (it) => toCodeEscape(it.charCodeAt(0)));
const toCodeEscape = (code: number): string => `\\x${code.toString(16).padStart(2, "0")}`;

/** Reads a pattern as models write it for `grep -E` and ripgrep. */
function compileRegExp(pattern: string): RegExp {
  // A leading `.*` finds no more lines, and reads each again from every position.
  const [prefix = "", modes = ""] = /^(?:\(\?([imsu]+)\))?(?:\.\*\??)?/.exec(pattern) ?? [];
  const source = pattern.slice(prefix.length).replace(TOKEN, translateToken);
  const flags = modes.includes("i") ? "is" : "s";
  try {
    return new RegExp(source, `${flags}u`);
  } catch (error) {
    // Without `u`, a class such as `[\w-.]` is allowed, but `\p{…}` and an unknown escape would be plain letters.
    if (/\[.*(?:\\[wds]-|-\\[wds])/i.test(source) && !/\\[pu]\{/i.test(source)) return compileLoosely(source, flags);
    throw invalidPattern(error);
  }
}

function compileLoosely(source: string, flags: string): RegExp {
  try {
    return new RegExp(source, flags);
  } catch (error) {
    throw invalidPattern(error);
  }
}

const invalidPattern = (error: unknown) =>
  toolError(
    `The pattern is not a valid regular expression (${errorMessage(error).split(": ").at(-1)}); correct it, or leave out \`regex\` to find it as it is.`,
  );

function translateToken(token: string): string {
  if (token.startsWith("\\Q")) return toLiteral(token.replace(/^\\Q|\\E$/g, ""));
  if (token.startsWith("\\x{")) return token.replace("x", "u");
  // The edge of a word, or a bracket that was escaped to be safe, as in `Array\<T\>`.
  if (token === "\\<") return "(?:<|\\b(?=\\w))";
  if (token === "\\>") return "(?:>|\\b(?<=\\w))";
  if (/^\{,\d+\}$/.test(token)) return token.replace("{", "{0");
  if (/^\\\W$/u.test(token)) return toLiteral(token.slice(1));
  if (/^(?:[{}\]]|\{,?\})$/.test(token)) return toLiteral(token);
  if (!token.startsWith("[")) return SPELLINGS[token] ?? token;
  // In POSIX, a `]` that comes first in a class is one of its members.
  return token.replace(/(?<=^\[\^?)\]|\[:(\w+):\]|\\(.)/gs, (part, name?: string, escaped?: string) => {
    if (name) return POSIX_CLASSES[name] ?? part;
    return escaped && /\w/.test(escaped) ? part : toLiteral(escaped ?? part);
  });
}
