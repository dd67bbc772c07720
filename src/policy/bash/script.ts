import { posix } from "node:path";
import {
  type Command as CommandNode,
  type For,
  forEachChild,
  type HereDoc,
  type Pipeline,
  parse,
  type Redirect,
  type SyntaxNode,
} from "unbash";
import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { type LoopValues, readArgument, readHereText, readLoopValues } from "./arguments.js";
import type { Command, FileLister } from "./command.js";
import { findActionLister, findFileLister } from "./file-lists.js";
import { readPrefix } from "./prefixes.js";
import { isReadOnly } from "./read-only.js";
import { evaluatesName, evaluatesText, namesVariable } from "./variables.js";
import { isLiteral, literal, UNKNOWN_WORD, type Word } from "./word.js";
import { unwrapCommand } from "./wrappers.js";

const MAX_NESTED_CHARS = 2 * LIMITS.policy.commandChars;
/** Each `cd` is followed from every directory that the script may be in. */
const NODES_PER_MOVE = 150;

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

interface VisitContext extends Pick<Command, "variables" | "within" | "launched" | "hasInput"> {
  script: Script;
  /** How many wrappers and substitutions enclose it. */
  depth: number;
  spent: { nodes: number; nestedChars: number };
  /** The redirects to `/dev/stdout` and `/dev/stderr`. */
  reopened: Word[];
  /** Within source that was itself one word, so that `within.at` moves no further. */
  quoted?: boolean;
  /** Set within a loop. */
  loopValues?: LoopValues;
}

const DEFINES_FUNCTION = "defines a function";
const PRINTS_HERE_TEXT: Command = { words: [literal("cat")], passive: true };

