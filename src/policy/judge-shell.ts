import type { Effect } from "../domain/effect.js";
import { pathsIn } from "./arguments.js";
import { type Command, readScript, type Script } from "./bash/script.js";
import { quoteWords, UNKNOWN_WORD } from "./bash/word.js";
import { catches, names } from "./command-match.js";
import { type Finding, findingOf, guardFindings, honoursRemembered, quoted } from "./finding.js";
import { scriptPathFindings } from "./judge-path.js";
import type { Layer, Rulebook } from "./layer.js";
import { relativeTo } from "./path-match.js";
import { onlyReadsIn, pointsOutside } from "./read-only.js";
import type { Rule, Verdict } from "./rule.js";
import { suggestionFor } from "./suggestion.js";

type ShellEffect = Extract<Effect, { kind: "shell" }>;

interface Case {
  book: Rulebook;
  script: Script;
  sandboxed: boolean;
  onlyReads(command: Command): boolean;
}

export function shellFindings({ command: source, confinement }: ShellEffect, book: Rulebook): Finding[] {
  const script = readScript(source);
  const shellCase: Case = {
    book,
    script,
    sandboxed: confinement === "sandboxed",
    onlyReads: onlyReadsIn(script, book.workspaceDir),
  };
  const obstacle = script.fault ? "does not parse" : script.commands.length ? script.obstacles[0] : "starts no program";
  const judged = script.commands.filter(({ launched }) => !launched);
  return [
    ...(script.fault ? [unparsed(script.fault)] : []),
    ...book.guards.flatMap((rule) => commandGuardFindings(rule, script)),
    ...scriptPathFindings(script, book),
    ...(book.plan ? planFindings(shellCase, obstacle) : []),
    ...confinementFindings(confinement, book),
    // No rule can name an obstacle, so it stands as a command that nothing matches.
    ...(obstacle ? [standingOf({ words: [UNKNOWN_WORD] }, shellCase, `The command ${obstacle}`)] : []),
    ...judged.map((command) => standingOf(command, shellCase, `No rule allows ${subjectOf(command)}`)),
  ];
}

function subjectOf({ words }: Command): string {
  if (words[0] === UNKNOWN_WORD) return "a command that is put together at run time";
  return quoted(words.map(({ value, dynamic }) => (dynamic ? value : quoteWords([value]))).join(" "));
}

const unparsed = (fault: string): Finding => ({
  verdict: "ask",
  personal: true,
  explanation: `The command does not parse as bash (${quoted(fault)}), so no rule can vouch for it`,
});

function commandGuardFindings(rule: Rule, { commands, fault }: Script): Finding[] {
  const found = commands.flatMap((command) => {
    const match = rule.kind === "command" ? catches(rule.command, command.words) : "no";
    return match === "no" ? [] : guardFindings(rule, match, subjectOf(command));
  });
  // Otherwise a syntax error would be a way around a second approver.
  const strict = !["mcp", "fetch", "extension"].includes(rule.kind) && (rule.approvers > 1 || rule.notSubmitter);
  return fault && strict ? [...found, ...guardFindings(rule, "maybe", "a command that does not parse")] : found;
}

function planFindings({ script, onlyReads }: Case, obstacle: string | undefined): Finding[] {
  const other = script.commands.find((command) => !onlyReads(command));
  const cause = obstacle ? `the command ${obstacle}` : other && `${subjectOf(other)} is not known to only read`;
  return cause ? [{ verdict: "deny", explanation: `Plan mode only reads, and ${cause}` }] : [];
}

function confinementFindings(confinement: ShellEffect["confinement"], { operator }: Rulebook): Finding[] {
  if (confinement !== "sandboxed" && operator.require_sandbox) {
    return [
      { verdict: "deny", explanation: "The operator's `require_sandbox` lets no command run outside the sandbox" },
    ];
  }
  if (confinement !== "leaves_sandbox") return [];
  return [{ verdict: "ask", personal: true, explanation: "The command would run outside the sandbox" }];
}

const STRICTNESS: Record<Verdict, number> = { allow: 0, ask: 1, deny: 2 };

/** The verdict on one command before ask and deny rules. The operator's `default` is the most that an agent can grant. */
function standingOf(command: Command, shellCase: Case, unmatched: string): Finding {
  const { operator, agent, remembered } = shellCase.book;
  const byOperator = provisionOf(operator, command, shellCase);
  if (byOperator) return byOperator;

  const byDefault = ({ source, default: verdict }: Layer, cause: string): Finding | undefined => {
    if (!verdict) return undefined;
    const setting = `${source}'s default is ${verdict}`;
    return { verdict, explanation: verdict === "allow" ? `The ${setting}` : `${cause}, and the ${setting}` };
  };
  const provided = provisionOf(agent, command, shellCase);
  const own = provided ?? byDefault(agent, unmatched);
  const ceiling = byDefault(operator, provided ? unmatched.replace("No rule", "No operator rule") : unmatched);
  const stricter = own && ceiling && STRICTNESS[ceiling.verdict] > STRICTNESS[own.verdict] ? ceiling : own;
  const standing = stricter ?? ceiling ?? { verdict: "ask", explanation: unmatched };
  if (standing.verdict !== "ask" || standing.rule || !honoursRemembered(shellCase.book)) return standing;

  const rule = remembered.find((each) => each.kind === "command" && names(each.command, command));
  return rule ? findingOf(rule, subjectOf(command)) : { ...standing, remedy: suggestionFor(command) };
}

/** The rule or preset by which a layer takes a command out of its `default`. */
function provisionOf(
  layer: Layer,
  command: Command,
  { book, script, sandboxed, onlyReads }: Case,
): Finding | undefined {
  const rule = layer.rules.find((each) => {
    if (each.kind !== "command" || each.verdict === "deny") return false;
    return each.verdict === "allow" ? names(each.command, command) : catches(each.command, command.words) === "yes";
  });
  if (rule) return findingOf(rule, subjectOf(command));

  const preset = `The ${layer.source}'s ${layer.preset} preset allows`;
  if (layer.preset === "sandbox" && sandboxed) {
    return { verdict: "allow", explanation: `${preset} any command inside the sandbox`, byPreset: command };
  }
  if (layer.preset !== "read-only" || !onlyReads(command)) return undefined;
  const staysInside =
    sandboxed ||
    ![...pathsIn(command), ...script.reads].some(({ value }) => pointsOutside(relativeTo(book.workspaceDir, value)));
  return staysInside
    ? { verdict: "allow", explanation: `${preset} ${subjectOf(command)}`, byPreset: command }
    : undefined;
}
