// Recognises `find … | xargs grep …` and `find … -exec grep …`, where a trial of `find` shows all that `grep` is given.
import type { Command, FileLister } from "./command.js";
import { literal, type Word } from "./word.js";

/** The words on one line, with a `?` for what would blur where they end. */
const toLine = (words: Word[]): string => words.map(({ value }) => value.replace(/^$|\s/g, "?")).join(" ");

const XARGS = /^xargs(?: -[0r]+| --null| --no-run-if-empty| -n ?\d+)* /;
/** A search of directories would reach files that are not listed. */
const READS_FILES = /^(?:cat|du|grep(?!.* (?:-\w*[rR]|--recursive))|head|ls|stat|tail|wc)(?: |$)/;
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
  const options = XARGS.exec(line)?.[0];
  if (!lister || !options || !READS_FILES.test(line.slice(options.length))) return undefined;
  // A trial would lack the input, from which `grep` could take any name.
  if (lister.hasInput || !LISTS_FILES.test(toLine(lister.words))) return undefined;
  const separator = /-r*0|--null/.test(options) ? "\0" : "\n";
  const keepsLines = (filter?: Command) => separator === "\n" && !!filter && KEEPS_LINES.test(toLine(filter.words));
  const isFixed = [words, ...upstream.map((stage) => stage?.words ?? [])].flat().every(({ dynamic }) => !dynamic);
  return isFixed && filters.every(keepsLines) ? { words: lister.words, separator } : undefined;
}

/** For a `find` whose one action comes last and gives its files to a reader: the same search, made to print them. */
export function findActionLister(words: Word[]): FileLister | undefined {
  const at = words.findIndex(({ value }) => value === "-exec");
  if (words[0]?.value !== "find" || at < 0 || words.some(({ dynamic }) => dynamic)) return undefined;
  const search = words.slice(0, at);
  const reader = toLine(words.slice(at + 1, -2));
  if (!/^\{\} [+;]$/.test(toLine(words.slice(-2))) || /\{\}| ;(?: |$)/.test(reader)) return undefined;
  // Other output would mix with the names.
  const isQuiet = !search.some(({ value }) => /^-(?:print|ls$|exec|ok)/.test(value));
  const isListed = isQuiet && LISTS_FILES.test(toLine(search)) && READS_FILES.test(reader);
  return isListed ? { words: [...search, literal("-print0")], separator: "\0" } : undefined;
}
