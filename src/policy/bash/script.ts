import { posix } from "node:path";
import { forEachChild, type HereDoc, parse, type Redirect, type SyntaxNode } from "unbash";
import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { isLiteral, programName, UNKNOWN_WORD, type Word } from "./word.js";
import { unwrapCommand } from "./wrappers.js";

const MAX_NESTED_CHARS = 2 * LIMITS.policy.commandChars;

export interface Command {
  words: Word[];
  /** If a wrapper starts it: the outermost command, and the index of the word there that names this one. */
  within?: { words: Word[]; at: number };
  /** A package runner starts it. */
  launched?: boolean;
}

/** Everything that shell source could do, as far as reading it can tell. */
export interface Script {
  /** Every command, those in substitutions and behind wrappers included. One that cannot be read is a dynamic word. */
  commands: Command[];
  /** The targets of redirects. */
  reads: Word[];
  writes: Word[];
  /** The writes that do not append. */
  overwrites: Word[];
  /** The variable of each `for` loop, with the words that it runs over. */
  loops: { name: string; values: Word[] }[];
  /** What it does besides starting programs with fixed words. Each completes "The command …". */
  obstacles: string[];
  /** Why it does not parse. The rest then holds what could be made out. */
  parseError?: string;
}

interface VisitContext extends Omit<Command, "words"> {
  script: Script;
  /** How many wrappers and substitutions enclose it. */
  depth: number;
  spent: { nodes: number; nestedChars: number };
  /** Within source that was itself one word, so that `within.at` moves no further. */
  quoted?: boolean;
}

export function parseScript(source: string): Script {
  const script: Script = { commands: [], reads: [], writes: [], overwrites: [], loops: [], obstacles: [] };
  if (source.length > LIMITS.policy.commandChars)
    return { ...script, parseError: `longer than ${LIMITS.policy.commandChars} characters` };
  if (source.includes("\0")) return { ...script, parseError: "a NUL character" };
  try {
    visit(parseBounded(source), { script, depth: 0, spent: { nodes: 0, nestedChars: 0 } });
  } catch (error) {
    script.parseError ??= errorMessage(error);
  }
  return script;
}

/** Why a script is not just programs started with fixed words, if it is not. It completes "The command …". */
export function findObstacle({ parseError, commands, obstacles }: Script): string | undefined {
  if (parseError) return "does not parse";
  return commands.length > 0 ? obstacles[0] : "starts no program";
}

