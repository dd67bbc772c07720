// Works out a file's new bytes from what the model asks for. The model has seen the file decoded and with its secrets
// masked, and neither of those may reach the disk.
import { LIMITS } from "../../domain/limits.js";
import type { Mask } from "../../domain/mask.js";
import { formatBytes } from "../../domain/text.js";
import { decodeTextFile, encodeTextFile, isUtf16, type TextFile, usesCrlf } from "./content.js";
import { toolError } from "./errors.js";

const NOT_ASCII = /\P{ASCII}/u;
const PRIVATE_USE = 0xe000;
const PIECES_PER_JOIN = 10_000;

export interface CurrentFile {
  /** As the model named it. */
  name: string;
  bytes: Buffer | undefined;
  mask: Mask;
}

interface Replacement {
  old_string: string;
  new_string: string;
  replace_all: boolean;
}

/** For write_file. An existing text file keeps its encoding and line endings. */
export function replaceContent(current: CurrentFile, content: string): Buffer {
  const decoded = decodeForRewrite(current.bytes);
  if (decoded && !decoded.isExact && content.includes("\uFFFD")) {
    throw toolError(
      `${current.name} is not UTF-8, and writing back what showed as \uFFFD would damage it; use edit_file on the text around that.`,
    );
  }
  const { shield, reveal } = shieldSecrets(decoded?.text ?? "", current, [content]);
  const text = shield(content);
  if (!decoded) return Buffer.from(text);
  return encodeTextFile({ ...decoded, text: reveal(usesCrlf(decoded.text) ? withCrlf(text) : text) });
}

/** For edit_file. No byte outside a match changes. */
export function editContent(current: CurrentFile, edit: Replacement): { content: Buffer; count: number } {
  const { name, bytes } = current;
  if (!bytes) throw toolError(`${name} does not exist; use write_file to create it.`);
  const decoded = decodeForRewrite(bytes);
  if (!decoded) throw toolError(`${name} is a binary file, and an edit would damage it; use a command.`);
  if (!decoded.isExact && isUtf16(decoded.bom)) {
    throw toolError(`${name} is not valid UTF-16, and an edit would damage it; use a command.`);
  }
  // In an encoding that is not known, each byte is a character, and only ASCII is sure to mean the same.
  const original = decoded.isExact ? decoded.text : bytes.toString("latin1");
  if (!decoded.isExact) checkAsciiEdit(name, original, edit);

  const { text, shield, reveal } = shieldSecrets(original, current, [edit.old_string, edit.new_string]);
  const shielded = { ...edit, old_string: shield(edit.old_string), new_string: shield(edit.new_string) };
  const edited = replaceText(text, shielded, LIMITS.files.fileBytes);
  const result = reveal(edited.text);
  return {
    content: decoded.isExact ? encodeTextFile({ ...decoded, text: result }) : Buffer.from(result, "latin1"),
    count: edited.count,
  };
}

/** Also tells whether the same bytes can be had back from the text. */
function decodeForRewrite(bytes: Buffer | undefined): (TextFile & { isExact: boolean }) | undefined {
  const file = bytes && decodeTextFile(bytes);
  return file && { ...file, isExact: encodeTextFile(file).equals(bytes) };
}

/** Stands one character in for each secret in a text, so that no edit can match, split or lose a part of one. */
function shieldSecrets(original: string, { name, mask }: CurrentFile, asked: string[]) {
  const standIns = new Map<string, string>();
  let text = original;
  let code = PRIVATE_USE;
  for (const secret of [...mask.labels.keys()].sort((a, b) => b.length - a.length)) {
    if (!text.includes(secret)) continue;
    while ([text, ...asked].some((it) => it.includes(String.fromCharCode(code)))) code++;
    standIns.set(secret, String.fromCharCode(code));
    text = text.replaceAll(secret, String.fromCharCode(code));
  }

  function shield(given: string): string {
    let shielded = [...standIns].reduce((it, [secret, standIn]) => it.replaceAll(secret, standIn), given);
    for (const label of new Set(mask.labels.values())) {
      const [standIn, another] = [...standIns].flatMap(([secret, it]) => (mask.labels.get(secret) === label ? it : []));
      const isLiteral = original.includes(label);
      if (!shielded.includes(label) || (isLiteral && !standIn)) continue;
      if (!standIn)
        throw toolError(
          `${label} stands for a secret that ${name} does not hold; copy the secret with a command, or leave it out.`,
        );
      if (another || isLiteral)
        throw toolError(`${label} stands for more than one text in ${name}; use edit_file on the text around it.`);
      shielded = shielded.replaceAll(label, standIn);
    }
    return shielded;
  }
  const reveal = (shielded: string): string =>
    [...standIns].reduce((it, [secret, standIn]) => it.replaceAll(standIn, () => secret), shielded);
  return { text, shield, reveal };
}

