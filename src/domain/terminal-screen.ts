// What is left on a terminal, and in its scrollback, after a program has drawn on it. Colours are dropped.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are the subject.

/** How far back the cursor can go, as on a very large screen. This keeps every edit cheap. */
const ROWS = 500;
const COLUMNS = 2000;
/** The blanks that one jump of the cursor can add. */
const MAX_GAP = 200;

/** Text without these reads the same on a terminal. */
export const DRAWING_CHARACTERS = ["\r", "\b", "\x07", "\x1b"];

/** A control sequence; a title or link; another escape; one control character; or plain text. */
export const TERMINAL_TOKEN =
  /\x1b\[([0-?]{0,64})[ -/]{0,4}([@-~])|\x1b[\]P^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)|\x1b[ -/]{0,4}[0-~]|[\r\n\b\x07\x1b]|[^\r\n\b\x07\x1b]+/g;

interface Row {
  /** The start of a line that is longer than the screen is wide. It can no longer change. */
  wrapped: string;
  text: string;
}

export class TerminalScreen {
  #scrollback = "";
  #rows: Row[] = [{ wrapped: "", text: "" }];
  #row = 0;
  #column = 0;
  #saved = { row: 0, column: 0 };
  /** Whether the first row is known to be the top of the screen. */
  #hasTop = false;
  /** Jumps must not make the text many times longer than the output. */
  #spareBlanks = ROWS * MAX_GAP;

  /** An escape must not be split between two calls. */
  write(output: string): void {
    this.#spareBlanks += output.length;
    for (const [token, parameters, command] of output.matchAll(TERMINAL_TOKEN)) {
      if (command) this.#control(command, parameters ?? "");
      else if (token === "\n") this.#lineFeed();
      else if (token === "\r") this.#column = 0;
      else if (token === "\b") this.#control("D");
      else if (token === "\x1b7") this.#control("s");
      else if (token === "\x1b8") this.#control("u");
      else if (token === "\x1bM") this.#control("A");
      else if (token === "\x1bc") this.#startScreen();
      else if (token[0] !== "\x1b" && token !== "\x07") this.#print(token);
    }
  }

  get text(): string {
    const used = Math.max(this.#row, this.#rows.findLastIndex(isWritten));
    // An overwrite may have split a character.
    return (this.#scrollback + joinRows(this.#rows.slice(0, used + 1))).replace(/\p{Surrogate}/gu, "");
  }

  get #current(): Row {
    return this.#rows[this.#row] as Row;
  }

  #print(text: string): void {
    const row = this.#current;
    const gap = Math.min(Math.max(0, this.#column - row.text.length), MAX_GAP, this.#spareBlanks);
    this.#spareBlanks -= gap;
    const written = row.text.slice(0, this.#column) + " ".repeat(gap) + text;
    const line = written + row.text.slice(written.length);
    const overflow = written.length - (written.length % COLUMNS);
    row.wrapped += line.slice(0, overflow);
    row.text = line.slice(overflow);
    this.#column = written.length - overflow;
  }

  #lineFeed(): void {
    this.#column = 0;
    if (++this.#row === this.#rows.length) this.#rows.push({ wrapped: "", text: "" });
    if (this.#row >= 2 * ROWS) this.#scroll(ROWS);
  }

  #scroll(count: number): void {
    this.#scrollback += `${joinRows(this.#rows.splice(0, count))}\n`;
    this.#row -= count;
    this.#saved.row -= count;
  }

  /** What a program clears away stays above, as in the scrollback: a watcher's earlier errors may matter. */
  #startScreen(): void {
    const used = this.#rows.findLastIndex(isWritten) + 1;
    if (used > 0) this.#scroll(used);
    this.#rows = [{ wrapped: "", text: "" }];
    this.#hasTop = true;
    this.#moveTo(0, 0);
  }

  #moveTo(row: number, column: number): void {
    // Like blanks, new rows are paid for by output.
    for (; this.#rows.length <= Math.min(row, ROWS) && this.#spareBlanks > 0; this.#spareBlanks--)
      this.#rows.push({ wrapped: "", text: "" });
    this.#row = Math.max(0, Math.min(row, this.#rows.length - 1));
    this.#column = Math.max(0, Math.min(column, COLUMNS - 1));
  }

  #eraseInLine(mode: number): void {
    const row = this.#current;
    if (mode === 0) row.text = row.text.slice(0, this.#column);
    else if (mode === 1) row.text = row.text.slice(this.#column + 1).padStart(row.text.length);
    else row.text = "";
  }

  #control(command: string, parameters = ""): void {
    if (/^[<=>?]/.test(parameters)) return;
    const [first = 0, second = 0] = parameters.split(";").map((each) => Number(each) || 0);
    const [count, row, column] = [first || 1, this.#row, this.#column];
    if (command === "A") this.#moveTo(row - count, column);
    else if (command === "B") this.#moveTo(row + count, column);
    else if (command === "C") this.#moveTo(row, column + count);
    else if (command === "D") this.#moveTo(row, column - count);
    else if (command === "E") this.#moveTo(row + count, 0);
    else if (command === "F") this.#moveTo(row - count, 0);
    else if (command === "G") this.#moveTo(row, count - 1);
    else if (command === "K") this.#eraseInLine(first);
    else if (command === "s") this.#saved = { row, column };
    else if (command === "u") this.#moveTo(this.#saved.row, this.#saved.column);
    else if (command === "J" && first >= 2) this.#startScreen();
    else if (command === "J" && first === 0) {
      this.#eraseInLine(0);
      this.#rows.length = row + 1;
    } else if (command === "H" || command === "f") {
      if (!this.#hasTop) this.#startScreen();
      this.#moveTo(count - 1, second - 1);
    }
  }
}

const isWritten = ({ wrapped, text }: Row): boolean => wrapped !== "" || text !== "";

const joinRows = (rows: Row[]): string => rows.map(({ wrapped, text }) => wrapped + text).join("\n");

export function drawScreen(output: string): string {
  const screen = new TerminalScreen();
  screen.write(output);
  return screen.text;
}

/** Cuts output into pieces that `write` can take one by one. */
export function* splitOutput(output: string, pieceChars: number): Generator<string> {
  const boundary = /[\r\n\b]|\x1b(?!\\)/g;
  for (let start = 0; start < output.length; ) {
    boundary.lastIndex = start + pieceChars;
    const end = boundary.exec(output)?.index ?? output.length;
    yield output.slice(start, end);
    start = end;
  }
}
