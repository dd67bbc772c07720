import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import { withCrlf } from "./content.js";
import { fault } from "./faults.js";

export interface Replacement {
  old_string: string;
  new_string: string;
  replace_all: boolean;
}

/**
 * Replaces text as `read_file` shows it, where CRLF reads as LF. Each byte outside the matches stays as it was,
 * and new lines end as the line that they replace does.
 */
export function replaceText(text: string, replacement: Replacement, maxChars: number): { text: string; count: number } {
  const [seen, wanted] = [withLf(text), withLf(replacement.old_string)];
  const inserted = { lf: withLf(replacement.new_string), crlf: withCrlf(replacement.new_string) };
  if (wanted === inserted.lf) throw fault("old_string and new_string are the same, so there is nothing to change.");
  const pieces = seen.split(wanted);
  const count = pieces.length - 1;
  if (count === 0) throw fault(`old_string is not in the file. ${hintFor(seen, wanted)}`);
  if (count > 1 && !replacement.replace_all) {
    throw fault(`old_string occurs ${count} times; include more of the text around it, or set replace_all.`);
  }
  if (text.length + count * (inserted.lf.length - wanted.length) > maxChars) {
    throw fault(`The edit would make the file larger than the ${formatBytes(LIMITS.files.fileBytes)} limit.`);
  }

  let position = 0;
  const take = (seenChars: number): string => {
    const start = position;
    for (let left = seenChars; left > 0; left--) position += text.startsWith("\r\n", position) ? 2 : 1;
    return text.slice(start, position);
  };
  const lastLineEnd = text.lastIndexOf("\n");
  let lineEnd = -1;
  const edited = pieces.map((piece, index) => {
    const kept = take(piece.length);
    if (index === count) return kept;
    if (lineEnd < position) lineEnd = position > lastLineEnd ? lastLineEnd : text.indexOf("\n", position);
    take(wanted.length);
    return kept + (text[lineEnd - 1] === "\r" ? inserted.crlf : inserted.lf);
  });
  return { text: edited.join(""), count };
}

const withLf = (text: string): string => text.replaceAll("\r\n", "\n");

function hintFor(text: string, wanted: string): string {
  const squeeze = (spaced: string) => spaced.replace(/\s+/g, "");
  return squeeze(wanted) !== "" && squeeze(text).includes(squeeze(wanted))
    ? "The same text is there with different whitespace; copy it exactly as read_file shows it."
    : "Read the file again and copy the text exactly, without line numbers.";
}
