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
