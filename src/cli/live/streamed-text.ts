import { LIMITS } from "../../domain/limits.js";
import { formatCount } from "../../domain/text.js";
import { visibleProse } from "../../domain/visible.js";
import { expandTabs, splitRows } from "../terminal/layout.js";
import { highlightMarkdown } from "./lines.js";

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
      .flatMap((line) => splitRows(line, Math.min(columns, LIMITS.cli.rowColumns)));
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

/** Turns a model's message, which arrives in arbitrary pieces, into styled rows. */
export interface MessageStream {
  /** Returns the rows that are final now. */
  push(piece: string, columns: number): string[];
  /** The rows that may still change. */
  readonly unfinished: string[];
  end(): string[];
}

/** Keeps every character of the message, for a log or a pipe. */
export function createPlainMessageStream(): MessageStream {
  const rows = new RowStream();
  return {
    push: (piece, columns) => rows.push(piece, columns).map(highlightMarkdown),
    get unfinished() {
      return rows.unfinished ? [highlightMarkdown(rows.unfinished)] : [];
    },
    end: () => rows.end().map(highlightMarkdown),
  };
}

/** One run's output. When folding, its start stays on the screen and the rest rolls through a short window. */
export class CallOutput {
  readonly #stream = new RowStream();
  #rowCount = 0;
  #tail: string[] = [];
  /** What follows a carriage return shows whether it ends the line or starts it again. */
  #lastReturn = "";

  constructor(private readonly folds: boolean) {}

  /** Returns the rows to keep now. Of a line that is redrawn, as a progress bar is, the latest frame counts. */
  push(piece: string, columns: number): string[] {
    const text = this.#lastReturn + piece;
    this.#lastReturn = text.endsWith("\r") ? "\r" : "";
    const rows = text.split(/(?<=\n)/).flatMap((line) => {
      const frames = line.split(/\r(?=[^\r\n])/);
      if (frames.length > 1) this.#stream.unfinished = "";
      return this.#stream.push(frames.at(-1)?.replaceAll("\r", "") ?? "", columns);
    });
    return this.#keep(rows);
  }

  /** The rows that may yet change or roll away. */
  get window(): string[] {
    return [...this.#foldMark(""), ...this.#tail, ...(this.#stream.unfinished ? [this.#stream.unfinished] : [])];
  }

  end(howToSeeAll: string): string[] {
    const last = this.#keep(this.#stream.end());
    return [...last, ...this.#foldMark(`; see all: ${howToSeeAll}`), ...this.#tail];
  }

  #keep(rows: string[]): string[] {
    if (!this.folds) return rows;
    const room = Math.max(0, LIMITS.cli.outputHeadRows - this.#rowCount);
    this.#rowCount += rows.length;
    this.#tail = [...this.#tail, ...rows.slice(room)].slice(-LIMITS.cli.outputTailRows);
    return rows.slice(0, room);
  }

  #foldMark(hint: string): string[] {
    const folded = this.#rowCount - LIMITS.cli.outputHeadRows - LIMITS.cli.outputTailRows;
    return folded > 0 ? [`… ${formatCount(folded, "more line")}${hint}`] : [];
  }
}