function checkAsciiEdit(name: string, original: string, { old_string, new_string }: Replacement): void {
  if (NOT_ASCII.test(old_string + new_string)) {
    throw toolError(
      `${name} is neither UTF-8 nor UTF-16, so an edit must keep to ASCII; edit the text around the other characters, or use a command.`,
    );
  }
  // In Shift JIS, GBK and Big5, the second byte of a character can look like one of these.
  if (!/^[@-~]/.test(old_string)) return;
  for (const at of findMatches(original, old_string)) {
    if (!NOT_ASCII.test(original.charAt(at - 1))) continue;
    throw toolError(
      `In ${name}, old_string follows a byte that is not ASCII and may be part of that character; start it elsewhere.`,
    );
  }
}

/** One at a time: a large file can hold millions. They do not overlap. */
function* findMatches(text: string, wanted: string): Generator<number, void> {
  for (let at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, at + wanted.length)) yield at;
}

/**
 * Replaces text as `read_file` shows it, where CRLF reads as LF. Each byte outside the matches stays as it was,
 * and new lines end as the line that they replace does.
 */
export function replaceText(text: string, replacement: Replacement, maxChars: number): { text: string; count: number } {
  const [seen, wanted] = [withLf(text), withLf(replacement.old_string)];
  const inserted = { lf: withLf(replacement.new_string), crlf: withCrlf(replacement.new_string) };
  if (wanted === inserted.lf) throw toolError("old_string and new_string are the same, so there is nothing to change.");
  let count = 0;
  for (const _ of findMatches(seen, wanted)) count++;
  if (count === 0) throw toolError(`old_string is not in the file. ${formatMismatchHint(seen, wanted)}`);
  if (count > 1 && !replacement.replace_all) {
    throw toolError(`old_string occurs ${count} times; include more of the text around it, or set replace_all.`);
  }
  if (text.length + count * (inserted.lf.length - wanted.length) > maxChars) {
    throw toolError(`The edit would make the file larger than the ${formatBytes(LIMITS.files.fileBytes)} limit.`);
  }

  let position = 0;
  const take = (seenChars: number): string => {
    const start = position;
    for (let left = seenChars; left > 0; left--) position += text.startsWith("\r\n", position) ? 2 : 1;
    return text.slice(start, position);
  };
  const lastLineEnd = text.lastIndexOf("\n");
  let lineEnd = -1;
  let seenEnd = 0;
  const edited = joinMatches(seen, wanted, (at) => {
    const kept = take(at - seenEnd);
    if (lineEnd < position) lineEnd = position > lastLineEnd ? lastLineEnd : text.indexOf("\n", position);
    take(wanted.length);
    seenEnd = at + wanted.length;
    return kept + (text[lineEnd - 1] === "\r" ? inserted.crlf : inserted.lf);
  });
  return { text: edited + text.slice(position), count };
}

/** Joins a piece for each match as it goes. `split` and `replaceAll` keep every piece, at many times the text's size. */
function joinMatches(text: string, wanted: string, toPiece: (at: number) => string): string {
  const pieces: string[] = [];
  let joined = "";
  for (const at of findMatches(text, wanted)) {
    if (pieces.push(toPiece(at)) === PIECES_PER_JOIN) joined += pieces.splice(0).join("");
  }
  return joined + pieces.join("");
}

function withLf(text: string): string {
  let start = 0;
  const lines = joinMatches(text, "\r\n", (at) => {
    const line = text.slice(start, at);
    start = at + 1;
    return line;
  });
  return lines + text.slice(start);
}

const withCrlf = (text: string): string => text.replace(/\r?\n/g, "\r\n");

function formatMismatchHint(text: string, wanted: string): string {
  const squeeze = (spaced: string) => spaced.replace(/\s+/g, "");
  return squeeze(wanted) !== "" && squeeze(text).includes(squeeze(wanted))
    ? "The same text is there with different whitespace; copy it exactly as read_file shows it."
    : "Read the file again and copy the text exactly, without line numbers.";
}
