import { LIMITS } from "./limits.js";

/**
 * The form in which searched text is stored and compared: one letter case, one spelling of accents, single spaces.
 * Neither database folds case beyond ASCII in the same way, so they only ever compare bytes.
 */
export function foldText(text: string): string {
  // Going down and then up makes ß, ẞ and ss alike, and σ and ς. The dot is what that leaves of a Turkish İ.
  const upper = text.toLowerCase().toUpperCase().replaceAll("I\u0307", "I");
  // Postgres cannot store NUL.
  return upper.normalize("NFC").replace(/\s+/g, " ").replaceAll("\0", "\ufffd").trim();
}

/** What is not text is left out. */
export const foldTexts = (texts: unknown[]): string => foldText(texts.filter((it) => typeof it === "string").join(" "));

/**
 * The terms that a match must all hold, longest first because those rule out most. A text that holds the whole search
 * holds each term, if it is read with a space before it.
 */
export function splitSearch(search: string): string[] {
  const words = foldText(search).split(" ").filter(Boolean);
  if (words.length > LIMITS.api.searchWords) return [words.join(" ")];
  // Nearly any text has a "7" or an "-r" somewhere, so in "ticket 7" or "rm -r" they must start a word.
  const terms = words.map((word, index) => (index > 0 && /^[!-~]{1,2}$/.test(word) ? ` ${word}` : word));
  return [...new Set(terms)].sort((one, other) => other.length - one.length);
}
