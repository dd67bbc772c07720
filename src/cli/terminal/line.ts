import { visibleLine } from "../../domain/visible.js";
import type { Input } from "./keys.js";
import { rowsOf } from "./layout.js";

/** A line being edited: the text on each side of the cursor. */
export interface Line {
  before: string;
  after: string;
}

const firstOf = (text: string): string => [...text.slice(0, 2)][0] ?? "";
const lastOf = (text: string): string => [...text.slice(-2)].at(-1) ?? "";

export function editLine(line: Line, input: Input): Line {
  const { before, after } = line;
  if (input.kind === "text") return { before: before + input.text, after };
  const shortBefore = before.slice(0, before.length - lastOf(before).length);
  const shortAfter = after.slice(firstOf(after).length);
  switch (input.name) {
    case "left":
    case "ctrl-b":
      return { before: shortBefore, after: lastOf(before) + after };
    case "right":
    case "ctrl-f":
      return { before: before + firstOf(after), after: shortAfter };
    case "home":
    case "ctrl-a":
      return { before: "", after: before + after };
    case "end":
    case "ctrl-e":
      return { before: before + after, after: "" };
    case "backspace":
      return { before: shortBefore, after };
    case "delete":
    case "ctrl-d":
      return { before, after: shortAfter };
    case "ctrl-u":
      return { before: "", after };
    case "ctrl-k":
      return { before, after: "" };
    case "ctrl-w":
      return { before: before.slice(0, before.trimEnd().lastIndexOf(" ") + 1), after };
    default:
      return firstOf(input.name) === input.name ? { before: before + input.name, after } : line;
  }
}

/** The line as rows, escaped like any command, with the cursor drawn by `mark`. */
export function rowsOfLine({ before, after }: Line, columns: number, mark: (text: string) => string): string[] {
  // The dot stands in for what follows, so that a space at the cursor is not escaped as a trailing one.
  const shown = (text: string): string => visibleLine(`${text}.`).slice(0, -1);
  let cursor = shown(before).length;
  return rowsOf(`${shown(before + after)} `, columns).map((row) => {
    const at = cursor;
    cursor -= row.length;
    if (at < 0 || at >= row.length) return row;
    const under = firstOf(row.slice(at));
    return row.slice(0, at) + mark(under) + row.slice(at + under.length);
  });
}
