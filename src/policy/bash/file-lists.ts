// Recognises `find … | xargs grep …`, where a trial of the first command shows all that the last can be given.
import type { Command, FileLister } from "./command.js";
import type { Word } from "./word.js";

/** The words on one line, with a `?` for what would blur where they end. */
const toLine = (words: Word[]): string => words.map(({ value }) => value.replace(/^$|\s/g, "?")).join(" ");

const XARGS = /^xargs((?: -[0r]+| --null| --no-run-if-empty| -n ?\d+)*) (?:cat|du|grep|head|ls|stat|tail|wc)(?: |$)/;
/** A test of a file's age could give another answer by the time the command runs. */
const LISTS_FILES = /^(?:find|grep|ls|rg|git ls-files)(?: |$)(?!.*-m(?:min|time))/;
/** These pass on some of their lines, unchanged. */
const KEEPS_LINES = /^(?:(?:head|tail)(?: -(?:n ?)?\d+)?|sort(?: -[ru]+)?|uniq|grep(?: -[viEF]+)* [^- ]\S*)$/;
const MAX_STAGES = 4;

/** `upstream` are the commands that are piped into `words`. */
export function findFileLister(upstream: (Command | undefined)[], words: Word[]): FileLister | undefined {
  if (words[0]?.value !== "xargs" || upstream.length > MAX_STAGES) return undefined;
  const [lister, ...filters] = upstream;
  const line = toLine(words);
  const options = XARGS.exec(line)?.[1];
  if (!lister || options === undefined || !LISTS_FILES.test(toLine(lister.words))) return undefined;
  // A search of directories would reach files that are not listed.
  if (/^grep(?= ).* (?:-\w*[rR]|--recursive)/.test(line.slice(`xargs${options} `.length))) return undefined;
  const separator = /-r*0|--null/.test(options) ? "\0" : "\n";
  const keepsLines = (filter?: Command) => separator === "\n" && !!filter && KEEPS_LINES.test(toLine(filter.words));
  const isFixed = [words, ...upstream.map((stage) => stage?.words ?? [])].flat().every(({ dynamic }) => !dynamic);
  return isFixed && filters.every(keepsLines) ? { words: lister.words, separator } : undefined;
}
