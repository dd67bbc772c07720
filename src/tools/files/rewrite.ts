// Works out a file's new bytes from what the model asks for. The model has seen the file decoded and with its secrets
// masked, and neither of those may reach the disk.

import { LIMITS } from "../../domain/limits.js";
import type { Mask } from "../../domain/mask.js";
import { decodeText, encodeText, withCrlf } from "./content.js";
import { fault } from "./faults.js";
import { type Replacement, replaceText } from "./replace-text.js";

const NOT_ASCII = /\P{ASCII}/u;
const PRIVATE_USE = 0xe000;

interface Current {
  /** As the model named it. */
  name: string;
  bytes: Buffer | undefined;
  mask: Mask;
}

/** Stands one character in for each secret in a text, so that no edit can match, split or lose a part of one. */
function shieldSecrets(original: string, { name, mask }: Current, asked: string[]) {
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
        throw fault(
          `${label} stands for a secret that ${name} does not hold; copy the secret with a command, or leave it out.`,
        );
      if (another || isLiteral)
        throw fault(`${label} stands for more than one text in ${name}; use edit_file on the text around it.`);
      shielded = shielded.replaceAll(label, standIn);
    }
    return shielded;
  }
  const reveal = (shielded: string): string =>
    [...standIns].reduce((it, [secret, standIn]) => it.replaceAll(standIn, () => secret), shielded);
  return { text, shield, reveal };
}

/** A text file, and whether its bytes can be had back from the text. */
function decode(bytes: Buffer | undefined) {
  const decoded = bytes && decodeText(bytes);
  return decoded && { ...decoded, isExact: encodeText(decoded.text, decoded.form).equals(bytes) };
}

export function replaceContent(current: Current, content: string): Buffer {
  const decoded = decode(current.bytes);
  if (decoded && !decoded.isExact && content.includes("\uFFFD")) {
    throw fault(
      `${current.name} is not UTF-8, and writing back what showed as \uFFFD would damage it; use edit_file on the text around that.`,
    );
  }
  const { shield, reveal } = shieldSecrets(decoded?.text ?? "", current, [content]);
  const text = shield(content);
  return decoded ? encodeText(reveal(decoded.form.crlf ? withCrlf(text) : text), decoded.form) : Buffer.from(text);
}

export function editContent(current: Current, edit: Replacement): { content: Buffer; count: number } {
  const { name, bytes } = current;
  if (!bytes) throw fault(`${name} does not exist; use write_file to create it.`);
  const decoded = decode(bytes);
  if (!decoded) throw fault(`${name} is a binary file, and an edit would damage it; use a command.`);
  // In an encoding that is not known, each byte is a character, and only ASCII is sure to mean the same.
  const original = decoded.isExact ? decoded.text : bytes.toString("latin1");
  if (!decoded.isExact) checkAsciiEdit(name, original, edit);

  const { text, shield, reveal } = shieldSecrets(original, current, [edit.old_string, edit.new_string]);
  const shielded = { ...edit, old_string: shield(edit.old_string), new_string: shield(edit.new_string) };
  const edited = replaceText(text, shielded, LIMITS.files.fileBytes);
  const result = reveal(edited.text);
  return {
    content: decoded.isExact ? encodeText(result, decoded.form) : Buffer.from(result, "latin1"),
    count: edited.count,
  };
}

function checkAsciiEdit(name: string, original: string, { old_string, new_string }: Replacement): void {
  if (NOT_ASCII.test(old_string + new_string)) {
    throw fault(
      `${name} is neither UTF-8 nor UTF-16, so an edit must keep to ASCII; edit the text around the other characters, or use a command.`,
    );
  }
  // In Shift JIS, GBK and Big5, the second byte of a character can look like one of these.
  const mayStartInside = /^[@-~]/.test(old_string);
  if (
    mayStartInside &&
    original
      .split(old_string)
      .slice(0, -1)
      .some((before) => NOT_ASCII.test(before.slice(-1)))
  ) {
    throw fault(
      `In ${name}, old_string follows a byte that is not ASCII and may be part of that character; start it elsewhere.`,
    );
  }
}
