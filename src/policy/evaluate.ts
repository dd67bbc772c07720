import { isCredentialFile } from "../domain/credentials.js";
import type { Effect, Judgement } from "../domain/effect.js";
import { parseScript } from "./bash/script.js";
import { evaluateShell } from "./evaluate-shell.js";
import {
  allowsSecret,
  askForSecret,
  askPerson,
  combineFindings,
  evaluatePath,
  type Finding,
  inlineCode,
  toFinding,
} from "./findings.js";
import { parseUrl } from "./match.js";
import { findDefaultVerdict, type Layer, type Rule, type RuleSet } from "./rule.js";

const FILE_TOOLS_RUN: Finding = { verdict: "allow", explanation: "File tools run unless a rule names the path" };

const UNCONFINED_WRITE: Finding = {
  verdict: "ask",
  explanation: "Commands with no sandbox may run what is in the temp directory, and no review shows it",
};

const REMEMBERED_REVISION_CHARS = 16;

/** By the rules and the names in the call alone. It reads no file. */
export function evaluate(effect: Effect, ruleSet: RuleSet): Judgement {
  return combineFindings(collectFindings(effect, ruleSet), ruleSet);
}

export function collectFindings(effect: Effect, ruleSet: RuleSet): Finding[] {
  const denyInPlanMode = (cause: string): Finding[] =>
    ruleSet.plan ? [{ verdict: "deny", explanation: `Plan mode only reads, and ${cause}` }] : [];

  switch (effect.kind) {
    case "none":
      return [{ verdict: "allow", explanation: "The call has no effect outside the conversation" }];
    case "read": {
      const isSecret = !effect.namesOnly && isCredentialFile(effect.path) && !allowsSecret(effect.path, ruleSet);
      const secret = isSecret ? [askForSecret(`the credential file ${inlineCode(effect.path)}`)] : [];
      return [...secret, ...evaluatePath(effect, ruleSet), FILE_TOOLS_RUN];
    }
    case "write":
      return [
        ...denyInPlanMode(`this would change ${inlineCode(effect.path)}`),
        ...(effect.irreversible ? [askPerson(effect.irreversible)] : []),
        ...(effect.unconfined && findDefaultVerdict(ruleSet) !== "allow" ? [UNCONFINED_WRITE] : []),
        ...evaluatePath(effect, ruleSet),
        FILE_TOOLS_RUN,
      ];
    case "shell":
      return evaluateShell(parseScript(effect.command), { ruleSet, confinement: effect.confinement });
    case "mcp": {
      const name = `${effect.server}/${effect.tool}`;
      const matches = (rule: Rule) => rule.kind === "mcp" && rule.matches(effect.server, effect.tool);
      const suggestedRule = /^[\w-]+\/[\w./-]{1,200}$/.test(name) ? `mcp:${name}` : undefined;
      return [
        ...denyInPlanMode("an MCP tool may change things"),
        ...evaluateByRules(ruleSet, { subject: `the MCP tool ${inlineCode(name)}`, matches, suggestedRule }),
      ];
    }
    case "fetch": {
      const url = parseUrl(effect.url);
      if (!url) return [{ verdict: "deny", explanation: `${inlineCode(effect.url)} is not a URL` }];
      const matches = (rule: Rule) => rule.kind === "fetch" && rule.matches(url, rule.verdict !== "allow");
      const suggestedRule = /^https?:\/\/[\w.:[\]-]{1,300}$/.test(url.origin) ? `fetch:${url.origin}` : undefined;
      return evaluateByRules(ruleSet, { subject: `a fetch from ${inlineCode(url.host)}`, matches, suggestedRule });
    }
    case "host":
      return [...denyInPlanMode("a host serves only commands"), ...evaluateHost(effect.host, ruleSet)];
    case "extension":
      return [...denyInPlanMode("an extension may change things"), ...evaluateExtension(effect, ruleSet)];
    case "opaque":
      return [...denyInPlanMode("nothing shows that this call does"), askPerson(effect.explanation)];
  }
}

