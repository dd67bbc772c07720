import type { Word } from "./word.js";

/** One start of a program, or one use of a builtin. */
export interface Command {
  words: Word[];
  /** The `NAME=value` words that are set for it alone. */
  variables?: string[];
  /**
   * If a wrapper starts it: the outermost command, the index of the word there that names this one, and whether every
   * wrapper on the way is passive.
   */
  within?: { words: Word[]; variables?: string[]; at: number; passive?: boolean };
  /** A package runner starts it. */
  launched?: boolean;
  /** It only serves another command, as `timeout 60` does, and so needs no rule of its own. */
  passive?: boolean;
  /** A pipe, a file or a here-document is its standard input. */
  hasInput?: boolean;
  /** Its last word stands for the files that this command lists, which `xargs` or `find -exec` passes on. */
  lister?: FileLister;
}

export interface FileLister {
  words: Word[];
  separator: "\n" | "\0";
}
