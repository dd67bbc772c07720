import { visibleLine } from "../../domain/visible.js";
import { clip, outputColumns, widthOf } from "./layout.js";
import { note, print } from "./print.js";
import { style } from "./style.js";

const GAP = "  ";
const MIN_LAST_COLUMNS = 16;

/** Aligns rows under a header. The last column gives way; where it cannot, each row becomes a block. */
export function tableOf(header: string[], rawRows: string[][], columns: number): string[] {
  const rows = rawRows.map((row) => row.map(visibleLine));
  const widths = header
    .slice(0, -1)
    .map((name, index) => rows.reduce((widest, row) => Math.max(widest, widthOf(row[index] ?? "")), name.length));
  const left = columns - widths.reduce((sum, width) => sum + width + GAP.length, 0);
  if (left < MIN_LAST_COLUMNS) {
    const labelWidth = Math.max(...header.map((name) => name.length));
    const blockOf = (row: string[]) =>
      row.map((cell, index) => clip(`${header[index]?.padEnd(labelWidth)}${GAP}${cell}`, columns));
    return rows.flatMap((row) => ["", ...blockOf(row)]).slice(1);
  }
  const lineOf = (row: string[]): string =>
    row
      .map((cell, index) => {
        const width = widths[index];
        return width === undefined ? clip(cell, left) : cell + " ".repeat(width - widthOf(cell));
      })
      .join(GAP)
      .trimEnd();
  return [style.dim(lineOf(header)), ...rows.map(lineOf)];
}

export function printTable(header: string[], rows: string[][], whenEmpty: string): void {
  if (rows.length === 0) note(whenEmpty);
  else print(tableOf(header, rows, outputColumns()).join("\n"));
}

/** Labelled values, one to a line. A field without a value is left out. */
export function printFields(fields: Record<string, string | null | undefined>): void {
  const width = Math.max(...Object.keys(fields).map((label) => label.length));
  for (const [label, value] of Object.entries(fields)) {
    if (value) print(`${style.dim(label.padEnd(width))}${GAP}${visibleLine(value)}`);
  }
}
