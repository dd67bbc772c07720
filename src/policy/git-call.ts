import { posix } from "node:path";
import type { Word } from "./bash/word.js";
import { gitVerbIndexOf } from "./bash/wrapper-options.js";

/** A `git` command's subcommand, the words after it, and the directory that its `-C` options lead to. */
export function parseGitCall(words: Word[]): { verb: string; args: Word[]; dir: string } {
  const at = gitVerbIndexOf(words);
  const dir = words
    .slice(0, at)
    .filter((_word, index) => words[index - 1]?.value === "-C")
    .reduce((from, { value }) => (posix.isAbsolute(value) ? value : posix.join(from, value)), ".");
  return { verb: words[at]?.value ?? "", args: words.slice(at + 1), dir };
}
