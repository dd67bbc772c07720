// Where bash sets a variable by name, or runs text that one holds.
import type { SyntaxNode } from "unbash";
import { programName, type Word } from "./word.js";

const ARITHMETIC_TESTS = new Set(["-eq", "-ne", "-lt", "-le", "-gt", "-ge"]);
const isNumber = (text: string): boolean => /^\s*(?:-?\d+|\$[?#])\s*$/.test(text);

/**
 * Whether bash may run text here that does not look like a command. Arithmetic, subscripts and prompts expand the text
 * that a variable holds, and so run any substitution in it.
 */
export function evaluatesText(node: SyntaxNode): boolean {
  switch (node.type) {
    case "ArithmeticWord":
      return !isNumber(node.value);
    case "ParameterExpansion":
      return node.prefix === "!" || (!!node.index && !/^(?:\d+|[@*])$/.test(node.index.text));
    case "Assignment":
      return (
        /^(?:PS4|BASH_(?:ENV|CMDS|ALIASES))$/.test(node.name) ||
        (!!node.index && !isNumber(node.index.text)) ||
        (node.value.type === "ArrayValue" && node.text.includes("]="))
      );
    case "Slice":
      return !isNumber(node.offset.text) || (!!node.length && !isNumber(node.length.text));
    case "Transform":
      return node.operand.text === "P";
    case "Unknown":
      return true;
    case "TestBinary":
      return ARITHMETIC_TESTS.has(node.operator) && !(isNumber(node.left.value) && isNumber(node.right.value));
    case "TestUnary":
      return node.operator === "-v";
    default:
      return false;
  }
}

const DECLARATIONS = new Set(["declare", "typeset", "local", "export", "readonly"]);
const SETTERS = new Set([...DECLARATIONS, "read", "unset", "getopts"]);
const NAMING_OPTION = new Map(Object.entries({ printf: /^-v/, test: /^-v$/, "[": /^-v$/, wait: /^-\w*p/ }));

/** Whether the command is a builtin that takes the name of a variable. */
export function namesVariable([name, ...args]: Word[]): boolean {
  const option = NAMING_OPTION.get(programName(name));
  return SETTERS.has(programName(name)) || args.some((word) => option?.test(word.value));
}

/** Whether such a name may have a subscript, which is evaluated. */
export function evaluatesName(words: Word[]): boolean {
  const declares = DECLARATIONS.has(programName(words[0]));
  const evaluates = ({ value, dynamic }: Word) =>
    declares ? /^-\w*[inaA]|^[^=]*[[$`]|^\w+\+?=['"]?\(/.test(value) : dynamic || value.includes("[");
  return namesVariable(words) && words.slice(1).some(evaluates);
}
