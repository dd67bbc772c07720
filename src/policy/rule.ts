import { HoldfastError } from "../domain/errors.js";
import { toLinearRegExp } from "../domain/linear-regexp.js";
import type { PolicyDefinition, RuleDefinition } from "../domain/policy-definition.js";
import { isReaderName, isReadOnly, nameReader } from "./bash/read-only.js";
import { findObstacle, parseScript } from "./bash/script.js";
import {
  compilePathPattern,
  compileUrlPattern,
  matchesStrictly,
  matchLoosely,
  type Pattern,
  parseUrl,
} from "./match.js";

export type Verdict = "allow" | "ask" | "deny";
type RuleSource = "operator" | "agent" | "remembered";

export type Rule = Pattern & {
  text: string;
  verdict: Verdict;
  source: RuleSource;
  reason?: string;
  approvers: number;
  notSubmitter: boolean;
};

/** One author's policy, compiled. */
export interface Layer extends Omit<PolicyDefinition, Verdict> {
  source: "operator" | "agent";
  rules: Rule[];
}

/** Everything that a verdict depends on besides the effect. */
export interface RuleSet {
  operator: Layer;
  agent: Layer;
  /** The ask and deny rules of both. */
  restrictions: Rule[];
  remembered: Rule[];
  /** By their folded spelling. */
  protectedPaths: ReadonlyMap<string, string>;
  workspaceDir?: string;
  plan: boolean;
}

/** The verdict on a command that no rule or preset covers. */
export const findDefaultVerdict = ({ operator, agent }: RuleSet): Verdict =>
  (["deny", "ask", "allow"] as const).find((it) => it === operator.default || it === agent.default) ?? "ask";

/** A rule that does not load. `path` leads to it within its policy, so that a file can give its line. */
export class RuleError extends HoldfastError {
  constructor(
    readonly path: (string | number)[],
    message: string,
  ) {
    super("invalid_policy", message);
  }
}

export function compileLayer(source: Layer["source"], definition: PolicyDefinition = {}): Layer {
  const rules = (["deny", "ask", "allow"] as const).flatMap((verdict) =>
    (definition[verdict] ?? []).map((rule, index) => compileRule(rule, { verdict, source, path: [verdict, index] })),
  );
  return { ...definition, source, rules };
}

/** Throws a `RuleError` where the rule does not parse or one of its examples fails. */
export function compileRule(
  definition: RuleDefinition,
  { verdict, source, path }: { verdict: Verdict; source: RuleSource; path: (string | number)[] },
): Rule {
  const detailed = typeof definition === "string" ? { rule: definition } : definition;
  const text = detailed.rule.trim();
  const refuse = (cause: string, ...within: (string | number)[]) =>
    new RuleError([...path, ...within], `The rule ${JSON.stringify(text)} ${cause}.`);

  const pattern = parsePattern(text, verdict);
  if (typeof pattern === "string") throw refuse(pattern);
  const { reason, approvers = 1, not_submitter: notSubmitter = false } = detailed;
  const rule = { ...pattern, text, verdict, source, reason, approvers, notSubmitter };

  for (const key of ["match", "not_match"] as const) {
    for (const [index, example] of (detailed[key] ?? []).entries()) {
      if (matchesExample(rule, example) === (key === "match")) continue;
      const found = key === "match" ? "does not match its example" : "matches its not_match example";
      throw refuse(`${found} ${JSON.stringify(example)}; correct the rule or the example`, key, index);
    }
  }
  return rule;
}

