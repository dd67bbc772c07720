import { posix } from "node:path";
import type { Effect } from "../domain/effect.js";
import { LIMITS } from "../domain/limits.js";
import type { Command } from "./bash/command.js";
import { isReadOnly, listPathArguments, listWriteTargets, nameReader } from "./bash/read-only.js";
import { findObstacle, listPossibleDirectories, resolveFrom, type Script } from "./bash/script.js";
import { isOption, literal, programName, quoteWords, UNKNOWN_WORD, type Word } from "./bash/word.js";
import { parseGitCall } from "./bash/wrappers.js";
import { createExclusionCheck } from "./exclusions.js";
import {
  askPerson,
  evaluatePath,
  evaluateRestriction,
  type Finding,
  inlineCode,
  MAX_QUOTED_CHARS,
  type PathAccess,
  toFinding,
} from "./findings.js";
import { matchesStrictly, matchLoosely, relativeTo } from "./match.js";
import { createReaderChecks, type ReaderChecks, withoutGitOptions } from "./readers.js";
import type { Layer, Rule, RuleSet, Verdict } from "./rule.js";
import { isRememberedBy, suggestRule } from "./suggest.js";

type ShellEffect = Extract<Effect, { kind: "shell" }>;

interface ShellOptions extends Pick<ShellEffect, "confinement"> {
  ruleSet: RuleSet;
  /** The findings will be checked against the disk, so they may rely on what globs and directories hold. */
  willInspect?: boolean;
}

interface ShellContext extends ReaderChecks {
  ruleSet: RuleSet;
  script: Script;
  sandboxed: boolean;
  willInspect?: boolean;
  findExclusion(command: Command): string | undefined;
}

export function evaluateShell(script: Script, { ruleSet, confinement, willInspect }: ShellOptions): Finding[] {
  const sandboxed = confinement === "sandboxed";
  const readerChecks = createReaderChecks(script, { workspaceDir: ruleSet.workspaceDir, sandboxed, willInspect });
  const findExclusion = createExclusionCheck(script);
  const context = { ruleSet, script, sandboxed, willInspect, findExclusion, ...readerChecks };
  const obstacle = findObstacle(script);
  const direct = script.commands.filter(({ launched }) => !launched);
  return [
    ...(script.parseError ? [askForUnparsed(script.parseError)] : []),
    ...ruleSet.restrictions.flatMap((rule) => evaluateCommandRestriction(rule, script)),
    ...evaluateScriptPaths(context),
    ...(ruleSet.plan ? evaluatePlanMode(context, obstacle) : []),
    ...evaluateConfinement(confinement, ruleSet),
    // No rule can name an obstacle, so it stands as a command that nothing matches.
    ...(obstacle ? [evaluateCommand({ words: [UNKNOWN_WORD] }, context, `The command ${obstacle}`)] : []),
    ...direct.filter(({ passive }) => !passive).map((command) => evaluateCommand(command, context)),
    ...direct.filter(({ passive }) => passive).map((command) => evaluatePassive(command, context)),
  ];
}

const askForUnparsed = (parseError: string): Finding =>
  askPerson(`The command does not parse as bash (${inlineCode(parseError)}), so no rule can vouch for it`);

function evaluateCommandRestriction(rule: Rule, { commands, parseError }: Script): Finding[] {
  const found = commands.flatMap((command) => {
    const match = matchLoosely(rule, command);
    return match === "no" ? [] : evaluateRestriction(rule, match, describeCommand(command));
  });
  // Otherwise a syntax error would be a way around a second approver.
  const strict = !["mcp", "fetch", "extension"].includes(rule.kind) && (rule.approvers > 1 || rule.notSubmitter);
  if (parseError && strict) found.push(...evaluateRestriction(rule, "maybe", "a command that does not parse"));
  return found;
}

const REPLACES_DIRECTORIES = new Set(["rm", "mv", "ln"]);
/** What comparing a path costs, however short it is. */
const CHARS_PER_COMPARISON = 64;

interface WordAccess {
  word: Word;
  access: Omit<PathAccess, "path">;
}