function parseBounded(source: string): SyntaxNode {
  const openings = source.match(/[$<>(!@*+?]\(|\$[{[]/g)?.length ?? 0;
  if (openings * source.length > LIMITS.policy.scannedChars) throw new Error("too large to read");
  return parse(source);
}

const toWord = (node: { text: string; value: string }): Word => ({ value: node.value, dynamic: !isLiteral(node.text) });

function visit(node: SyntaxNode, context: VisitContext): void {
  const { script } = context;
  chargeBudget(context, { nodes: node.type === "Command" ? node.suffix.length + 1 : 1 });
  if (evaluatesText(node)) addCommand([UNKNOWN_WORD], context);
  switch (node.type) {
    case "Script":
      if (node.errors?.[0]) script.parseError ??= node.errors[0].message;
      break;
    case "Command": {
      const words = [...(node.name ? [node.name] : []), ...node.args].map((word) =>
        word.type === "Word" ? toWord(word) : { value: word.text, dynamic: true },
      );
      if (words.length > 0) addCommand(words, context);
      break;
    }
    case "Redirect":
      addRedirect(node, script);
      break;
    case "HereDoc":
      checkHereDoc(node, script);
      break;
    case "Word":
      if (!isLiteral(node.text)) script.obstacles.push("has a word whose value is known only at run time");
      break;
    case "For":
      script.loops.push({ name: node.name.value, values: node.wordlist?.map(toWord) ?? [] });
      script.obstacles.push("sets a variable");
      break;
    case "Assignment":
    case "Select":
    case "ArithmeticFor":
    case "ArithmeticCommand":
    case "Coproc":
    case "FileDescriptorVariable":
      script.obstacles.push("sets a variable");
      break;
    case "Function":
      script.obstacles.push("defines a function");
      break;
    case "TestCommand":
    case "Case":
      script.obstacles.push("uses bash's own tests");
      break;
    case "CommandExpansion":
    case "ProcessSubstitution":
    case "ArithmeticCommandExpansion":
      chargeBudget(context, { nestedChars: node.text.length });
      if (node.script) visit(node.script, { ...context, depth: context.depth + 1 });
      else script.parseError ??= "a substitution cannot be read";
      return;
  }
  forEachChild(node, (child) => visit(child, context));
}

function chargeBudget({ spent, depth }: VisitContext, { nodes = 0, nestedChars = 0 }): void {
  spent.nodes += nodes;
  spent.nestedChars += nestedChars;
  if (depth > LIMITS.policy.commandDepth) throw new Error(`nested more than ${LIMITS.policy.commandDepth} deep`);
  if (spent.nodes > LIMITS.policy.commandNodes || spent.nestedChars > MAX_NESTED_CHARS)
    throw new Error("too large to read");
}

function addCommand(words: Word[], context: VisitContext): void {
  const { script, depth, within, launched, quoted } = context;
  script.commands.push({ words, within, launched });
  if (within) chargeBudget(context, { nodes: words.length });
  if (namesVariable(words)) script.obstacles.push("sets or names a variable");
  if (evaluatesName(words)) addCommand([UNKNOWN_WORD], context);
  const wrapped = unwrapCommand(words);
  for (const inner of wrapped) {
    if (words.slice(1, inner.at).some((word) => /^[^-\s]\S*=/.test(word.value)))
      script.obstacles.push("sets a variable");
    const next: VisitContext = {
      ...context,
      depth: depth + 1,
      within: { words: within?.words ?? words, at: (within?.at ?? 0) + (quoted ? 0 : inner.at) },
      launched: launched || inner.launched,
      quoted: quoted || "source" in inner,
    };
    if ("source" in inner) {
      chargeBudget(context, { nestedChars: inner.source.length });
      visit(parseBounded(inner.source), next);
    } else if (inner.words.length > 0) addCommand(inner.words, next);
  }
}

const HARMLESS_DEVICES = new Set(["/dev/null", "/dev/stdout", "/dev/stderr"]);

function addRedirect({ operator, target }: Redirect, script: Script): void {
  const word = target ? toWord(target) : UNKNOWN_WORD;
  const duplicates = operator === ">&" || operator === "<&";
  // Bash ends the redirect at the dash and reads what follows as a word of its own.
  if (duplicates && /^(?:\\\n)*-./s.test(target?.text ?? ""))
    script.parseError ??= "a word is joined to a closed descriptor";
  const copiesDescriptor = duplicates && /^(?:\d+|-)$/.test(target?.text ?? "");
  if (!word.dynamic && (copiesDescriptor || HARMLESS_DEVICES.has(word.value))) return;
  if (operator === "<") {
    script.reads.push(word);
    if (/^\/dev\/(?:tcp|udp)\//.test(word.value)) script.obstacles.push("opens a network connection");
  } else {
    script.writes.push(word);
    if (!operator.endsWith(">>")) script.overwrites.push(word);
    script.obstacles.push("has a redirect that writes");
  }
}

function checkHereDoc({ delimiter, body, closing }: HereDoc, script: Script): void {
  // Where a here-document ends decides what is data and what is a command, so only the plain forms are trusted.
  if (!closing || !/^(?:\\?[\w.-]+|'[\w .-]+'|"[\w .-]+")$/.test(delimiter?.text ?? "")) {
    script.parseError ??= "a here-document has no clear end";
  }
  if (!delimiter?.quoted && /[$`\\]/.test(body.text)) script.obstacles.push("expands a here-document");
}

const ARITHMETIC_TESTS = new Set(["-eq", "-ne", "-lt", "-le", "-gt", "-ge"]);
const isNumber = (text: string): boolean => /^\s*(?:-?\d+|\$[?#])\s*$/.test(text);

/**
 * Whether bash may run text here that does not look like a command. Arithmetic, subscripts and prompts expand the text
 * that a variable holds, and so run any substitution in it.
 */
function evaluatesText(node: SyntaxNode): boolean {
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
function namesVariable([name, ...args]: Word[]): boolean {
  const option = NAMING_OPTION.get(programName(name));
  return SETTERS.has(programName(name)) || args.some((word) => option?.test(word.value));
}

/** Whether such a name may have a subscript, which is evaluated. */
function evaluatesName(words: Word[]): boolean {
  const declares = DECLARATIONS.has(programName(words[0]));
  const evaluates = ({ value, dynamic }: Word) =>
    declares ? /^-\w*[inaA]|^[^=]*[[$`]|^\w+\+?=['"]?\(/.test(value) : dynamic || value.includes("[");
  return namesVariable(words) && words.slice(1).some(evaluates);
}

/** Every directory that the script may be in, since any `cd` may fail or be skipped. */
export function listPossibleDirectories({ commands }: Pick<Script, "commands">): string[] {
  let directories = ["."];
  for (const { words } of commands) {
    const target = words.at(-1);
    if (!target || words.length < 2 || !/^(?:cd|pushd)$/.test(words[0]?.value ?? "")) continue;
    const entered = directories.map((dir) => resolveFrom(dir, target.value.slice(0, LIMITS.policy.pathChars)));
    directories = [...new Set([".", ...entered, ...directories])].slice(0, LIMITS.policy.directories);
  }
  return directories;
}

export const resolveFrom = (dir: string, path: string): string => (/^[/~]/.test(path) ? path : posix.join(dir, path));
