import { LIMITS } from "../../domain/limits.js";
import { visibleProse } from "../../domain/visible.js";
import { expandTabs, rowsOf } from "../terminal/layout.js";

/** The first half of a CRLF or of a surrogate pair, whose meaning depends on the next piece. */
const UNDECIDED_END = /[\r\ud800-\udbff]$/;

/** Turns text that arrives in arbitrary pieces into escaped rows. */
export class RowStream {
  /** The row that is still growing. */
  unfinished = "";
  #undecided = "";

  push(piece: string, columns: number): string[] {
    const text = this.#undecided + piece;
    this.#undecided = UNDECIDED_END.exec(text)?.[0] ?? "";
    const rows = expandTabs(visibleProse(this.unfinished + text.slice(0, text.length - this.#undecided.length)))
      .split("\n")
      .flatMap((line) => rowsOf(line, Math.min(columns, LIMITS.cli.rowColumns)));
    this.unfinished = rows.pop() ?? "";
    return rows;
  }

  end(): string[] {
    const last = this.unfinished + visibleProse(this.#undecided);
    this.unfinished = "";
    this.#undecided = "";
    return last ? [last] : [];
  }
}