/** Checks the paths that a script spells out. Only the sandbox can stop those that a program finds by itself. */
function evaluateScriptPaths({ script, ruleSet, trustsDisk }: ShellContext): Finding[] {
  const directories = listPossibleDirectories(script);
  const rules = ruleSet.restrictions.filter(({ kind }) => kind === "read" || kind === "write");
  const reads = rules.some(({ kind }) => kind === "read")
    ? [...script.reads, ...script.commands.flatMap(listPathArguments)]
    : [];
  const accesses: WordAccess[] = [
    ...reads.map((word): WordAccess => ({ word, access: { kind: "read" } })),
    ...script.writes.map((word): WordAccess => ({ word, access: { kind: "write" } })),
    ...script.commands.flatMap((command) => (isReadOnly(command) ? [] : listWrites(command))),
  ];

  const findings: Finding[] = [];
  let comparedChars = 0;
  for (const { word, access } of accesses) {
    const value = word.value.replace(/^[\w-]+=/, "");
    for (const dir of value && value.length <= LIMITS.policy.pathChars ? directories : []) {
      comparedChars += (dir.length + value.length + CHARS_PER_COMPARISON) * (rules.length + 2);
      if (comparedChars > LIMITS.policy.comparedChars) {
        const unchecked = rules.flatMap((rule) => evaluateRestriction(rule, "maybe", "so many paths"));
        return [askPerson("The command names too many paths to check"), ...findings, ...unchecked];
      }
      const path = relativeTo(ruleSet.workspaceDir, posix.normalize(resolveFrom(dir, value)));
      findings.push(...evaluatePath({ ...access, path }, ruleSet));
    }
    const unknown = word.dynamic && !(word.kind && trustsDisk) ? rules.filter(({ kind }) => kind === access.kind) : [];
    findings.push(...unknown.flatMap((rule) => evaluateRestriction(rule, "maybe", inlineCode(word.value))));
  }
  return findings;
}

/** The words that may name what a command changes. */
export function listWrites(command: Command): WordAccess[] {
  const program = programName(command.words[0]);
  const configures = program === "git" && parseGitCall(command.words).verb === "config";
  return (configures ? [literal(".git/config")] : listWriteTargets(command)).map((word) => {
    const recursive = REPLACES_DIRECTORIES.has(program) && !isOption(word.value) && !/^\.\/?$/.test(word.value);
    return { word, access: { kind: "write", guessed: true, recursive } };
  });
}

function evaluatePlanMode({ script, onlyReads }: ShellContext, obstacle: string | undefined): Finding[] {
  const other = script.commands.find((command) => !command.passive && !onlyReads(command));
  const cause = obstacle ? `the command ${obstacle}` : other && `${describeCommand(other)} is not known to only read`;
  return cause ? [{ verdict: "deny", explanation: `Plan mode only reads, and ${cause}` }] : [];
}

function evaluateConfinement(confinement: ShellEffect["confinement"], { operator }: RuleSet): Finding[] {
  if (confinement !== "sandboxed" && operator.require_sandbox) {
    const explanation = "The operator's `require_sandbox` lets no command run outside the sandbox";
    return [{ verdict: "deny", explanation }];
  }
  return confinement === "leaves_sandbox" ? [askPerson("The command would run outside the sandbox")] : [];
}

const STRICTNESS: Record<Verdict, number> = { allow: 0, ask: 1, deny: 2 };

/** The verdict on one command before ask and deny rules. An agent can grant no more than the operator's `default`. */
function evaluateCommand(command: Command, context: ShellContext, unmatched = explainMiss(command, context)): Finding {
  const { operator, agent } = context.ruleSet;
  const byOperator = findRuleOrPreset(operator, command, context);
  if (byOperator) return byOperator;

  const byDefault = ({ source, default: verdict }: Layer, cause: string): Finding | undefined => {
    if (!verdict) return undefined;
    const setting = `${source}'s default is ${verdict}`;
    return { verdict, explanation: verdict === "allow" ? `The ${setting}` : `${cause}, and the ${setting}` };
  };
  const provided = findRuleOrPreset(agent, command, context);
  const own = provided ?? byDefault(agent, unmatched);
  const ceiling = byDefault(operator, provided ? unmatched.replace("No rule", "No operator rule") : unmatched);
  const stricter = own && ceiling && STRICTNESS[ceiling.verdict] > STRICTNESS[own.verdict] ? ceiling : own;
  const finding = stricter ?? ceiling ?? { verdict: "ask", explanation: unmatched };
  if (finding.verdict !== "ask" || finding.rule || command.passive) return finding;
  return findAllowRule(context.ruleSet.remembered, command, context) ?? { ...finding, ...suggest(command, context) };
}

