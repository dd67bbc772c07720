// Fits plain text, which holds no control characters, to a number of columns.
import stringWidth from "string-width";
import { visibleLine } from "../../domain/visible.js";
import { style } from "./style.js";

const GAP = "  ";
const MIN_LAST_COLUMNS = 16;

const widths = new Map<string, number>([["\ufe0f", 1]]);

// By code point: segmenting a long text takes quadratic time, and a joined emoji only comes out too wide.
function characterWidth(character: string): number {
  if (character <= "~") return 1;
  const width = widths.get(character) ?? stringWidth(character);
  widths.set(character, width);
  return width;
}

export function textWidth(text: string): number {
  let width = 0;
  for (const character of text) width += characterWidth(character);
  return width;
}

/** Where the row that begins at `start` must end. It always takes at least one character. */
function findRowEnd(text: string, start: number, columns: number): number {
  let end = start;
  for (let width = 0; end < text.length; ) {
    const character = String.fromCodePoint(text.codePointAt(end) ?? 0);
    width += characterWidth(character);
    if (width > columns && end > start) break;
    end += character.length;
  }
  return end;
}

/** Cuts a line into rows, after a space where there is one. The rows, joined, are the line. */
export function splitRows(line: string, columns: number): string[] {
  const rows: string[] = [];
  for (let start = 0; start < line.length; ) {
    let row = line.slice(start, findRowEnd(line, start, columns));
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
  return text.split("\n").flatMap((line) => splitRows(line, columns).map((row) => row.trimEnd()));
}

export function clip(line: string, columns: number): string {
  if (findRowEnd(line, 0, columns) === line.length) return line;
  return `${line.slice(0, findRowEnd(line, 0, columns - 1))}…`;
}

/** Tab stops differ between terminals, and would not line up behind a gutter. */
export const expandTabs = (text: string): string => text.replaceAll("\t", "    ");

/** Aligns rows under a header. The last column gives way; where it cannot, each row becomes a block. */
export function formatTable(header: string[], rawRows: string[][], columns: number): string[] {
  const rows = rawRows.map((row) => row.map(visibleLine));
  const widths = header
    .slice(0, -1)
    .map((name, index) => rows.reduce((widest, row) => Math.max(widest, textWidth(row[index] ?? "")), name.length));
  const left = columns - widths.reduce((sum, width) => sum + width + GAP.length, 0);
  if (left < MIN_LAST_COLUMNS) {
    const labelWidth = Math.max(...header.map((name) => name.length));
    const formatBlock = (row: string[]) =>
      row.map((cell, index) => clip(`${header[index]?.padEnd(labelWidth)}${GAP}${cell}`, columns));
    return rows.flatMap((row) => ["", ...formatBlock(row)]).slice(1);
  }
  const formatRow = (row: string[]): string =>
    row
      .map((cell, index) => {
        const width = widths[index];
        return width === undefined ? clip(cell, left) : cell + " ".repeat(width - textWidth(cell));
      })
      .join(GAP)
      .trimEnd();
  return [style.dim(formatRow(header)), ...rows.map(formatRow)];
}
