// Fits plain text, which holds no control characters, to a number of columns.
import stringWidth from "string-width";

const widths = new Map<string, number>([["\ufe0f", 1]]);

// By code point: segmenting a long text takes quadratic time, and a joined emoji only comes out too wide.
function widthOfCharacter(character: string): number {
  if (character <= "~") return 1;
  const width = widths.get(character) ?? stringWidth(character);
  widths.set(character, width);
  return width;
}

export function widthOf(text: string): number {
  let width = 0;
  for (const character of text) width += widthOfCharacter(character);
  return width;
}

/** Where the row that begins at `start` must end. It always takes at least one character. */
function rowEndOf(text: string, start: number, columns: number): number {
  let end = start;
  for (let width = 0; end < text.length; ) {
    const character = String.fromCodePoint(text.codePointAt(end) ?? 0);
    width += widthOfCharacter(character);
    if (width > columns && end > start) break;
    end += character.length;
  }
  return end;
}

/** Cuts a line into rows, after a space where there is one. The rows, joined, are the line. */
export function rowsOf(line: string, columns: number): string[] {
  const rows: string[] = [];
  for (let start = 0; start < line.length; ) {
    let row = line.slice(start, rowEndOf(line, start, columns));
    if (start + row.length < line.length) {
      const afterSpace = row.lastIndexOf(" ") + 1;
      const escapeStart = row.search(/⟨[\w+]{0,8}$/);
      if (afterSpace > row.length / 2) row = row.slice(0, afterSpace);
      else if (escapeStart > 0) row = row.slice(0, escapeStart);
    }
    rows.push(row);
    start += row.length;
  }
  return rows.length > 0 ? rows : [""];
}

/** The rows of a text of any number of lines. */
export function wrap(text: string, columns: number): string[] {
  return text.split("\n").flatMap((line) => rowsOf(line, columns).map((row) => row.trimEnd()));
}

export function clip(line: string, columns: number): string {
  if (rowEndOf(line, 0, columns) === line.length) return line;
  return `${line.slice(0, rowEndOf(line, 0, columns - 1))}…`;
}

/** Tab stops differ between terminals, and would not line up behind a gutter. */
export const expandTabs = (text: string): string => text.replaceAll("\t", "    ");

/** The width of standard output. A pipe or a file gets whole lines. */
export function outputColumns(): number {
  return process.stdout.isTTY ? process.stdout.columns || 80 : Number.POSITIVE_INFINITY;
}