/** The pattern, or what is wrong with it. */
function parsePattern(text: string, verdict: Verdict): Pattern | string {
  // A rule pasted from a document would load and then match nothing.
  if (/[“”‘’\p{Cf}]|(?! )\p{Zs}|(?:^| )[–—]/u.test(text.replace(/\\.|'[^']*'/g, "_"))) {
    return "has a typographic quote, dash or space; type it again with plain ones";
  }
  if (/(?![\t\n])\p{Cc}/u.test(text)) return "has a control character, such as a terminal's colour code; type it again";
  const [, label, rest = ""] = /^([a-z]+|read-only):\s*(.*)$/is.exec(text) ?? [];
  const kind = label?.toLowerCase();
  if (kind && !rest) return "has nothing after its colon; add a pattern";
  switch (kind) {
    case undefined:
      return parseCommandPattern(text, false, verdict);
    case "exact":
      return parseCommandPattern(rest, true, verdict);
    case "read-only":
      if (verdict !== "allow") return "can only allow; under ask or deny, write the command's first words";
      return isReaderName(rest) ? { kind, name: rest } : "names no reader; write read-only:grep or read-only:git log";
    case "mcp": {
      const [, server, tool = "*"] = /^([\w*-]+)(?:\/(\S+))?$/.exec(rest) ?? [];
      if (!server) return "does not name a tool; write mcp:<server>/<tool>, with * for any text";
      const [servers, tools] = [compileWildcard(server), compileWildcard(tool)];
      return { kind, matches: (serverName, toolName) => servers.test(serverName) && tools.test(toolName) };
    }
    case "extension": {
      const [, id, name = "*", hash = ""] =
        /^([a-z\d_.*-]+)(?:\/([a-z\d_*]+))?(?:@([\da-f]{12,64}))?$/.exec(rest) ?? [];
      if (!id) return "does not name an extension; write extension:<id>/<tool> in lower case, with * for any text";
      const [ids, tools] = [compileWildcard(id), compileWildcard(name)];
      // A test or an activation has no tool, so only a rule for the whole extension matches it.
      return {
        kind,
        matches: ({ extension, tool = "", revision }) =>
          ids.test(extension) && tools.test(tool) && revision.startsWith(hash),
      };
    }
    case "fetch": {
      const matches = compileUrlPattern(rest);
      return matches ? { kind, matches } : "is not an address; write fetch:example.com, fetch:*.example.com or a URL";
    }
    case "read":
    case "write":
      if (verdict === "allow" && kind === "write") {
        return "would change nothing, as file tools already run; put paths under ask or deny";
      }
      if (/^[!~]|(?:^|\/)\.\.(?:\/|$)/.test(rest)) return "must be a pattern for paths inside the workspace";
      return { kind, matches: compilePathPattern(rest) };
    default:
      return "is of no known kind; start it with exact:, read-only:, mcp:, extension:, fetch:, read: or write:, or give a command prefix";
  }
}

const compileWildcard = (text: string) =>
  toLinearRegExp(new RegExp(`^${text.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, ".*")}$`, "s"));

function parseCommandPattern(text: string, exact: boolean, verdict: Verdict): Pattern | string {
  if (/^\w+\(.*\)$/s.test(text)) return "is not a command; write only the command's first words, such as git status";
  if (/^mcp__\S+$/.test(text)) return "is a tool's name; write mcp:<server>/<tool>";
  const script = parseScript(text);
  if (script.parseError) return `is not valid bash (${script.parseError}); check its quotes`;
  const [command, ...others] = script.commands.filter(({ within }) => !within);
  if (!command || others.length > 0) return "must be exactly one command; give each command a rule of its own";
  const dynamic = command.words.filter((word) => word.dynamic);
  if (dynamic.some(({ value }) => value.includes("*") && !value.includes("/"))) {
    return "has a wildcard, but a rule is a prefix in whole words; leave the * out, or use default for every command";
  }
  if (verdict === "allow" && dynamic.length > 0) return "has a word that bash would expand; use fixed words only";
  const { variables = [] } = command;
  const setsVariable = /^\w+\+?=/.test(text) && (verdict !== "allow" || !!findObstacle(script));
  if (script.writes.length + script.reads.length > 0 || setsVariable) {
    return "has a redirect or sets a variable; write only the command's words";
  }
  return { kind: "command", words: command.words.map((word) => word.value), variables, exact };
}

function matchesExample(rule: Rule, example: string): boolean {
  const loose = rule.verdict !== "allow";
  switch (rule.kind) {
    case "command": {
      const script = parseScript(example);
      if (loose) return script.commands.some((command) => matchLoosely(rule, command) === "yes");
      const judged = script.commands.filter(({ launched, passive }) => !launched && !passive);
      return !findObstacle(script) && judged.every((each) => matchesStrictly(rule, each));
    }
    case "read-only": {
      const script = parseScript(example);
      const judged = script.commands.filter(({ passive }) => !passive);
      return !findObstacle(script) && judged.every((each) => isReadOnly(each) && nameReader(each) === rule.name);
    }
    case "mcp": {
      const [server = "", ...tool] = example.split("/");
      return rule.matches(server, tool.join("/"));
    }
    case "extension": {
      const [name = "", revision = ""] = example.split("@");
      const [extension = "", tool] = name.split("/");
      return rule.matches({ extension, tool, revision });
    }
    case "fetch": {
      const url = parseUrl(example);
      return !!url && rule.matches(url, loose);
    }
    default:
      return rule.matches(example) === "yes";
  }
}