function explainMiss(command: Command, { sandboxed, findExclusion }: ShellContext): string {
  const exclusion = sandboxed && findExclusion(command);
  return `No rule allows ${describeCommand(command)}${exclusion ? `, which ${exclusion}` : ""}`;
}

/** What it serves is judged by itself, and ask and deny rules have seen both. */
function evaluatePassive(command: Command, context: ShellContext): Finding {
  const finding = evaluateCommand(command, context);
  if (finding.verdict === "allow") return finding;
  const explanation = `${describeCommand(command)} adds nothing to the command that it serves`;
  return { verdict: "allow", explanation, subject: { command, basis: "passive" } };
}

/** The rule or preset by which a layer takes a command out of its `default`. */
function findRuleOrPreset(layer: Layer, command: Command, context: ShellContext): Finding | undefined {
  const asking = layer.rules.find((rule) => rule.verdict === "ask" && matchLoosely(rule, command) === "yes");
  const byRule = asking ? toFinding(asking, describeCommand(command)) : findAllowRule(layer.rules, command, context);
  if (byRule) return byRule;

  const allow = (what: string, basis: "sandbox" | "reader"): Finding => ({
    verdict: "allow",
    explanation: `The ${layer.source}'s ${layer.preset} preset allows ${what}`,
    subject: { command, basis },
  });
  if (layer.preset === "sandbox" && context.sandboxed && !context.findExclusion(command))
    return allow("any command inside the sandbox", "sandbox");
  return layer.preset === "read-only" && context.isReader(command)
    ? allow(describeCommand(command), "reader")
    : undefined;
}

function findAllowRule(rules: Rule[], command: Command, context: ShellContext): Finding | undefined {
  const allowing = rules.filter(({ verdict }) => verdict === "allow");
  const allow = (rule: Rule | undefined, basis: "rule" | "reader"): Finding | undefined =>
    rule && { ...toFinding(rule, describeCommand(command)), subject: { command, basis } };
  // Only the disk can show that a glob names no protected path.
  const isKnown = context.willInspect || listWriteTargets(command).every(({ dynamic }) => !dynamic);
  const spellings = isKnown ? [command, withoutGitOptions(command, context.ruleSet.workspaceDir)] : [];
  const matches = (rule: Rule) =>
    spellings.some((each) => (rule.source === "remembered" ? isRememberedBy : matchesStrictly)(rule, each));
  const name = nameReader(command);
  const forReader = allowing.find((rule) => rule.kind === "read-only" && rule.name === name);
  return allow(allowing.find(matches), "rule") ?? allow(context.isReader(command) ? forReader : undefined, "reader");
}

function suggest(command: Command, context: ShellContext): Pick<Finding, "suggestedRule" | "subject"> {
  if (context.script.commands.length > LIMITS.policy.suggestedCommands) return {};
  const plain = withoutGitOptions(command, context.ruleSet.workspaceDir);
  const rule = suggestRule(plain, { isReader: context.isReader(command) });
  if (!rule || !findAllowRule([rule], command, context)) return {};
  return { suggestedRule: rule.text, subject: { command, basis: "suggestion" } };
}

function describeCommand({ words, variables = [] }: Command): string {
  if (words[0] === UNKNOWN_WORD) return "a command that is put together at run time";
  // An explanation shows only the start, and a word may be a whole file.
  const shown = words
    .slice(0, MAX_QUOTED_CHARS)
    .map(({ value, dynamic }) => (dynamic ? value : quoteWords([value.slice(0, 2 * MAX_QUOTED_CHARS)])));
  return inlineCode([...variables, ...shown].join(" "));
}
