// Reads a YAML or JSON file that a person wrote, with errors that name the line and say what to change.
import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { Node, ParseError } from "jsonc-parser";
import type { Document } from "yaml";
import type { z } from "zod";
import { type ErrorCode, errorMessage, HoldfastError, systemErrorCode } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import { adviseOnMissingPath } from "../os/near-path.js";
import { decodeText } from "../os/text.js";
import { checkValue, formatIssue, type KeyPath, type ValueIssue } from "./validation.js";

export interface UserFile {
  bytes: Buffer;
  /** What was parsed: decoded, with `\n` for every line break. */
  text: string;
  /** A file of only comments is `{}`, and a key with no value is left out. */
  value: unknown;
  /** Checks a value that stands at `at` in the file. */
  parse<Value>(schema: z.ZodType<Value>, value: unknown, at?: KeyPath): Value;
  /** An error that names the file, line and column. */
  errorAt(issue: ValueIssue, code?: ErrorCode): HoldfastError;
}

export class EmptyFileError extends HoldfastError {}

export async function readUserFile<Value>(
  path: string,
  schema: z.ZodType<Value>,
  code: ErrorCode = "invalid_config",
): Promise<Value> {
  const file = await openUserFile(path, code);
  return file.parse(schema, file.value);
}

export async function openUserFile(path: string, code: ErrorCode): Promise<UserFile> {
  const { value, errorAt, ...content } = await parseUserFile(path, code);

  let values = 0;
  const withoutEmptyKeys = (value: unknown, depth: number): unknown => {
    // A YAML alias can contain itself.
    if (depth > LIMITS.agents.fileDepth) throw errorAt({ path: [], message: TOO_DEEP });
    // Without aliases, a file has fewer values than bytes.
    if (++values > LIMITS.agents.fileBytes) throw errorAt({ path: [], message: ALIASES_TOO_LARGE });
    if (Array.isArray(value)) return value.map((item) => withoutEmptyKeys(item, depth + 1));
    if (!isJsonObject(value)) return value;
    const filled = Object.entries(value).filter(([, inner]) => inner !== null);
    return Object.fromEntries(filled.map(([key, inner]) => [key, withoutEmptyKeys(inner, depth + 1)]));
  };

  return {
    ...content,
    value: withoutEmptyKeys(value ?? {}, 0),
    errorAt,
    parse(schema, value, at = []) {
      const checked = checkValue(schema, value);
      if ("value" in checked) return checked.value;
      throw errorAt({ path: [...at, ...checked.path], message: checked.message });
    },
  };
}

/** The file's value as it is written, keys with no value included. */
export async function parseUserFile(path: string, code: ErrorCode): Promise<Omit<UserFile, "parse">> {
  const { bytes, text } = await readContent(path, code);
  const errorAtOffset = (offset: number, issue: ValueIssue, errorCode = code) =>
    new HoldfastError(errorCode, `${path}:${formatLineColumn(text, offset)}: ${formatIssue(issue)}`);
  const parsed = await parseText(text, path);
  if ("message" in parsed) throw errorAtOffset(parsed.offset, { path: [], message: parsed.message });
  return {
    bytes,
    text,
    value: parsed.value,
    errorAt: (issue, errorCode) => errorAtOffset(parsed.findOffset(issue.path), issue, errorCode),
  };
}

const READ_ERRORS: Record<string, string> = {
  ENOTDIR: "does not exist; check the path",
  EISDIR: "is a directory; name a file in it",
  EACCES: "cannot be read; check its permissions",
};

