import { existsSync, readdirSync, readFileSync } from "node:fs";
import { lexer, marked, type Token } from "marked";
import { packagePath } from "../../src/config/dist.js";

export interface Page {
  path: string;
  text: string;
  /** Every token, at any depth, in the order of the page. */
  tokens: Token[];
}

export interface Block {
  page: string;
  /** `docs/cli.md:3` */
  place: string;
  /** The words on the fence, which say how the block is checked. */
  fence: string;
  text: string;
}

export function pageAt(path: string): Page {
  const text = readFileSync(packagePath(path), "utf8");
  const tokens: Token[] = [];
  marked.walkTokens(lexer(text), (token) => void tokens.push(token));
  return { path, text, tokens };
}

export const PAGES: Page[] = [
  "README.md",
  "CONTRIBUTING.md",
  "SECURITY.md",
  ...readdirSync(packagePath("docs"), { recursive: true }).map((name) => `docs/${name}`),
  ...readdirSync(packagePath("examples")).map((name) => `examples/${name}/README.md`),
]
  .filter((path) => path.endsWith(".md") && existsSync(packagePath(path)))
  .map(pageAt);

export const BLOCKS: Block[] = PAGES.flatMap(({ path, text, tokens }) =>
  tokens.flatMap((token) => {
    if (token.type !== "code") return [];
    const line = text.slice(0, text.indexOf(token.raw)).split("\n").length;
    return [{ page: path, place: `${path}:${line}`, fence: token.lang ?? "", text: token.text }];
  }),
);

export const blocksWith = (fence: RegExp): Block[] => BLOCKS.filter((block) => fence.test(block.fence));

/** The cells of each row of the page's table whose first column is `heading`. */
export function rowsOf(path: string, heading: string): string[][] {
  const table = pageAt(path).tokens.find((token) => token.type === "table" && token.header[0].text === heading);
  return table.rows.map((cells) => cells.map(({ text }) => text));
}

export const codeSpansIn = (text: string): string[] => [...text.matchAll(/`([^`]+)`/g)].map(([, span]) => span);

/** The commands of a shell block, and what a `console` block says that they print. */
export function scriptOf({ fence, text }: Block): { script: string; shown: string[] } {
  if (!fence.startsWith("console")) return { script: text, shown: [] };
  const lines = text.split("\n");
  const script = lines.flatMap((line) => (line.startsWith("$ ") ? [line.slice(2)] : [])).join("\n");
  return { script, shown: lines.filter((line) => line !== "" && !line.startsWith("$ ")) };
}
