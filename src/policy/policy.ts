// The entry to this folder. A policy gives each call a verdict: allow, ask or deny.
//   rule.ts, match.ts   compile rules, and match them against commands, paths and URLs
//   evaluate.ts         collects the findings about a call (evaluate-shell.ts: about a command)
//   readers.ts          tells which commands of a script only read
//   exclusions.ts       tells which the sandbox preset leaves to a person
//   suggest.ts          chooses the rule that "always allow" would store
//   findings.ts         combines them: the strictest wins
//   describe.ts         puts the rules into words for the model
//   bash/               parses a command into the programs that it would start
//   inspect/            looks on disk for the secrets that a call would read and the files that it would destroy
//   protected-paths.ts  lists the configuration that an agent cannot change unasked
//   operator-policy.ts  loads the operator's policy.yaml

import type { McpServerDefinition } from "../domain/agent-definition.js";
import type { Effect } from "../domain/effect.js";
import type { PolicyDefinition } from "../domain/policy-definition.js";
import type { Command } from "./bash/command.js";
import { findObstacle, parseScript } from "./bash/script.js";
import { quoteWords } from "./bash/word.js";
import { describePolicy, describeRemembered } from "./describe.js";
import { evaluate } from "./evaluate.js";
import { combineFindings } from "./findings.js";
import { type InspectOptions, inspect } from "./inspect/inspect.js";
import { matchesStrictly } from "./match.js";
import { indexProtectedPaths } from "./protected-paths.js";
import { compileLayer, compileRule, type Layer, type Rule, RuleError, type RuleSet } from "./rule.js";

interface PolicyOptions extends InspectOptions {
  operator?: PolicyDefinition;
  agent?: PolicyDefinition;
  /** The rules that people stored with "always allow". */
  remembered?: string[];
  /** From `listProtectedPaths`. The standard ones are protected without it. */
  protectedPaths?: string[];
  /** Lets policy tell which absolute paths in a command lie in the workspace. */
  workspaceDir?: string;
  mode?: "work" | "plan";
}

export type Policy = Awaited<ReturnType<typeof compilePolicy>>;

/** Throws a `RuleError` where a rule does not parse or one of its examples fails. */
export async function compilePolicy(options: PolicyOptions = {}) {
  const operator = compileLayer("operator", options.operator);
  const agent = compileLayer("agent", options.agent);
  const repeatable = (operator.repeatable ?? []).map(compileRepeatableRule);
  const remembered = compileAllowRules(options.remembered ?? [], "remembered");
  // One person's "always allow" cannot stand in for an approval that needs somebody else.
  const needsSomebodyElse = [operator, agent].some((layer) => (layer.approvers ?? 1) !== 1 || layer.not_submitter);
  const ruleSet: RuleSet = {
    operator,
    agent,
    restrictions: [...operator.rules, ...agent.rules].filter(({ verdict }) => verdict !== "allow"),
    remembered: needsSomebodyElse ? [] : remembered,
    protectedPaths: indexProtectedPaths(options.protectedPaths ?? []),
    workspaceDir: options.workspaceDir,
    plan: options.mode === "plan",
  };
  const lifetimes = [operator, agent].flatMap((layer) => layer.approval_ttl_seconds ?? []);

  return {
    /** By the rules and the names in the call alone. */
    evaluate: (effect: Effect) => evaluate(effect, ruleSet),
    /** The full evaluation, which also looks at the files that the call would read or destroy. */
    inspect: async (effect: Effect) => combineFindings(await inspect(effect, ruleSet, options), ruleSet),
    /** Whether the operator lets this call be made again when nobody saw it end. */
    isRepeatable: (effect: Effect): boolean =>
      effect.kind === "mcp" &&
      repeatable.some((rule) => rule.kind === "mcp" && rule.matches(effect.server, effect.tool)),
    /** Why the operator's policy does not let an agent start this MCP server, if it does not. */
    findServerRefusal: (server: McpServerDefinition) => findServerRefusal(server, operator),
    describe: () => describePolicy(ruleSet),
    describeRemembered: () => describeRemembered(ruleSet),
    acceptsDrift: operator.accept_drift !== false && (agent.accept_drift ?? operator.accept_drift ?? false),
    approvalTtlSeconds: lifetimes.length > 0 ? Math.min(...lifetimes) : undefined,
    /** Commands are sandboxed whatever the agent's `sandbox` key says: it is required, or a preset relies on it. */
    wantsSandbox: operator.require_sandbox || operator.preset === "sandbox" || agent.preset === "sandbox",
  };
}

/** Whether the source does nothing but run commands that begin with these prefixes, in fixed words. */
export async function isCoveredByPrefixes(source: string, prefixes: readonly string[]): Promise<boolean> {
  const rules = compileAllowRules(prefixes, "agent");
  const script = parseScript(source);
  // A variable that is harmless elsewhere, such as `DEBUG`, may make a program print the secret that it is given.
  const isPlain = ({ words, variables }: Command) => !variables?.length && words.every(({ dynamic }) => !dynamic);
  const isCovered = (command: Command) => isPlain(command) && rules.some((rule) => matchesStrictly(rule, command));
  return !findObstacle(script) && script.commands.every(isCovered);
}

const compileAllowRules = (texts: readonly string[], source: Rule["source"]): Rule[] =>
  texts.map((text, index) => compileRule(text, { verdict: "allow", source, path: [index] }));

function compileRepeatableRule(text: string, index: number): Rule {
  const path = ["repeatable", index];
  if (/^mcp:/i.test(text)) return compileRule(text, { verdict: "allow", source: "operator", path });
  throw new RuleError(path, `Only MCP tools can be repeatable; write ${JSON.stringify(text)} as mcp:<server>/<tool>.`);
}

/** A server starts unasked and unconfined, so it must be a command that the operator would let an agent allow. */
function findServerRefusal(server: McpServerDefinition, operator: Layer): string | undefined {
  if (!("command" in server) || server.disabled) return undefined;
  const fallback = operator.require_sandbox ? "deny" : operator.default;
  const restrictions = operator.rules.filter(({ verdict }) => verdict !== "allow");
  if ((fallback ?? "allow") === "allow" && restrictions.length === 0) return undefined;
  // A reference is filled in when the server starts, so it stands as a word that is not known yet.
  const words = [server.command, ...(server.args ?? [])].map((word) =>
    /\$\{/.test(word) ? "$VALUE" : quoteWords([word]),
  );
  const judgement = evaluate(
    { kind: "shell", command: words.join(" "), confinement: "none" },
    {
      operator: { ...operator, require_sandbox: false, default: fallback },
      agent: compileLayer("agent", { default: "allow" }),
      restrictions,
      remembered: [],
      protectedPaths: new Map(),
      plan: false,
    },
  );
  return judgement.kind === "allow" ? undefined : judgement.explanation;
}