async function readContent(path: string, code: ErrorCode): Promise<Pick<UserFile, "bytes" | "text">> {
  const fileBytes = LIMITS.agents.fileBytes;
  // A stream, so that a pipe works and an endless file ends.
  const bytes = await buffer(createReadStream(path, { end: fileBytes })).catch(async (error: unknown) => {
    if (systemErrorCode(error) === "ENOENT")
      throw new HoldfastError(code, `${path} does not exist; ${await adviseOnMissingPath(path)}`, { cause: error });
    const problem = READ_ERRORS[systemErrorCode(error) ?? ""] ?? `cannot be read (${errorMessage(error)})`;
    throw new HoldfastError(code, `${path} ${problem}.`, { cause: error });
  });
  if (bytes.length > fileBytes)
    throw new HoldfastError(code, `${path} is over ${formatBytes(fileBytes)}; make it smaller.`);

  // The decoder drops one byte order mark, and some tools add a second.
  const text = decodeText(bytes)
    .replace(/^\ufeff+/, "")
    .replace(/\r\n?/g, "\n");
  // A crash or a full disk leaves such a file, and taking it for one without rules would drop them in silence.
  if (/^[\s\0]*$/.test(text)) {
    const message = `${path} is empty, as if it had been cut off; put its content back, or write {} in it if it is meant to say nothing.`;
    throw new EmptyFileError(code, message);
  }
  const damaged = text.search(/[\0\ufffd]/);
  if (damaged < 0) return { bytes, text };
  const message = "This is not UTF-8 or UTF-16 text; save it as UTF-8. UTF-16 is read only with its byte order mark.";
  throw new HoldfastError(code, `${path}:${formatLineColumn(text, damaged)}: ${message}`);
}

/** `line:column`, both from 1. */
function formatLineColumn(text: string, offset: number): string {
  const lines = text.slice(0, offset).split("\n");
  return `${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}`;
}

interface ParsedText {
  value: unknown;
  /** Where the key or item at this path stands, or else the nearest that encloses it. */
  findOffset(path: KeyPath): number;
}

type ParseFault = { offset: number; message: string };
type ParseResult = ParsedText | ParseFault;

