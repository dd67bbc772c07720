import { Markdown, type MarkdownTheme, setCapabilities } from "@earendil-works/pi-tui";
import { LIMITS } from "../../domain/limits.js";
import { visibleProse } from "../../domain/visible.js";
import { tryOrUndefined } from "../../os/files.js";
import { paintHunkLine } from "../live/diff.js";
import { type MessageStream, RowStream } from "../live/streamed-text.js";
import { expandTabs, wrap } from "../terminal/layout.js";
import { style } from "../terminal/style.js";

// A terminal's own hyperlink would hide where the model's link leads.
setCapabilities({ images: null, trueColor: false, hyperlinks: false });

const FENCE = /^\s*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?!.*`)|~{3,})(.*)/;
/** Quotes and lists this deep are not writing, and take the renderer very long. */
const DEEP_NESTING = /^(?: *(?:>|[-*+] |\d+[.)] )){9}/m;

/** `[1]: https://…`, which the renderer would drop, though the link to it stands in another block. */
const LINK_DEFINITION = /^( {0,3})(\[[^\]]+\]:)/;

const plain = (text: string): string => text;

const THEME: MarkdownTheme = {
  ...style,
  heading: style.cyan,
  link: style.cyan,
  linkUrl: style.dim,
  code: style.cyan,
  codeBlock: plain,
  codeBlockBorder: style.dim,
  codeBlockIndent: "",
  quote: plain,
  quoteBorder: style.dim,
  hr: style.dim,
  listBullet: style.cyan,
  highlightCode: (code, language) => code.split("\n").map(language === "diff" ? paintHunkLine : plain),
};

/** Draws a message block by block, so that a finished block is final and only the last is drawn again. */
export class MarkdownStream implements MessageStream {
  readonly #markdown = new Markdown("", 0, 0, THEME);
  /** The whole lines of the block that is still growing, and then the start of the next line. */
  #block = "";
  #line = "";
  /** What opened the code block that the text is in. */
  #fence: string | undefined;
  /** Takes the rest of the message, once a block is too much to draw. */
  #plain: RowStream | undefined;
  #columns = 0;
  #unfinished: string[] | undefined;

  push(piece: string, columns: number): string[] {
    this.#columns = columns;
    this.#unfinished = undefined;
    return piece.split(/(?<=\n)/).flatMap((part) => this.#plain?.push(part, columns) ?? this.#add(part));
  }

  get unfinished(): string[] {
    if (this.#plain) return this.#plain.unfinished ? [this.#plain.unfinished] : [];
    this.#unfinished ??= this.#render(this.#block + this.#line);
    return this.#unfinished;
  }

  end(): string[] {
    return this.#plain?.end() ?? this.#render(this.#block + this.#line);
  }

  /** `part` reaches to the end of a line at most. */
  #add(part: string): string[] {
    // An indented line still belongs to the list item or the code above it.
    const startsBlock = !this.#fence && !this.#line && /^\S/.test(part) && /\n\r?\n$/.test(this.#block.slice(-3));
    const finished = startsBlock && this.#block.trim() ? [...this.#render(this.#block), ""] : [];
    if (startsBlock) this.#block = "";
    this.#line += part;
    if (!this.#fence) this.#line = this.#line.replace(LINK_DEFINITION, "$1\\$2");
    if (this.#block.length + this.#line.length > LIMITS.cli.markdownBlockChars || DEEP_NESTING.test(this.#line)) {
      this.#plain = new RowStream();
      return [...finished, ...this.#plain.push(this.#block + this.#line, this.#columns)];
    }
    if (part.endsWith("\n")) this.#endLine();
    return finished;
  }

  #endLine(): void {
    const [, fence, rest] = FENCE.exec(this.#line) ?? [];
    if (!this.#fence) this.#fence = fence;
    else if (fence?.startsWith(this.#fence) && !rest?.trim()) this.#fence = undefined;
    this.#block += this.#line;
    this.#line = "";
  }

  #render(text: string): string[] {
    const shown = expandTabs(visibleProse(text)).replace(/^\n+/, "").trimEnd();
    this.#markdown.setText(shown);
    // Thousands of nested marks overflow the parser's stack.
    const rows = tryOrUndefined(() => this.#markdown.render(this.#columns)) ?? wrap(shown, this.#columns);
    return rows.map((row) => row.trimEnd());
  }
}
