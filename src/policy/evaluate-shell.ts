import { posix } from "node:path";
import type { Effect } from "../domain/effect.js";
import { LIMITS } from "../domain/limits.js";
import { tryOrUndefined } from "../os/files.js";
import { isReadOnly, listPathArguments, listWriteTargets } from "./bash/read-only.js";
import {
  type Command,
  findObstacle,
  listPossibleDirectories,
  parseScript,
  resolveFrom,
  type Script,
} from "./bash/script.js";
import { isOption, literal, programName, quoteWords, UNKNOWN_WORD, type Word } from "./bash/word.js";
import { parseGitCall } from "./bash/wrappers.js";
import {
  askPerson,
  evaluatePath,
  evaluateRestriction,
  type Finding,
  inlineCode,
  type PathAccess,
  toFinding,
} from "./findings.js";
import { matchesStrictly, matchLoosely, relativeTo } from "./match.js";
import { compileRule, type Layer, type Rule, type RuleSet, type Verdict } from "./rule.js";

type ShellEffect = Extract<Effect, { kind: "shell" }>;

interface ShellContext {
  ruleSet: RuleSet;
  script: Script;
  sandboxed: boolean;
  isReadOnly(command: Command): boolean;
}

export function evaluateShell({ command: source, confinement }: ShellEffect, ruleSet: RuleSet): Finding[] {
  const script = parseScript(source);
  const sandboxed = confinement === "sandboxed";
  const context = { ruleSet, script, sandboxed, isReadOnly: createReadOnlyCheck(script, ruleSet.workspaceDir) };
  const obstacle = findObstacle(script);
  const direct = script.commands.filter(({ launched }) => !launched);
  return [
    ...(script.parseError ? [askForUnparsed(script.parseError)] : []),
    ...ruleSet.restrictions.flatMap((rule) => evaluateCommandRestriction(rule, script)),
    ...evaluateScriptPaths(script, ruleSet),
    ...(ruleSet.plan ? evaluatePlanMode(context, obstacle) : []),
    ...evaluateConfinement(confinement, ruleSet),
    // No rule can name an obstacle, so it stands as a command that nothing matches.
    ...(obstacle ? [evaluateCommand({ words: [UNKNOWN_WORD] }, context, `The command ${obstacle}`)] : []),
    ...direct.map((command) => evaluateCommand(command, context, `No rule allows ${describeCommand(command)}`)),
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

/** Checks the paths that a script spells out. Only the sandbox can stop those that a program finds by itself. */
function evaluateScriptPaths(script: Script, ruleSet: RuleSet): Finding[] {
  const directories = listPossibleDirectories(script);
  const evaluateWord = (word: Word, access: Omit<PathAccess, "path">): Finding[] => {
    const unknown = ruleSet.restrictions.filter((rule) => word.dynamic && rule.kind === access.kind);
    const value = word.value.replace(/^[\w-]+=/, "");
    const paths =
      value && value.length <= LIMITS.policy.pathChars ? directories.map((dir) => resolveFrom(dir, value)) : [];
    const relativePaths = paths.map((path) => relativeTo(ruleSet.workspaceDir, posix.normalize(path)));
    return [
      ...relativePaths.flatMap((path) => evaluatePath({ ...access, path }, ruleSet)),
      ...unknown.flatMap((rule) => evaluateRestriction(rule, "maybe", inlineCode(word.value))),
    ];
  };

  return [
    ...script.reads.flatMap((word) => evaluateWord(word, { kind: "read" })),
    ...script.writes.flatMap((word) => evaluateWord(word, { kind: "write" })),
    ...script.commands.flatMap((command) => {
      const reads = listPathArguments(command).flatMap((word) => evaluateWord(word, { kind: "read" }));
      if (isReadOnly(command)) return reads;
      const program = programName(command.words[0]);
      const configures = program === "git" && parseGitCall(command.words).verb === "config";
      const targets = configures ? [literal(".git/config")] : listWriteTargets(command);
      const writes = targets.flatMap((word) => {
        const recursive = REPLACES_DIRECTORIES.has(program) && !isOption(word.value) && !/^\.\/?$/.test(word.value);
        return evaluateWord(word, { kind: "write", guessed: true, recursive });
      });
      return [...reads, ...writes];
    }),
  ];
}

function evaluatePlanMode({ script, isReadOnly }: ShellContext, obstacle: string | undefined): Finding[] {
  const other = script.commands.find((command) => !isReadOnly(command));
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
function evaluateCommand(command: Command, context: ShellContext, unmatched: string): Finding {
  const { operator, agent, remembered } = context.ruleSet;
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
  if (finding.verdict !== "ask" || finding.rule) return finding;

  const rule = remembered.find((each) => matchesStrictly(each, command));
  return rule ? toFinding(rule, describeCommand(command)) : { ...finding, suggestedRule: suggestRule(command) };
}

/** The rule or preset by which a layer takes a command out of its `default`. */
function findRuleOrPreset(layer: Layer, command: Command, context: ShellContext): Finding | undefined {
  const { ruleSet, script, sandboxed, isReadOnly } = context;
  const rule = layer.rules.find((each) =>
    each.verdict === "allow"
      ? matchesStrictly(each, command)
      : each.verdict === "ask" && matchLoosely(each, command) === "yes",
  );
  if (rule) return toFinding(rule, describeCommand(command));

  const preset = `The ${layer.source}'s ${layer.preset} preset allows`;
  if (layer.preset === "sandbox" && sandboxed) {
    return { verdict: "allow", explanation: `${preset} any command inside the sandbox`, byPreset: command };
  }
  if (layer.preset !== "read-only" || !isReadOnly(command)) return undefined;
  const paths = [...listPathArguments(command), ...script.reads].map(({ value }) =>
    relativeTo(ruleSet.workspaceDir, value),
  );
  if (!sandboxed && paths.some(pointsOutside)) return undefined;
  return { verdict: "allow", explanation: `${preset} ${describeCommand(command)}`, byPreset: command };
}

/** As `isReadOnly`, except for git after a `cd`: it would read the configuration of that other directory. */
function createReadOnlyCheck(script: Script, workspaceDir?: string): (command: Command) => boolean {
  const moves = script.commands.some(
    ({ words: [name, target] }) =>
      name?.value === "cd" && !/^\.\/?$/.test(relativeTo(workspaceDir, target?.value ?? "")),
  );
  return (command) => isReadOnly(command) && !(moves && command.words[0]?.value === "git");
}

/** Whether a word is, or ends in, a path that leads out of the workspace. */
const pointsOutside = (value: string): boolean =>
  value !== "/dev/null" && /^(?:-[\w-]+=?)?\/|(?:^|[/=])\.\.(?:\/|$)/.test(value);

/** Everyday commands whose further words only choose what to build, test or show. */
const ROUTINE_COMMAND = new RegExp(
  `^(?:${[
    "(?:npm|pnpm|yarn|bun) (?:test|run \\w[\\w:.-]*)",
    "(?:cargo|go|dotnet|swift) (?:build|check|clippy|fmt|test|vet)",
    "npx (?:eslint|jest|prettier|tsc|vitest)",
    "(?:python3? -m |uv run )?(?:mypy|pytest|ruff|unittest)",
    "git (?:add|commit|status)",
    "node --test|tsc|ls",
  ].join("|")})(?= |$)`,
);

/** A prefix would also allow whatever is added to the end, so any other command is remembered word for word. */
function suggestRule(command: Command): string | undefined {
  const { words, within } = command;
  if (words.some((word) => word.dynamic)) return undefined;
  const source = quoteWords((within?.words ?? words).map((word) => word.value));
  const text = ROUTINE_COMMAND.exec(source)?.[0] ?? `exact:${source}`;
  if (text.length > LIMITS.policy.ruleChars || /[\p{Cc}\p{Cf}]/u.test(text)) return undefined;
  // A stored rule that did not load would stop every later execution.
  const rule = tryOrUndefined(() => compileRule(text, { verdict: "allow", source: "remembered", path: [] }));
  return rule && matchesStrictly(rule, command) ? text : undefined;
}

function describeCommand({ words }: Command): string {
  if (words[0] === UNKNOWN_WORD) return "a command that is put together at run time";
  return inlineCode(words.map(({ value, dynamic }) => (dynamic ? value : quoteWords([value]))).join(" "));
}