export function parseScript(source: string): Script {
  const script: Script = { commands: [], reads: [], writes: [], overwrites: [], loops: [], obstacles: [] };
  if (source.length > LIMITS.policy.commandChars)
    return { ...script, parseError: `longer than ${LIMITS.policy.commandChars} characters` };
  if (source.includes("\0")) return { ...script, parseError: "a NUL character" };
  const reopened: Word[] = [];
  try {
    visit(parseBounded(source), { script, depth: 0, spent: { nodes: 0, nestedChars: 0 }, reopened });
  } catch (error) {
    script.parseError ??= errorMessage(error);
  }
  // Linux opens a descriptor's file anew, so `1<file >/dev/stdout` overwrites the file.
  if (reopened.length > 0) for (const word of script.reads) addWrite(word, script);
  // A function named `cat` could print anything in place of a here-document.
  if (script.obstacles.includes(DEFINES_FUNCTION) && script.commands.includes(PRINTS_HERE_TEXT))
    script.commands.push({ words: [UNKNOWN_WORD] });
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
  chargeBudget(context, { nodes: 1 });
  if (evaluatesText(node)) addCommand([UNKNOWN_WORD], context);
  switch (node.type) {
    case "Script":
      if (node.errors?.[0]) script.parseError ??= node.errors[0].message;
      break;
    case "Command":
      visitCommand(node, context);
      return;
    case "Pipeline":
      visitPipeline(node, context);
      return;
    case "For":
      visitLoop(node, context);
      return;
    case "While":
      forEachChild(node, (child) => visit(child, { loopValues: new Map(), ...context }));
      return;
    case "Redirected": {
      const hasInput = context.hasInput || node.redirects.some(givesInput);
      forEachChild(node, (child) => visit(child, { ...context, hasInput }));
      return;
    }
    case "Redirect":
      addRedirect(node, context);
      break;
    case "HereDoc":
      checkHereDoc(node, script);
      break;
    case "Word":
      if (!isLiteral(node.text)) script.obstacles.push("has a word whose value is known only at run time");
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
      script.obstacles.push(DEFINES_FUNCTION);
      break;
    case "TestCommand": {
      const { expression: test } = node;
      if (test.type === "TestUnary" && /^-[defLsx]$/.test(test.operator))
        addCommand([literal("test"), literal(test.operator), toWord(test.operand)], context);
      else script.obstacles.push("uses bash's own tests");
      break;
    }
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

const givesInput = ({ operator }: { operator: string }): boolean => operator.startsWith("<");

/** `upstream` holds the earlier stages of its pipeline, with a gap for any that is more than a program and its words. */
function visitCommand(node: CommandNode, context: VisitContext, upstream?: (Command | undefined)[]): void {
  chargeBudget(context, { nodes: node.prefix.length + node.suffix.length });
  const { name } = node;
  const words = name ? [toWord(name)] : [];
  const variables = [...(context.variables ?? [])];
  const unread: SyntaxNode[] = [...(name ? [name] : []), ...node.redirects];
  let printsHereText = false;

  for (const item of node.prefix) {
    if (item.type !== "Assignment") continue;
    const isPlain = name && /^\w+=/.test(item.text) && isLiteral(item.text) && !evaluatesText(item);
    if (isPlain && item.value.type === "Word") variables.push(`${item.name}=${item.value.value}`);
    else unread.push(item);
  }
  for (const arg of node.args) {
    const hereText = arg.type === "Word" ? readHereText(arg.text) : undefined;
    const known = arg.type === "Word" && readArgument(arg, { ...context, program: name?.text });
    if (hereText !== undefined) {
      printsHereText = true;
      words.push(literal(hereText));
    } else if (known) {
      chargeBudget(context, { nodes: known.length });
      words.push(...known);
      if (known[0]?.kind === "text") unread.push(...(arg.parts ?? []));
    } else {
      words.push(arg.type === "Word" ? toWord(arg) : { value: arg.text, dynamic: true });
      unread.push(arg);
    }
  }

  // All of a loop's values can stand in one command only if it treats its files alike, as `cp` does not.
  if (words.some(({ kind }) => kind === "loop") && !isReadOnly({ words })) {
    visitCommand(node, { ...context, loopValues: new Map() }, upstream);
    return;
  }
  const hasInput = context.hasInput || node.redirects.some(givesInput);
  if (words.length > 0) addCommand(words, { ...context, variables, hasInput }, { upstream });
  if (printsHereText) context.script.commands.push(PRINTS_HERE_TEXT);
  for (const child of unread) visit(child, context);
}

function visitPipeline({ commands: stages }: Pipeline, context: VisitContext): void {
  const upstream: (Command | undefined)[] = [];
  for (const stage of stages) {
    const at = context.script.commands.length;
    const inner = { ...context, hasInput: context.hasInput || upstream.length > 0 };
    const isPlain = stage.type === "Command" && stage.prefix.length === 0 && stage.redirects.every(discardsErrors);
    if (isPlain) visitCommand(stage, inner, upstream);
    else visit(stage, inner);
    upstream.push(isPlain ? context.script.commands[at] : undefined);
  }
}

const discardsErrors = (node: CommandNode["redirects"][number]): boolean =>
  node.operator === ">" &&
  node.descriptor?.type === "FileDescriptor" &&
  node.descriptor.value === 2 &&
  node.target?.text === "/dev/null";

function visitLoop(node: For, context: VisitContext): void {
  const { script, loopValues = new Map() } = context;
  const name = node.name.value;
  script.loops.push({ name, values: node.wordlist?.map(toWord) ?? [] });
  const values = loopValues.has(name) ? undefined : readLoopValues(node, context);
  chargeBudget(context, { nodes: (values?.length ?? 0) + loopValues.size });
  if (values) visit(node.body, { ...context, loopValues: new Map([...loopValues, [name, values]]) });
  else {
    script.obstacles.push("sets a variable");
    forEachChild(node, (child) => visit(child, { ...context, loopValues: new Map() }));
  }
}

function chargeBudget({ spent, depth }: VisitContext, { nodes = 0, nestedChars = 0 }): void {
  spent.nodes += nodes;
  spent.nestedChars += nestedChars;
  if (depth > LIMITS.policy.commandDepth) throw new Error(`nested more than ${LIMITS.policy.commandDepth} deep`);
  if (spent.nodes > LIMITS.policy.commandNodes || spent.nestedChars > MAX_NESTED_CHARS)
    throw new Error("too large to read");
}

function addCommand(
  words: Word[],
  context: VisitContext,
  { upstream, lister }: { upstream?: (Command | undefined)[]; lister?: FileLister } = {},
): void {
  const { script, depth, variables = [], within, launched, hasInput, quoted } = context;
  // A trial would lack the command's variables.
  const actionLister = variables.length === 0 ? findActionLister(words) : undefined;
  const innerLister = actionLister ?? (upstream && findFileLister(upstream, words));
  const prefix = readPrefix(words);
  const passive = !!(prefix || innerLister);
  const moves = /^(?:cd|pushd)$/.test(words[0]?.value ?? "");
  if (moves) chargeBudget(context, { nodes: NODES_PER_MOVE + (words.at(-1)?.value.length ?? 0) });
  script.commands.push({ words, variables, within, launched, passive, hasInput, lister });
  if (actionLister) addCommand(actionLister.words, context);
  if (within) chargeBudget(context, { nodes: words.length + variables.length });
  if (namesVariable(words)) script.obstacles.push("sets or names a variable");
  if (evaluatesName(words)) addCommand([UNKNOWN_WORD], context);
  if (moves && context.loopValues) script.obstacles.push("changes directory in a loop");
  for (const inner of unwrapCommand(words)) {
    if (!prefix && words.slice(1, inner.at).some((word) => /^[^-\s]\S*=/.test(word.value)))
      script.obstacles.push("sets a variable");
    const next: VisitContext = {
      ...context,
      depth: depth + 1,
      variables: [...variables, ...(prefix?.variables ?? [])],
      within: {
        ...(within ?? { words, variables }),
        at: (within?.at ?? 0) + (quoted ? 0 : inner.at),
        passive: passive && (within?.passive ?? true),
      },
      launched: launched || inner.launched,
      quoted: quoted || "source" in inner,
    };
    if ("source" in inner) {
      chargeBudget(context, { nestedChars: inner.source.length });
      // Another shell does not know this one's loop variables.
      visit(parseBounded(inner.source), { ...next, loopValues: next.loopValues && new Map() });
    } else if (inner.words.length > 0) addCommand(inner.words, next, { lister: innerLister });
  }
}

function addRedirect({ operator, target }: Redirect, { script, reopened }: VisitContext): void {
  const word = target ? toWord(target) : UNKNOWN_WORD;
  const duplicates = operator === ">&" || operator === "<&";
  // Bash ends the redirect at the dash and reads what follows as a word of its own.
  if (duplicates && /^(?:\\\n)*-./s.test(target?.text ?? ""))
    script.parseError ??= "a word is joined to a closed descriptor";
  const copiesDescriptor = duplicates && /^(?:\d+|-)$/.test(target?.text ?? "");
  if (!word.dynamic && (copiesDescriptor || word.value === "/dev/null")) return;
  if (!word.dynamic && /^\/dev\/std(?:out|err)$/.test(word.value)) reopened.push(word);
  else if (operator === "<") {
    script.reads.push(word);
    if (/^\/dev\/(?:tcp|udp)\//.test(word.value)) script.obstacles.push("opens a network connection");
  } else addWrite(word, script, { appends: operator.endsWith(">>") });
}

function addWrite(word: Word, script: Script, { appends = false } = {}): void {
  script.writes.push(word);
  if (!appends) script.overwrites.push(word);
  script.obstacles.push("has a redirect that writes");
}

function checkHereDoc({ delimiter, body, closing }: HereDoc, script: Script): void {
  // Where a here-document ends decides what is data and what is a command, so only the plain forms are trusted.
  if (!closing || !/^(?:\\?[\w.-]+|'[\w .-]+'|"[\w .-]+")$/.test(delimiter?.text ?? "")) {
    script.parseError ??= "a here-document has no clear end";
  }
  if (!delimiter?.quoted && /[$`\\]/.test(body.text)) script.obstacles.push("expands a here-document");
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
