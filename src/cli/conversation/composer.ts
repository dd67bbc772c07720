import { CombinedAutocompleteProvider, Editor, ProcessTerminal, type SlashCommand, TUI } from "@earendil-works/pi-tui";
import { visibleProse } from "../../domain/visible.js";
import type { Input } from "../terminal/keyboard.js";
import { style } from "../terminal/style.js";

/** The editor turns a tab into spaces, which would spoil a pasted Makefile. */
const TAB_STAND_IN = "␉";
/** Longer text goes in as a paste, which the editor folds into a marker. */
const MAX_UNFOLDED_CHARS = 1000;
/** The editor recurses without end on a character that is wider than its rows. */
const MIN_COLUMNS = 8;

const THEME = {
  borderColor: style.dim,
  selectList: {
    selectedPrefix: style.cyan,
    selectedText: style.cyan,
    description: style.dim,
    scrollInfo: style.dim,
    noMatch: style.dim,
  },
};

interface ComposerOptions {
  /** Earlier messages, oldest first. */
  history: string[];
  onSubmit(message: string): void;
  redraw(): void;
}

/** The box in which a message is written. It takes keys and gives rows, and leaves the terminal to its owner. */
export class Composer {
  readonly #editor: Editor;

  constructor({ history, onSubmit, redraw }: ComposerOptions) {
    // Never started: the editor only asks it for the window's height and for a redraw.
    const tui = Object.assign(new TUI(new ProcessTerminal()), { requestRender: redraw });
    this.#editor = new Editor(tui, THEME, { paddingX: 2 });
    for (const message of history) this.#editor.addToHistory(toShown(message));
    this.#editor.onSubmit = (shown) => {
      if (!shown) return;
      this.#editor.addToHistory(shown);
      onSubmit(shown.replaceAll(TAB_STAND_IN, "\t"));
    };
  }

  get isEmpty(): boolean {
    return this.#editor.getText() === "";
  }

  get isCompleting(): boolean {
    return this.#editor.isShowingAutocomplete();
  }

  /** What `/` offers, and where Tab looks for files. */
  setCompletions(commands: SlashCommand[], directory: string): void {
    this.#editor.setAutocompleteProvider(new Completions(commands, directory));
  }

  take(input: Input): void {
    if (input.kind === "key") this.#editor.handleInput(input.sequence);
    else if (input.text.length > MAX_UNFOLDED_CHARS)
      this.#editor.handleInput(`\x1b[200~${toShown(input.text)}\x1b[201~`);
    else this.#editor.insertTextAtCursor(toShown(input.text));
  }

  /** Sends a message that was given elsewhere, as if it had been typed. */
  send(message: string): void {
    this.#editor.onSubmit?.(toShown(message).trim());
  }

  /** Up brings the text back. */
  clear(): void {
    this.#editor.addToHistory(this.#editor.getExpandedText());
    this.#editor.setText("");
  }

  render(columns: number): string[] {
    const rows = this.#editor.render(Math.max(MIN_COLUMNS, columns));
    return rows.map((row, index) => (index === 1 ? `${style.cyan("›")}${row.slice(1)}` : row).trimEnd());
  }
}

const toShown = (text: string): string => visibleProse(text).replaceAll("\t", TAB_STAND_IN);

class Completions extends CombinedAutocompleteProvider {
  override async getSuggestions(...[lines, ...rest]: Parameters<CombinedAutocompleteProvider["getSuggestions"]>) {
    // After an @, the library would look for files only with the program fd.
    const withoutMarks = lines.map((line) => line.replace(/(?<!\S)@/g, " "));
    const found = await super.getSuggestions(withoutMarks, ...rest);
    // The editor draws suggestions as they are, and an agent can put an escape sequence in a file's name.
    const items = found?.items.filter(({ value }) => !value.includes("\n") && toShown(value) === value) ?? [];
    return found && items.length > 0 ? { ...found, items } : null;
  }
}
