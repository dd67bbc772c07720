import { isCredentialFile } from "../domain/credential-files.js";
import type { Effect, Judgement } from "../domain/effect.js";
import { askPerson, conclude, type Finding, findingOf, honoursRemembered, quoted } from "./finding.js";
import { extensionFindings } from "./judge-extension.js";
import { allowsSecret, pathFindings, readsSecret } from "./judge-path.js";
import { shellFindings } from "./judge-shell.js";
import type { Rulebook } from "./layer.js";
import type { Rule } from "./rule.js";
import { urlOf } from "./url-match.js";

export function judge(effect: Effect, book: Rulebook): Judgement {
  return conclude(findingsOf(effect, book), book);
}

const FILE_TOOLS_RUN: Finding = { verdict: "allow", explanation: "File tools run unless a rule names the path" };

export function findingsOf(effect: Effect, book: Rulebook): Finding[] {
  const inPlan = (cause: string): Finding[] =>
    book.plan ? [{ verdict: "deny", explanation: `Plan mode only reads, and ${cause}` }] : [];

  switch (effect.kind) {
    case "none":
      return [{ verdict: "allow", explanation: "The call has no effect outside the conversation" }];
    case "read": {
      const isSecret = !effect.namesOnly && isCredentialFile(effect.path) && !allowsSecret(effect.path, book);
      const secret = isSecret ? [readsSecret(`the credential file ${quoted(effect.path)}`)] : [];
      return [...secret, ...pathFindings(effect, book), FILE_TOOLS_RUN];
    }
    case "write":
      return [
        ...inPlan(`this would change ${quoted(effect.path)}`),
        ...(effect.irreversible ? [askPerson(effect.irreversible)] : []),
        ...pathFindings(effect, book),
        FILE_TOOLS_RUN,
      ];
    case "shell":
      return shellFindings(effect, book);
    case "mcp": {
      const name = `${effect.server}/${effect.tool}`;
      const matches = (rule: Rule) => rule.kind === "mcp" && rule.matches(effect.server, effect.tool);
      const remedy = /^[\w-]+\/[\w./-]{1,200}$/.test(name) ? `mcp:${name}` : undefined;
      return [
        ...inPlan("an MCP tool may change things"),
        ...ruledFindings(book, { subject: `the MCP tool ${quoted(name)}`, matches, remedy }),
      ];
    }
    case "fetch": {
      const url = urlOf(effect.url);
      if (!url) return [{ verdict: "deny", explanation: `${quoted(effect.url)} is not a URL` }];
      const matches = (rule: Rule) => rule.kind === "fetch" && rule.matches(url, rule.verdict !== "allow");
      const remedy = /^https?:\/\/[\w.:[\]-]{1,300}$/.test(url.origin) ? `fetch:${url.origin}` : undefined;
      return ruledFindings(book, { subject: `a fetch from ${quoted(url.host)}`, matches, remedy });
    }
    case "extension":
      return [...inPlan("an extension may change things"), ...extensionFindings(effect, book)];
    case "opaque":
      return [...inPlan("nothing shows that this call does"), askPerson(effect.explanation)];
  }
}

/** For calls that ask unless a rule says otherwise. */
function ruledFindings(
  book: Rulebook,
  { subject, matches, remedy }: { subject: string; matches(rule: Rule): boolean; remedy: string | undefined },
): Finding[] {
  const rules = [...book.operator.rules, ...book.agent.rules, ...(honoursRemembered(book) ? book.remembered : [])];
  const findings = rules.filter(matches).map((rule) => findingOf(rule, subject));
  return findings.length > 0 ? findings : [{ verdict: "ask", explanation: `No rule allows ${subject}`, remedy }];
}