interface RuleQuery extends Pick<Finding, "suggestedRule"> {
  subject: string;
  matches(rule: Rule): boolean;
}

/** For calls that ask unless a rule says otherwise. */
function evaluateByRules(ruleSet: RuleSet, { subject, matches, suggestedRule }: RuleQuery): Finding[] {
  const rules = [...ruleSet.operator.rules, ...ruleSet.agent.rules, ...ruleSet.remembered];
  const findings = rules.filter(matches).map((rule) => toFinding(rule, subject));
  return findings.length > 0 ? findings : [{ verdict: "ask", explanation: `No rule allows ${subject}`, suggestedRule }];
}

/** No rule allows a host; `sandbox.hosts` does. An approver must not open what a rule keeps closed. */
function evaluateHost(host: string, { operator, agent }: RuleSet): Finding[] {
  const subject = `the host ${inlineCode(host)}`;
  const urls = ["https", "http"].flatMap((scheme) => parseUrl(`${scheme}://${host}`) ?? []);
  const rules = [...operator.rules, ...agent.rules].filter(
    (rule) => rule.kind === "fetch" && rule.verdict !== "allow" && urls.some((url) => rule.matches(url, true)),
  );
  const closedBy = [
    ...(operator.require_sandbox ? ["The operator's `require_sandbox`"] : []),
    ...[operator, agent].flatMap((layer) => (layer.default === "deny" ? `The ${layer.source}'s default of deny` : [])),
  ];
  return [
    ...closedBy.map((cause): Finding => ({ verdict: "deny", explanation: `${cause} allows only \`sandbox.hosts\`` })),
    askPerson(
      `For the rest of the session, sandboxed commands could send what they can read to ${subject}, even if its address is a private one`,
    ),
    ...rules.map((rule) => toFinding(rule, subject)),
  ];
}

function evaluateExtension(effect: Extract<Effect, { kind: "extension" }>, ruleSet: RuleSet): Finding[] {
  const { extension, tool, revision, sandboxed } = effect;
  const subject = tool
    ? `the extension tool ${inlineCode(`${extension}/${tool}`)}`
    : `the extension ${inlineCode(extension)}`;
  const matching = (rules: Rule[]): Finding[] =>
    rules.filter((rule) => rule.kind === "extension" && rule.matches(effect)).map((rule) => toFinding(rule, subject));
  const byOperator = matching(ruleSet.operator.rules);
  const ruled = [...byOperator, ...matching(ruleSet.agent.rules)];

  // An extension can do what a command can, so it must not be a way around a default that denies commands.
  const denialBy = ({ source, default: verdict }: Layer, isLifted: boolean): Finding[] =>
    verdict === "deny" && !isLifted
      ? [{ verdict, explanation: `The ${source}'s default is deny, and no \`extension:\` rule there names ${subject}` }]
      : [];
  const denials = [...denialBy(ruleSet.operator, byOperator.length > 0), ...denialBy(ruleSet.agent, ruled.length > 0)];
  const findings = [...denials, ...ruled];
  if (!sandboxed && ruleSet.operator.require_sandbox) {
    const explanation = "The operator's `require_sandbox` lets no code run outside the sandbox";
    findings.push({ verdict: "deny", explanation });
  }
  const where = sandboxed ? "" : ", and this host has no sandbox to run it in";
  if (!tool)
    return [askPerson(`This runs code that the agent wrote, which only a person can allow${where}`), ...findings];

  const isSettled = ruleSet.operator.default === "ask" ? byOperator.length > 0 : ruled.length > 0;
  if (isSettled) return findings;
  const remembered = matching(ruleSet.remembered);
  if (remembered.length > 0) return [...findings, ...remembered];
  // Another session's extension of this name would be other code.
  const suggestedRule = `extension:${extension}/${tool}@${revision.slice(0, REMEMBERED_REVISION_CHARS)}`;
  const explanation = `No ${ruled.length > 0 ? "operator " : ""}rule allows ${subject}${where}`;
  return [...findings, { verdict: "ask", explanation, suggestedRule }];
}
