import { getNodeValue, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { isMap, isNode, isScalar, isSeq, parseDocument } from "yaml";
import { messageOf } from "../domain/errors.js";

export type KeyPath = readonly PropertyKey[];

interface ParsedText {
  value: unknown;
  /** Where the key or item at this path stands, or else the nearest that encloses it. */
  offsetOf(path: KeyPath): number;
}

interface SyntaxFault {
  offset: number;
  message: string;
}

/** JSON by its extension or its look, with comments and trailing commas; otherwise YAML. */
export function parseUserText(text: string, fileName: string): ParsedText | SyntaxFault {
  const fence = /^\s*```/.exec(text);
  if (fence)
    return { offset: fence[0].length - 3, message: "This is a Markdown fence; remove it and its closing line" };
  const parsed = parseByKind(text, fileName);
  // It looks like a space, so no parser's message would lead anyone to it.
  const noBreak = text.indexOf("\u00a0");
  const isCause = "message" in parsed && noBreak >= 0 && text.substring(noBreak, parsed.offset).split("\n").length <= 2;
  return isCause ? { offset: noBreak, message: "This is a no-break space; type a plain one" } : parsed;
}

function parseByKind(text: string, fileName: string): ParsedText | SyntaxFault {
  try {
    if (/\.json[c5]?$/i.test(fileName) || /^\s*\/[/*]/.test(text)) return parseJson(text);
    const json = /^\s*\{/.test(text) ? parseJson(text) : undefined;
    return json && "value" in json ? json : parseYaml(text);
  } catch (error) {
    return { offset: 0, message: error instanceof RangeError ? "The file is nested too deeply" : messageOf(error) };
  }
}

const REPEATED_KEY = "This key appears twice; merge the two";

const JSON_FAULTS: Record<string, string> = {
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

function parseJson(text: string): ParsedText | SyntaxFault {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) {
    const advice = JSON_FAULTS[printParseErrorCode(errors[0].error)] ?? "check the characters here";
    return { offset: errors[0].offset, message: `This is not valid JSON; ${advice}` };
  }
  const repeated = root && repeatedKeyIn(root);
  if (repeated) return { offset: repeated.offset, message: REPEATED_KEY };

  const offsetOf = (path: KeyPath): number => {
    let [node, offset] = [root, root?.offset ?? 0];
    for (const key of path) {
      const isArray = node?.type === "array";
      const child = node?.children?.find((each, index) => (isArray ? index : each.children?.[0]?.value) === key);
      offset = child?.offset ?? offset;
      node = isArray ? child : child?.children?.[1];
    }
    return offset;
  };
  return { value: root && getNodeValue(root), offsetOf };
}

/** JSON parsers keep the last of two equal keys, which would drop a list of deny rules in silence. */
function repeatedKeyIn(node: Node): Node | undefined {
  const seen = new Set<unknown>();
  for (const child of node.children ?? []) {
    const key = child.type === "property" ? child.children?.[0]?.value : child;
    const repeated = seen.has(key) ? child : repeatedKeyIn(child);
    if (repeated) return repeated;
    seen.add(key);
  }
  return undefined;
}

const YAML_FAULTS: Record<string, string> = {
  DUPLICATE_KEY: REPEATED_KEY,
  MULTIPLE_DOCS: "A second document starts here; remove this line",
  TAB_AS_INDENT: "YAML is indented with spaces; replace the tab",
  BLOCK_AS_IMPLICIT_KEY: "This is not valid YAML; check the indentation, and put quotes around text with a colon",
  TAG_RESOLVE_FAILED: "YAML reads a leading ! as a tag; put the text in quotes",
};

function parseYaml(text: string): ParsedText | SyntaxFault {
  const document = parseDocument(text, { prettyErrors: false, merge: true, stringKeys: true, logLevel: "error" });
  const [fault] = [...document.errors, ...document.warnings];
  if (fault) {
    return { offset: fault.pos[0], message: YAML_FAULTS[fault.code] ?? `This is not valid YAML: ${fault.message}` };
  }

  const offsetOf = (path: KeyPath): number => {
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
  return { value: document.toJS(), offsetOf };
}
