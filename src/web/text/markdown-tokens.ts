import { Lexer, type Token } from "marked";

// The lexer searches the rest of a paragraph for the partner of each mark, so enough of them would freeze the page.
const MAX_CHARS = 20_000;
const MAX_MARKS_IN_PARAGRAPH = 400;

const hasTooManyMarks = (paragraph: string): boolean =>
  paragraph.replace(/[^*_~[]/g, "").length > MAX_MARKS_IN_PARAGRAPH;

/** Undefined for a text that is to be shown plain. */
export function tokensOf(text: string): Token[] | undefined {
  if (text.length > MAX_CHARS || text.split("\n\n").some(hasTooManyMarks)) return undefined;
  try {
    return Lexer.lex(text, { gfm: true, breaks: true });
  } catch {
    // Nesting can be deep enough to exhaust the stack.
    return undefined;
  }
}
