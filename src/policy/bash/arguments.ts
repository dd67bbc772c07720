// Reads the arguments that bash expands, where what they become can be told before it runs.
import type { For, Word as WordNode, WordPart } from "unbash";
import { LIMITS } from "../../domain/limits.js";
import { isLiteral, literal, type Word } from "./word.js";

/** By the name of the variable: the words that an enclosing loop runs over. */
export type LoopValues = ReadonlyMap<string, Word[]>;

interface ArgumentContext {
  program?: string;
  loopValues?: LoopValues;
  /** Another shell may read it, and need not expand braces. */
  quoted?: boolean;
}

/** The words that an argument stands for. Undefined if it is fixed already, or if nothing can be told of it. */
export function readArgument(node: WordNode, context: ArgumentContext): Word[] | undefined {
  const { text } = node;
  if (text.length > LIMITS.policy.pathChars || isLiteral(text)) return undefined;
  if (context.program === "echo" && isDisplayText(node, context))
    return [{ value: node.value, dynamic: true, kind: "text" }];
  return readLoopVariable(text, context) ?? readNames(node, context);
}

const NAME = String.raw`[\p{L}\p{N}_@%=:,./-]`;
/** Quotes may not hold a wildcard, since a word's value does not show which characters were quoted. */
const GLOB = new RegExp(String.raw`^(?:${NAME}|[*?]|\[!?[\w.-]+\]|"(?:${NAME}| )*"|'(?:${NAME}| )*')+$`, "u");
const BRACES = /^([^{}'"]+)\{([\w.*/-]+(?:,[\w.*/-]+)+)\}([^{}'"]*)$/;

function readNames({ text, value }: WordNode, { quoted }: ArgumentContext): Word[] | undefined {
  if (GLOB.test(text)) return [toName(value)];
  const [, before, list, after] = BRACES.exec(text) ?? [];
  const names = list?.split(",").map((item) => `${before}${item}${after}`);
  return !quoted && names?.every((name) => GLOB.test(name)) ? names.map(toName) : undefined;
}

const toName = (value: string): Word => (/[*?[]/.test(value) ? { value, dynamic: true, kind: "glob" } : literal(value));

/** The words of a loop that only names files, in a variable that no program reads. */
export function readLoopValues({ name, wordlist }: For, context: ArgumentContext): Word[] | undefined {
  if (!/^[a-z]+$/.test(name.text) || !wordlist?.length || context.quoted) return undefined;
  const lists = wordlist.map((node) =>
    node.text.length > LIMITS.policy.pathChars ? undefined : readNames(node, context),
  );
  const values = lists.flatMap((list) => list ?? []);
  return lists.every(Boolean) && values.every(({ value }) => /^[^-]/.test(value)) ? values : undefined;
}

function readLoopVariable(text: string, { loopValues }: ArgumentContext): Word[] | undefined {
  const [, quote, bare, braced] = /^("?)\$(?:([a-z]+)|\{([a-z]+)\})\1$/.exec(text) ?? [];
  const values = loopValues?.get(bare ?? braced ?? "");
  // Without quotes, bash splits a name at its spaces.
  if (!quote && values?.some(({ value, dynamic }) => dynamic || value.includes(" "))) return undefined;
  return values?.map(({ value }) => ({ value, dynamic: true, kind: "loop" }));
}

const PUBLIC_VARIABLE = /^(?:\?|HOME|JAVA_HOME|LANG|OSTYPE|PATH|PWD|SHELL|TMPDIR|USER|VIRTUAL_ENV)$/;

/** Whether it holds only text, variables that keep no secret, and the output of commands, which are judged by themselves. */
function isDisplayText({ parts }: WordNode, { loopValues }: ArgumentContext): boolean {
  const blank = (part: WordPart, inQuotes = false): string => {
    if (part.type === "DoubleQuoted") return `"${part.parts.map((child) => blank(child, true)).join("")}"`;
    if (part.type === "CommandExpansion") return inQuotes && /^\$\([^()<#`\\\n]*\)$/.test(part.text) ? "_" : "$_";
    if (part.type !== "SimpleExpansion" && part.type !== "ParameterExpansion") return part.text;
    const name = part.text.replace(/^\$\{(.*)\}$|^\$/s, "$1");
    return PUBLIC_VARIABLE.test(name) || (inQuotes && loopValues?.has(name)) ? "_" : "$_";
  };
  return !!parts && isLiteral(parts.map((part) => blank(part)).join(""));
}

const HERE_TEXT = /^"\$\( *cat +<< *(['"]?)(\w+)\1 *\n(.*\n)?\2\n[ \t\n]*\)"$/s;

/** The text that `"$(cat <<'END' … END)"` gives. */
export function readHereText(source: string): string | undefined {
  const [, quote, delimiter, body = ""] = HERE_TEXT.exec(source) ?? [];
  if (!delimiter || (!quote && /[$`\\]/.test(body)) || /(?![\t\n])\p{Cc}/u.test(body)) return undefined;
  // Within a substitution, a line that starts with the delimiter and has a parenthesis ends the document too.
  const lines = body.split("\n");
  if (lines.some((line) => line === delimiter || (line.startsWith(delimiter) && line.includes(")")))) return undefined;
  if (process.platform === "darwin" && !isBalanced(body)) return undefined;
  return lines.slice(0, lines.findLastIndex(Boolean) + 1).join("\n");
}

/** The bash of macOS looks for the end of a substitution without knowing of here-documents. */
const isBalanced = (text: string): boolean =>
  !/[()'"`\\]/.test(text.replace(/'[^'()"`\n]*'|"[^"'()$`\\\n]*"|`[\w ./-]*`|\(#?[^()'"`#\\\n]*\)/g, ""));
