import type { Judgement } from "../domain/effect.js";
import { headOf } from "../domain/text.js";
import type { Command } from "./bash/script.js";
import type { Match } from "./command-match.js";
import type { Rulebook } from "./layer.js";
import type { Rule, Verdict } from "./rule.js";

const MAX_QUOTED_CHARS = 120;

/** One reason for a verdict. The strictest finding about a call decides it. */
export interface Finding {
  verdict: Verdict;
  /** A sentence without its full stop. */
  explanation: string;
  /** The rule whose terms an approval must meet. */
  rule?: Rule;
  /** A person must see this very call: `approve_all` does not answer it. */
  personal?: boolean;
  /** A remembered rule that would lift it. */
  remedy?: string;
  /** The command that a preset allows, provided that it reads no secret and destroys nothing for good. */
  byPreset?: Command;
}

/** A hold that no allow rule and no `approve_all` lifts. */
export const askPerson = (sentence: string): Finding => ({
  verdict: "ask",
  personal: true,
  explanation: sentence.replace(/\.$/, ""),
});

export function quoted(text: string): string {
  const line = text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);
  return `\`${line.length > MAX_QUOTED_CHARS ? `${headOf(line, MAX_QUOTED_CHARS)}…` : line}\``;
}

const nameOf = ({ source, verdict, text }: Rule): string =>
  source === "remembered" ? `remembered rule ${quoted(text)}` : `${source}'s ${verdict} rule ${quoted(text)}`;

export function findingOf(rule: Rule, subject: string): Finding {
  const reason = rule.reason ? ` (${rule.reason.trim().replace(/\.$/, "").replace(/\s+/g, " ")})` : "";
  return { verdict: rule.verdict, rule, explanation: `The ${nameOf(rule)} matches ${subject}${reason}` };
}

/** What an ask or deny rule makes of a call that it matches, or might. */
export function guardFindings(rule: Rule, match: Match, subject: string): Finding[] {
  if (match !== "maybe") return match === "yes" ? [findingOf(rule, subject)] : [];
  const explanation = `Whether the ${nameOf(rule)} matches ${subject} cannot be told before it runs`;
  return [{ verdict: "ask", rule, personal: rule.verdict === "deny", explanation }];
}

/** One person's "always allow" cannot stand in for an approval that needs somebody else. */
export const honoursRemembered = ({ operator, agent }: Rulebook): boolean =>
  [operator, agent].every((layer) => (layer.approvers ?? 1) === 1 && !layer.not_submitter);

export function conclude(findings: Finding[], book: Rulebook): Judgement {
  const denial = findings.find(({ verdict }) => verdict === "deny");
  if (denial) return { kind: "deny", explanation: `${denial.explanation}.` };

  const holds = findings.filter(({ verdict }) => verdict === "ask");
  const demand = ({ rule }: Finding) => (rule?.approvers ?? 1) + (rule?.notSubmitter ? 0.5 : 0);
  const [chief] = holds.toSorted((a, b) => demand(b) - demand(a) || Number(!!b.personal) - Number(!!a.personal));
  if (!chief) {
    const explanations = [...new Set(findings.map(({ explanation }) => explanation))];
    const more = explanations.length > 1 ? ", and the rest is allowed too" : "";
    return { kind: "allow", explanation: `${explanations[0]}${more}.` };
  }

  const layers = [book.operator, book.agent];
  const approvers = Math.max(chief.rule?.approvers ?? 1, ...layers.map((layer) => layer.approvers ?? 1));
  const notSubmitter = holds.some(({ rule }) => rule?.notSubmitter) || layers.some((layer) => layer.not_submitter);
  const grantable = approvers === 1 && !notSubmitter && !holds.some(({ personal }) => personal);
  const remedy = grantable && holds.every((hold) => hold.remedy === chief.remedy) ? chief.remedy : undefined;
  return {
    kind: "ask",
    explanation: `${chief.explanation}.`,
    terms: { approvers, notSubmitter, grantable, ...(remedy && { suggestedRule: remedy }) },
  };
}