async function parseText(text: string, fileName: string): Promise<ParseResult> {
  const fence = /^\s*```/.exec(text);
  if (fence)
    return { offset: fence[0].length - 3, message: "This is a Markdown fence; remove it and its closing line" };
  const parsed = await parseJsonOrYaml(text, fileName).catch((error: unknown) => ({
    offset: 0,
    message:
      error instanceof RangeError ? TOO_DEEP : errorMessage(error).replace(/^Excessive alias.*/, ALIASES_TOO_LARGE),
  }));
  // It looks like a space, so no parser's message would lead anyone to it.
  const noBreak = text.indexOf("\u00a0");
  const isCause = "message" in parsed && noBreak >= 0 && text.substring(noBreak, parsed.offset).split("\n").length <= 2;
  return isCause ? { offset: noBreak, message: "This is a no-break space; type a plain one" } : parsed;
}

/** JSON by its extension or its look, with comments and trailing commas; otherwise YAML. Each parser loads on use. */
async function parseJsonOrYaml(text: string, fileName: string): Promise<ParseResult> {
  if (/\.json[c5]?$/i.test(fileName) || /^\s*\/[/*]/.test(text)) return parseJson(text);
  const json = /^\s*\{/.test(text) ? await parseJson(text) : undefined;
  return json && "value" in json ? json : parseYaml(text);
}

const TOO_DEEP = "The file is nested too deeply";
const ALIASES_TOO_LARGE = "The file's aliases repeat too much; use fewer";
const REPEATED_KEY = "This key appears twice; merge the two";

const JSON_ERRORS: Record<string, string> = {
  InvalidSymbol: "put keys and text in plain double quotes",
  PropertyNameExpected: "a key in double quotes is expected here",
  ValueExpected: "a value is expected here",
  ColonExpected: "a colon is missing",
  CommaExpected: "a comma is missing before this",
  CloseBraceExpected: "a closing } is missing",
  CloseBracketExpected: "a closing ] is missing",
  EndOfFileExpected: "remove what follows the last closing bracket",
  UnexpectedEndOfString: "a closing quote is missing",
  UnexpectedEndOfComment: "a closing */ is missing",
  InvalidEscapeCharacter: "write a backslash as two",
};

async function parseJson(text: string): Promise<ParseResult> {
  const { getNodeValue, parseTree, printParseErrorCode } = await import("jsonc-parser");
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) {
    const advice = JSON_ERRORS[printParseErrorCode(errors[0].error)] ?? "check the characters here";
    return { offset: errors[0].offset, message: `This is not valid JSON; ${advice}` };
  }
  const repeated = root && findRepeatedKey(root);
  if (repeated) return { offset: repeated.offset, message: REPEATED_KEY };

  const findOffset = (path: KeyPath): number => {
    let [node, offset] = [root, root?.offset ?? 0];
    for (const key of path) {
      const isArray = node?.type === "array";
      const child = node?.children?.find((each, index) => (isArray ? index : each.children?.[0]?.value) === key);
      offset = child?.offset ?? offset;
      node = isArray ? child : child?.children?.[1];
    }
    return offset;
  };
  return { value: root && getNodeValue(root), findOffset };
}

/** JSON parsers keep the last of two equal keys, which would drop a list of deny rules in silence. */
function findRepeatedKey(node: Node): Node | undefined {
  const seen = new Set<unknown>();
  for (const child of node.children ?? []) {
    const key = child.type === "property" ? child.children?.[0]?.value : child;
    const repeated = seen.has(key) ? child : findRepeatedKey(child);
    if (repeated) return repeated;
    seen.add(key);
  }
  return undefined;
}

const YAML_ERRORS: Record<string, string> = {
  RESOURCE_EXHAUSTION: TOO_DEEP,
  MULTIPLE_DOCS: "A second document starts here; remove this line",
  TAB_AS_INDENT: "YAML is indented with spaces; replace the tab",
  BLOCK_AS_IMPLICIT_KEY: "This is not valid YAML; check the indentation, and put quotes around text with a colon",
  TAG_RESOLVE_FAILED: "YAML reads a leading ! as a tag; put the text in quotes",
};

/** The library's check for repeated keys compares each pair, so `findYamlFault` does that. */
const YAML_OPTIONS = {
  prettyErrors: false,
  merge: true,
  stringKeys: true,
  uniqueKeys: false,
  logLevel: "error",
} as const;

/** A repeated key, or too many aliases: the library searches the whole document for each. */
function findYamlFault({ isScalar, visit }: typeof import("yaml"), document: Document): ParseFault | undefined {
  const { fileAliases } = LIMITS.agents;
  let fault: ParseFault | undefined;
  let aliases = 0;
  visit(document, {
    Map(_key, { items }) {
      const seen = new Set<string>();
      for (const key of items.map((item) => item.key).filter(isScalar)) {
        if (seen.has(String(key.value))) fault ??= { offset: key.range?.[0] ?? 0, message: REPEATED_KEY };
        seen.add(String(key.value));
      }
    },
    Alias(_key, { range }) {
      if (++aliases > fileAliases)
        fault ??= { offset: range?.[0] ?? 0, message: `The file has over ${fileAliases} aliases; use fewer` };
    },
  });
  return fault;
}

async function parseYaml(text: string): Promise<ParseResult> {
  const yaml = await import("yaml");
  const { isMap, isNode, isScalar, isSeq } = yaml;
  const document = yaml.parseDocument(text, YAML_OPTIONS);
  const [error] = [...document.errors, ...document.warnings];
  if (error) {
    return { offset: error.pos[0], message: YAML_ERRORS[error.code] ?? `This is not valid YAML: ${error.message}` };
  }
  const fault = findYamlFault(yaml, document);
  if (fault) return fault;

  const findOffset = (path: KeyPath): number => {
    let node: unknown = document.contents;
    let offset = document.contents?.range[0] ?? 0;
    for (const key of path) {
      const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && item.key.value === key) : undefined;
      node = isSeq(node) && typeof key === "number" ? node.items[key] : pair?.value;
      const marker = pair?.key ?? node;
      offset = (isNode(marker) ? marker.range?.[0] : undefined) ?? offset;
    }
    return offset;
  };
  // The library counts the anchor itself too.
  return { value: document.toJS({ maxAliasCount: LIMITS.agents.anchorAliases + 1 }), findOffset };
}
