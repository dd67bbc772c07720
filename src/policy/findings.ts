import type { Judgement } from "../domain/effect.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import type { Command } from "./bash/command.js";
import type { Match } from "./match.js";
import { canRedirectGit, findProtectedPath } from "./protected-paths.js";
import type { Rule, RuleSet, Verdict } from "./rule.js";

/** Why a command is allowed, or with `suggestion`, that a rule is suggested for it. */
export type Basis = "sandbox" | "reader" | "passive" | "rule" | "suggestion";

/** One reason for a verdict. The strictest finding about a call decides it. */
export interface Finding {
  verdict: Verdict;
  /** A sentence without its full stop. */
  explanation: string;
  /** The rule whose terms an approval must meet. */
  rule?: Rule;
  /** A person must see this very call: `approve_all` does not answer it. */
  needsPerson?: boolean;
  /** A remembered rule that would lift it. */
  suggestedRule?: string;
  /** The command that it is about, where what is on disk may overrule it. */
  subject?: { command: Command; basis: Basis };
}

/** Any denial wins, and then the hold that is hardest to approve. */
export function combineFindings(findings: Finding[], ruleSet: RuleSet): Judgement {
  const denial = findings.find(({ verdict }) => verdict === "deny");
  if (denial) return { kind: "deny", explanation: `${denial.explanation}.` };

  const holds = findings.filter(({ verdict }) => verdict === "ask");
  const strictness = ({ rule }: Finding) => (rule?.approvers ?? 1) + (rule?.notSubmitter ? 0.5 : 0);
  // Of `cd app && rm -r data`, the `cd` is not what the approver should be told about.
  const weight = ({ needsPerson, suggestedRule }: Finding) =>
    needsPerson ? 2 : Number(!suggestedRule?.startsWith("read-only:"));
  const [strictest] = holds.toSorted((a, b) => strictness(b) - strictness(a) || weight(b) - weight(a));
  if (!strictest) {
    const explanations = [...new Set(findings.map(({ explanation }) => explanation))];
    const more = explanations.length > 1 ? ", and the rest is allowed too" : "";
    return { kind: "allow", explanation: `${explanations[0]}${more}.` };
  }

  const layers = [ruleSet.operator, ruleSet.agent];
  const approvers = Math.max(strictest.rule?.approvers ?? 1, ...layers.map((layer) => layer.approvers ?? 1));
  const notSubmitter = holds.some(({ rule }) => rule?.notSubmitter) || layers.some((layer) => layer.not_submitter);
  const grantable = approvers === 1 && !notSubmitter && !holds.some(({ needsPerson }) => needsPerson);
  const rules = [...new Set(holds.map((hold) => hold.suggestedRule))];
  const isLifted = grantable && rules.every(Boolean) && rules.length <= LIMITS.policy.suggestedRules;
  const suggestedRule = isLifted ? rules.join("\n") : undefined;
  const terms = { approvers, notSubmitter, grantable, ...(suggestedRule && { suggestedRule }) };
  return { kind: "ask", explanation: `${strictest.explanation}.`, terms };
}

/** A hold that no allow rule and no `approve_all` lifts. */
export const askPerson = (sentence: string): Finding => ({
  verdict: "ask",
  needsPerson: true,
  explanation: sentence.replace(/\.$/, ""),
});

export const askForSecret = (secret: string): Finding =>
  askPerson(`The call reaches ${secret}, and what it reads is sent to the model's provider`);

export function toFinding(rule: Rule, subject: string): Finding {
  const reason = rule.reason ? ` (${rule.reason.trim().replace(/\.$/, "").replace(/\s+/g, " ")})` : "";
  return { verdict: rule.verdict, rule, explanation: `The ${describeRule(rule)} matches ${subject}${reason}` };
}

/** The finding of an ask or deny rule about a call that it matches, or might. */
export function evaluateRestriction(rule: Rule, match: Match, subject: string): Finding[] {
  if (match !== "maybe") return match === "yes" ? [toFinding(rule, subject)] : [];
  const explanation = `Whether the ${describeRule(rule)} matches ${subject} cannot be told before it runs`;
  return [{ verdict: "ask", rule, needsPerson: rule.verdict === "deny", explanation }];
}

export interface PathAccess {
  kind: "read" | "write";
  path: string;
  recursive?: boolean;
  /** The path is a command's argument, which the command may or may not write. */
  guessed?: boolean;
}

/** Checks a read or a write against path rules and protected paths. */
export function evaluatePath({ kind, path, recursive, guessed }: PathAccess, ruleSet: RuleSet): Finding[] {
  const findings = ruleSet.restrictions.flatMap((rule) => {
    if (rule.kind !== kind) return [];
    const match = rule.matches(path, recursive);
    return evaluateRestriction(rule, guessed && match === "yes" ? "maybe" : match, inlineCode(path));
  });
  if (kind === "read") return findings;
  const listed =
    findProtectedPath(path, ruleSet.protectedPaths, recursive) ?? (!guessed && canRedirectGit(path) && path);
  if (!listed) return findings;
  const explanation = `${inlineCode(listed)} is protected configuration, which only a person can let an agent change`;
  return [...findings, askPerson(explanation)];
}

/** Whether an allow rule lets the agent read this file although it holds secrets. */
export function allowsSecret(path: string, { operator, agent }: RuleSet): boolean {
  const rules = (operator.default ?? "allow") === "allow" ? [...operator.rules, ...agent.rules] : operator.rules;
  return rules.some((rule) => rule.verdict === "allow" && rule.kind === "read" && rule.matches(path) === "yes");
}

const describeRule = ({ source, verdict, text }: Rule): string =>
  source === "remembered" ? `remembered rule ${inlineCode(text)}` : `${source}'s ${verdict} rule ${inlineCode(text)}`;

export const MAX_QUOTED_CHARS = 120;

/** For an explanation: in backticks, on one line, and cut short. */
export function inlineCode(text: string): string {
  const line = text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);
  return `\`${line.length > MAX_QUOTED_CHARS ? `${firstChars(line, MAX_QUOTED_CHARS)}…` : line}\``;
}
