// Puts a policy into words for the model, so that it can choose calls that need nobody.
import { LIMITS } from "../domain/limits.js";
import { formatList } from "../domain/text.js";
import { inlineCode } from "./findings.js";
import { findDefaultVerdict, type Layer, type Rule, type RuleSet, type Verdict } from "./rule.js";

const PRESETS = {
  "read-only": "commands that only read in the workspace, such as `ls`, `cat`, `rg`, `git status` and `git diff`",
  sandbox:
    "any command inside the sandbox, except those that publish, such as `git push`, or destroy what cannot be restored",
};

const OTHER_COMMANDS: Record<Verdict, string> = {
  allow: "runs unasked",
  ask: "waits for approval",
  deny: "is refused",
};

const listRules = (rules: Rule[], verdict: Verdict): string =>
  formatList(
    [...new Set(rules.filter((rule) => rule.verdict === verdict).map(({ text }) => inlineCode(text)))],
    LIMITS.prompt.rules,
  );

/** The lines of a list. It leaves out what people have allowed since, which `describeRemembered` gives. */
export function describePolicy(ruleSet: RuleSet): string[] {
  const { operator, agent, restrictions } = ruleSet;
  // An agent can grant no more than the operator's default.
  const isCapped = operator.default === "ask" || operator.default === "deny";
  const granting: Layer[] = isCapped ? [operator] : [operator, agent];
  const allowed = listRules(
    [...operator.rules, ...agent.rules.filter(({ kind }) => !isCapped || kind === "mcp" || kind === "fetch")],
    "allow",
  );
  const [asked, denied] = [listRules(restrictions, "ask"), listRules(restrictions, "deny")];
  return [
    "File tools run unasked, except on secrets and protected configuration, or where a change could not be undone.",
    ...new Set(granting.flatMap(({ preset }) => (preset ? `These run unasked: ${PRESETS[preset]}.` : []))),
    allowed && `Calls that match these rules run unasked, a command by its first words: ${allowed}.`,
    asked && `These always wait for approval: ${asked}.`,
    denied && `These are refused: ${denied}.`,
    `Any other command ${OTHER_COMMANDS[findDefaultVerdict(ruleSet)]}. Each part of a pipeline or list is judged, and the strictest decides.`,
  ].filter(Boolean);
}

export const describeRemembered = ({ remembered }: RuleSet): string => listRules(remembered, "allow");
