// Makes untrusted text safe to show and impossible to misread, in a terminal or a page.

/** Controls, format and bidirectional marks, unassigned and private code points, and whatever draws as a blank. */
const HIDDEN = String.raw`(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]`;

// The opening bracket is escaped too, so an escape on the screen always stands for one character.
// A space at the end of a line cannot be seen, and after a backslash it changes what a shell does.
const EXACT = new RegExp(`${HIDDEN}|⟨| (?=\\n|$)`, "gu");

// Prose keeps what ordinary writing needs: its spaces, the joiners inside words, and whole emoji.
const WRITTEN = [
  String.raw`[\t\p{Zs}]`,
  String.raw`(?<=\p{Emoji})[\ufe0e\ufe0f]`,
  String.raw`(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?)\u200d`,
  String.raw`(?<=[^\P{L}\p{Script=Latin}]\p{M}?)[\u200c\u200d]`,
].join("|");
const PROSE = new RegExp(`(?!${WRITTEN})${HIDDEN}`, "gu");

const NAMES: Record<string, string> = { " ": "SPACE", "\0": "NUL", "\t": "TAB", "\n": "LF", "\r": "CR", "\x1b": "ESC" };

const toEscape = (character: string): string =>
  `⟨${NAMES[character] ?? `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`}⟩`;

const escapeAllButLineFeed = (character: string): string => (character === "\n" ? character : toEscape(character));

/** For what a person approves. Line feeds stay; no two texts give the same result. */
export function visible(text: string): string {
  return text.replace(EXACT, escapeAllButLineFeed);
}

/** As `visible`, on one line: for paths, names and table cells. */
export function visibleLine(text: string): string {
  return text.replace(EXACT, toEscape);
}

/** For a line of a diff: as strict as for a command, since code can hide as much, but tabs and end spaces stay. */
export function visibleCode(line: string): string {
  return line.replace(EXACT, (character) =>
    character === "\t" || character === " " ? character : toEscape(character),
  );
}

/** For model text and command output, which are read but not approved. Tabs, emoji and CRLF read as usual. */
export function visibleProse(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(PROSE, escapeAllButLineFeed);
}

/** Cuts the result of `visible` into plain pieces and escapes, so that escapes can be highlighted. */
export function splitEscapes(shown: string): { text: string; escaped: boolean }[] {
  return shown
    .split(/(⟨[^⟨⟩]*⟩)/u)
    .map((text, index) => ({ text, escaped: index % 2 === 1 }))
    .filter(({ text }) => text !== "");
}

/** Prose on one line. */
export const visibleSummary = (text: string): string => visibleProse(text).replace(/\s+/g, " ").trim();
