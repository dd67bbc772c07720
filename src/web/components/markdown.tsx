// Only the lexer is used: tokens become elements that are named here, so no HTML is ever parsed.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { LIMITS } from "../../domain/limits.js";
import { Prose } from "./text.js";

export function Markdown({ text }: { text: string }) {
  return useMemo(() => {
    const tokens = lexMarkdown(text);
    return <div class={tokens ? "markdown" : "prose"}>{tokens ? renderTokens(tokens, 0) : <Prose text={text} />}</div>;
  }, [text]);
}

/** Undefined for a text that is to be shown plain. */
export function lexMarkdown(text: string): Token[] | undefined {
  if (text.length > LIMITS.inbox.markdownChars || text.split("\n\n").some(hasTooManyMarks)) return undefined;
  try {
    return Lexer.lex(text, { gfm: true, breaks: true });
  } catch {
    // Nesting can be deep enough to exhaust the stack.
    return undefined;
  }
}

const hasTooManyMarks = (paragraph: string): boolean =>
  paragraph.replace(/[^*_~[]/g, "").length > LIMITS.inbox.markdownMarks;

const renderTokens = (tokens: Token[], depth: number): ComponentChildren =>
  tokens.map((token) =>
    depth > LIMITS.inbox.markdownDepth ? <Prose text={token.raw} /> : renderToken(token as MarkedToken, depth),
  );

function renderToken(token: MarkedToken, depth: number): ComponentChildren {
  const inner = ({ tokens }: { tokens: Token[] }) => renderTokens(tokens, depth + 1);
  switch (token.type) {
    case "space":
      return null;
    case "br":
      return <br />;
    case "hr":
      return <hr />;
    case "paragraph":
      return <p>{inner(token)}</p>;
    // The page's own headings are what a screen reader navigates by, so a model gets none.
    case "heading":
      return <p class="heading">{inner(token)}</p>;
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return <token.type>{inner(token)}</token.type>;
    case "codespan":
      return <Prose as="code" text={token.text} />;
    case "code":
      return <Prose as="pre" text={token.text} />;
    case "list": {
      const items = token.items.map((item) => <li>{inner(item)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return renderTable(token, inner);
    case "link":
      return renderLink(token, inner(token));
    case "text":
      return token.tokens ? inner({ tokens: token.tokens }) : <Prose text={token.text} />;
    case "escape":
      return <Prose text={token.text} />;
    default:
      return <Prose text={token.raw} />;
  }
}

/** A longer cell is kept wide, or a narrow screen would give it one word a line. */
const LONG_CELL_CHARS = 30;

function renderTable({ header, rows }: Tokens.Table, inner: (cell: Tokens.TableCell) => ComponentChildren) {
  const classify = ({ align, text }: Tokens.TableCell) =>
    `${align ?? ""} ${text.length > LONG_CELL_CHARS ? "long" : ""}`;
  const renderRow = (row: Tokens.TableCell[]) => row.map((cell) => <td class={classify(cell)}>{inner(cell)}</td>);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can only scroll what it can focus.
    <div class="table" tabIndex={0}>
      <table>
        <thead>
          <tr>{header.map((cell) => (cell.text ? <th class={classify(cell)}>{inner(cell)}</th> : <td />))}</tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr>{renderRow(row)}</tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** A link leads only to a web page, and says where unless its label is its address. */
function renderLink({ href, text, raw }: Tokens.Link, label: ComponentChildren) {
  if (!/^https?:\/\//i.test(href) || !URL.canParse(href)) return <Prose text={raw} />;
  const url = new URL(href);
  return (
    <a href={url.href} target="_blank" rel="noopener noreferrer nofollow">
      {label}
      {(text !== href || url.username !== "") && <span class="host"> ({url.host})</span>}
    </a>
  );
}
