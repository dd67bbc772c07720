import { forEachChild, type HereDoc, parse, type Redirect, type SyntaxNode } from "unbash";
import { messageOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { evaluatesName, evaluatesText, namesVariable } from "./evaluation.js";
import { isLiteral, UNKNOWN_WORD, type Word } from "./word.js";
import { wrappedBy } from "./wrappers.js";

const MAX_NESTED_CHARS = 2 * LIMITS.policy.commandChars;

export interface Command {
  words: Word[];
  /** For a command that a wrapper starts: the outermost command, and the index of the word there that names this one. */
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
  fault?: string;
}

interface Place extends Omit<Command, "words"> {
  script: Script;
  /** How many wrappers and substitutions enclose it. */
  depth: number;
  spent: { nodes: number; nestedChars: number };
  /** Within source that was itself one word, so that `within.at` moves no further. */
  quoted?: boolean;
}

export function readScript(source: string): Script {
  const script: Script = { commands: [], reads: [], writes: [], overwrites: [], loops: [], obstacles: [] };
  if (source.length > LIMITS.policy.commandChars)
    return { ...script, fault: `longer than ${LIMITS.policy.commandChars} characters` };
  if (source.includes("\0")) return { ...script, fault: "a NUL character" };
  try {
    visit(parseBounded(source), { script, depth: 0, spent: { nodes: 0, nestedChars: 0 } });
  } catch (error) {
    script.fault ??= messageOf(error);
  }
  return script;
}

function parseBounded(source: string): SyntaxNode {
  const openings = source.match(/[$<>(!@*+?]\(|\$[{[]/g)?.length ?? 0;
  if (openings * source.length > LIMITS.policy.scannedChars) throw new Error("too large to read");
  return parse(source);
}

const wordOf = (node: { text: string; value: string }): Word => ({ value: node.value, dynamic: !isLiteral(node.text) });

function visit(node: SyntaxNode, place: Place): void {
  const { script } = place;
  spend(place, { nodes: node.type === "Command" ? node.suffix.length + 1 : 1 });
  if (evaluatesText(node)) addCommand([UNKNOWN_WORD], place);
  switch (node.type) {
    case "Script":
      if (node.errors?.[0]) script.fault ??= node.errors[0].message;
      break;
    case "Command": {
      const words = [...(node.name ? [node.name] : []), ...node.args].map((word) =>
        word.type === "Word" ? wordOf(word) : { value: word.text, dynamic: true },
      );
      if (words.length > 0) addCommand(words, place);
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
      script.loops.push({ name: node.name.value, values: node.wordlist?.map(wordOf) ?? [] });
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
      spend(place, { nestedChars: node.text.length });
      if (node.script) visit(node.script, { ...place, depth: place.depth + 1 });
      else script.fault ??= "a substitution cannot be read";
      return;
  }
  forEachChild(node, (child) => visit(child, place));
}

function spend({ spent, depth }: Place, { nodes = 0, nestedChars = 0 }): void {
  spent.nodes += nodes;
  spent.nestedChars += nestedChars;
  if (depth > LIMITS.policy.commandDepth) throw new Error(`nested more than ${LIMITS.policy.commandDepth} deep`);
  if (spent.nodes > LIMITS.policy.commandNodes || spent.nestedChars > MAX_NESTED_CHARS)
    throw new Error("too large to read");
}

function addCommand(words: Word[], place: Place): void {
  const { script, depth, within, launched, quoted } = place;
  script.commands.push({ words, within, launched });
  if (within) spend(place, { nodes: words.length });
  if (namesVariable(words)) script.obstacles.push("sets or names a variable");
  if (evaluatesName(words)) addCommand([UNKNOWN_WORD], place);
  const wrapped = wrappedBy(words);
  for (const inner of wrapped) {
    if (words.slice(1, inner.at).some((word) => /^[^-\s]\S*=/.test(word.value)))
      script.obstacles.push("sets a variable");
    const next: Place = {
      ...place,
      depth: depth + 1,
      within: { words: within?.words ?? words, at: (within?.at ?? 0) + (quoted ? 0 : inner.at) },
      launched: launched || inner.launched,
      quoted: quoted || "source" in inner,
    };
    if ("source" in inner) {
      spend(place, { nestedChars: inner.source.length });
      visit(parseBounded(inner.source), next);
    } else if (inner.words.length > 0) addCommand(inner.words, next);
  }
}

const HARMLESS_DEVICES = new Set(["/dev/null", "/dev/stdout", "/dev/stderr"]);

function addRedirect({ operator, target }: Redirect, script: Script): void {
  const word = target ? wordOf(target) : UNKNOWN_WORD;
  const duplicates = operator === ">&" || operator === "<&";
  // Bash ends the redirect at the dash and reads what follows as a word of its own.
  if (duplicates && /^(?:\\\n)*-./s.test(target?.text ?? ""))
    script.fault ??= "a word is joined to a closed descriptor";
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
    script.fault ??= "a here-document has no clear end";
  }
  if (!delimiter?.quoted && /[$`\\]/.test(body.text)) script.obstacles.push("expands a here-document");
}
