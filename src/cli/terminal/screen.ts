import { stripVTControlCharacters } from "node:util";
import { textWidth } from "./layout.js";
import { outputColumns } from "./print.js";

const SHOW_CURSOR = "\x1b[?25h";
const HIDE_CURSOR = "\x1b[?25l";

/** Lines that stay, and scroll like any output, above a footer that is redrawn in place. */
export class Screen {
  /** Whether the footer can be redrawn. Otherwise a question is printed as it changes, and progress not at all. */
  readonly redraws = Boolean(process.stdout.isTTY) && process.env.TERM !== "dumb";
  /** The footer's last rows, which stand under both progress and a question. */
  bottomRows = (): string[] => [];
  #progress: string[] = [];
  #question: string[] | undefined;
  #drawn: string[] = [];
  #drawnColumns = 0;

  get columns(): number {
    return outputColumns();
  }

  get rows(): number {
    return process.stdout.rows || 24;
  }

  get isAsking(): boolean {
    return this.#question !== undefined;
  }

  /** Adds lines for good. `progress` is the footer while no question is up. */
  write(lines: string[], progress = this.#progress): void {
    this.#progress = progress;
    const kept = lines.map((line) => `${line}\n`).join("");
    const text = this.redraws ? this.#erase() + kept + this.#draw() : kept;
    if (text) process.stdout.write(text);
  }

  ask(question: string[] | undefined): void {
    const changed = question?.join() !== this.#question?.join();
    this.#question = question;
    this.write(!this.redraws && changed ? (question ?? []) : []);
  }

  /** Takes the footer off, so that the shell or another program can use the terminal. The next write restores it. */
  clear(): void {
    if (this.#drawn.length > 0) process.stdout.write(this.#erase());
  }

  #erase(): string {
    if (this.#drawn.length === 0) return "";
    // A window that was made narrower has folded the rows since they were drawn.
    const rowWidth = (row: string) => Math.min(this.#drawnColumns, textWidth(stripVTControlCharacters(row)));
    const rowHeight = (row: string) => Math.max(1, Math.ceil(rowWidth(row) / this.columns));
    const above = this.#drawn.reduce((sum, row) => sum + rowHeight(row), -1);
    this.#drawn = [];
    return `\r${above > 0 ? `\x1b[${above}A` : ""}\x1b[J${SHOW_CURSOR}`;
  }

  #draw(): string {
    // Rows that scroll off the top could never be erased.
    this.#drawn = [...(this.#question ?? this.#progress), ...this.bottomRows()].slice(1 - Math.max(2, this.rows));
    this.#drawnColumns = this.columns;
    // With folding off, a row whose width was misjudged still takes one row.
    return this.#drawn.length > 0 ? `${HIDE_CURSOR}\x1b[?7l${this.#drawn.join("\n")}\x1b[?7h` : "";
  }
}
