import { shellQuote } from "../../domain/text.js";

export interface Word {
  /** What the program receives. For a dynamic word, only how it reads with its quotes removed. */
  value: string;
  /** Known only at run time. It may become any number of words. */
  dynamic: boolean;
  /**
   * What is known of a dynamic word. A `glob` becomes the names that `value` matches. A `loop` variable becomes one of
   * them. `text` is only printed, by `echo`.
   */
  kind?: "glob" | "loop" | "text";
}

export const UNKNOWN_WORD: Word = { value: "…", dynamic: true };

const QUOTED = /\\[\s\S]|'[^']*'|"(?:[^"\\$`]|\\[\s\S])*\$?"/g;
const ACTIVE = /[ \t\n"'\\$`*?;&|<>()]|(?:^|[=:])~/;

/**
 * Whether bash passes the word on with nothing but its quotes removed. This reads the source, not the parser's tree,
 * so that an expansion which the parser overlooks still counts.
 */
export function isLiteral(source: string): boolean {
  const bare = source.replace(QUOTED, (part) => (part === "\\\n" ? "" : "_"));
  return !ACTIVE.test(bare) && enclosed(bare, "[", "]") === undefined && !/,|\.\./.test(enclosed(bare, "{", "}") ?? "");
}

function enclosed(text: string, open: string, close: string): string | undefined {
  const [start, end] = [text.indexOf(open), text.lastIndexOf(close)];
  return start >= 0 && end > start ? text.slice(start + 1, end) : undefined;
}

/** The name of a program without its directory, as a file system that ignores case would find it. */
export const programName = (word: Word | undefined): string =>
  word?.value.slice(word.value.lastIndexOf("/") + 1).toLowerCase() ?? "";

export const isOption = (value: string): boolean => value.length > 1 && value.startsWith("-");

/** Whether a file's name could make an option of this word, as `--pre=x` does of `*`. */
export const mayBecomeOption = ({ value, dynamic, kind }: Word): boolean =>
  dynamic && kind !== "text" && (!kind || /^(?:[*?[]|-(?!-[\w-]+=))/.test(value));

/** Source that bash reads back as these words. */
export const quoteWords = (values: readonly string[]): string => values.map(shellQuote).join(" ");

export const literal = (value: string): Word => ({ value, dynamic: false });
