import { Lexer, type Token } from "marked";
import { LIMITS } from "../../domain/limits.js";

const hasTooManyMarks = (paragraph: string): boolean =>
  paragraph.replace(/[^*_~[]/g, "").length > LIMITS.inbox.markdownMarks;

/** Undefined for a text that is to be shown plain. */
export function tokensOf(text: string): Token[] | undefined {
  if (text.length > LIMITS.inbox.markdownChars || text.split("\n\n").some(hasTooManyMarks)) return undefined;
  try {
    return Lexer.lex(text, { gfm: true, breaks: true });
  } catch {
    // Nesting can be deep enough to exhaust the stack.
    return undefined;
  }
}
