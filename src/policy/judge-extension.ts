import type { Effect } from "../domain/effect.js";
import { type Finding, findingOf, honoursRemembered, quoted } from "./finding.js";
import type { Layer, Rulebook } from "./layer.js";
import type { Rule } from "./rule.js";

type ExtensionEffect = Extract<Effect, { kind: "extension" }>;

const REMEMBERED_REVISION_CHARS = 16;

export function extensionFindings(effect: ExtensionEffect, book: Rulebook): Finding[] {
  const { extension, tool, revision, sandboxed } = effect;
  const subject = tool ? `the extension tool ${quoted(`${extension}/${tool}`)}` : `the extension ${quoted(extension)}`;
  const matching = (rules: Rule[]): Finding[] =>
    rules.filter((rule) => rule.kind === "extension" && rule.matches(effect)).map((rule) => findingOf(rule, subject));
  const byOperator = matching(book.operator.rules);
  const ruled = [...byOperator, ...matching(book.agent.rules)];

  // An extension can do what a command can, so it must not be a way around a default that denies commands.
  const denialBy = ({ source, default: verdict }: Layer, isLifted: boolean): Finding[] =>
    verdict === "deny" && !isLifted
      ? [{ verdict, explanation: `The ${source}'s default is deny, and no \`extension:\` rule there names ${subject}` }]
      : [];
  const findings = [
    ...denialBy(book.operator, byOperator.length > 0),
    ...denialBy(book.agent, ruled.length > 0),
    ...ruled,
  ];
  if (!sandboxed && book.operator.require_sandbox) {
    findings.push({
      verdict: "deny",
      explanation: "The operator's `require_sandbox` lets no code run outside the sandbox",
    });
  }
  const where = sandboxed ? "" : ", and this host has no sandbox to run it in";
  if (!tool) {
    const explanation = `This runs code that the agent wrote, which only a person can allow${where}`;
    return [{ verdict: "ask", personal: true, explanation }, ...findings];
  }

  const isSettled = book.operator.default === "ask" ? byOperator.length > 0 : ruled.length > 0;
  if (isSettled) return findings;
  const remembered = honoursRemembered(book) ? matching(book.remembered) : [];
  if (remembered.length > 0) return [...findings, ...remembered];
  // Another session's extension of this name would be other code.
  const remedy = `extension:${extension}/${tool}@${revision.slice(0, REMEMBERED_REVISION_CHARS)}`;
  const explanation = `No ${ruled.length > 0 ? "operator " : ""}rule allows ${subject}${where}`;
  return [...findings, { verdict: "ask", explanation, remedy }];
}
