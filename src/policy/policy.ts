// The entry to this folder. A policy gives each call a verdict: allow, ask or deny.
//   rule.ts, match.ts   compile rules, and match them against commands, paths and URLs
//   evaluate.ts         collects the findings about a call (evaluate-shell.ts: about a command)
//   findings.ts         combines them: the strictest wins
//   bash/               parses a command into the programs that it would start
//   inspect/            looks on disk for the secrets that a call would read and the files that it would destroy
//   protected-paths.ts  lists the configuration that an agent cannot change unasked
//   operator-policy.ts  loads the operator's policy.yaml

import type { McpServerDefinition } from "../domain/agent-definition.js";
import type { Effect, Judgement } from "../domain/effect.js";
import type { PolicyDefinition } from "../domain/policy-definition.js";
import { parseScript } from "./bash/script.js";
import { quoteWords } from "./bash/word.js";
import { evaluate } from "./evaluate.js";
import { type InspectOptions, inspect } from "./inspect/inspect.js";
import { matchesStrictly } from "./match.js";
import { indexProtectedPaths } from "./protected-paths.js";
import { compileLayer, compileRule, type Rule, RuleError, type RuleSet } from "./rule.js";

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

export interface Policy {
  /** By the rules and the names in the call alone. */
  evaluate(effect: Effect): Judgement;
  /** The full evaluation, which also looks at the files that the call would read or destroy. */
  inspect(effect: Effect): Promise<Judgement>;
  /** Whether the operator lets this call be made again when nobody saw it end. */
  isRepeatable(effect: Effect): boolean;
  /** Why the operator's policy does not let an agent start this MCP server, if it does not. */
  findServerRefusal(server: McpServerDefinition): string | undefined;
  acceptsDrift: boolean;
  approvalTtlSeconds: number | undefined;
  /** Commands are to be sandboxed whatever the agent's `sandbox` key says: it is required, or a preset relies on it. */
  wantsSandbox: boolean;
}

/** Throws a `RuleError` where a rule does not parse or one of its examples fails. */
export async function compilePolicy(options: PolicyOptions = {}): Promise<Policy> {
  const operator = compileLayer("operator", options.operator);
  const agent = compileLayer("agent", options.agent);
  const repeatable = compileRepeatableRules(operator.repeatable ?? []);
  const ruleSet: RuleSet = {
    operator,
    agent,
    restrictions: [...operator.rules, ...agent.rules].filter(({ verdict }) => verdict !== "allow"),
    remembered: compileAllowRules(options.remembered ?? [], "remembered"),
    protectedPaths: indexProtectedPaths(options.protectedPaths ?? []),
    workspaceDir: options.workspaceDir,
    plan: options.mode === "plan",
  };
  const lifetimes = [operator, agent].flatMap((layer) => layer.approval_ttl_seconds ?? []);

  return {
    evaluate: (effect) => evaluate(effect, ruleSet),
    inspect: (effect) => inspect(effect, ruleSet, options),
    isRepeatable: (effect) =>
      effect.kind === "mcp" &&
      repeatable.some((rule) => rule.kind === "mcp" && rule.matches(effect.server, effect.tool)),
    findServerRefusal: (server) => findServerRefusal(server, ruleSet),
    acceptsDrift: operator.accept_drift !== false && (agent.accept_drift ?? operator.accept_drift ?? false),
    approvalTtlSeconds: lifetimes.length > 0 ? Math.min(...lifetimes) : undefined,
    wantsSandbox: operator.require_sandbox || operator.preset === "sandbox" || agent.preset === "sandbox",
  };
}

/** Whether the source does nothing but run commands that begin with these prefixes, in fixed words. */
export async function isCoveredByPrefixes(source: string, prefixes: readonly string[]): Promise<boolean> {
  const rules = compileAllowRules(prefixes, "agent");
  const { commands, obstacles, parseError } = parseScript(source);
  if (parseError || obstacles.length > 0 || commands.length === 0) return false;
  return commands.every((command) =>
    rules.some((rule) => rule.kind === "command" && matchesStrictly(rule.command, command)),
  );
}

const compileAllowRules = (texts: readonly string[], source: Rule["source"]): Rule[] =>
  texts.map((text, index) => compileRule(text, { verdict: "allow", source, path: [index] }));

function compileRepeatableRules(texts: string[]): Rule[] {
  return texts.map((text, index) => {
    const path = ["repeatable", index];
    if (/^mcp:/i.test(text)) return compileRule(text, { verdict: "allow", source: "operator", path });
    throw new RuleError(
      path,
      `Only MCP tools can be repeatable; write ${JSON.stringify(text)} as mcp:<server>/<tool>.`,
    );
  });
}

/** A server starts unasked and unconfined, so it must be a command that the operator would let an agent allow. */
function findServerRefusal(server: McpServerDefinition, { operator }: RuleSet): string | undefined {
  if (!("command" in server) || server.disabled) return undefined;
  const fallback = operator.require_sandbox ? "deny" : operator.default;
  // A reference is filled in when the server starts, so it stands as a word that is not known yet.
  const words = [server.command, ...(server.args ?? [])].map((word) =>
    /\$\{/.test(word) ? "$VALUE" : quoteWords([word]),
  );
  const judgement = evaluate(
    { kind: "shell", command: words.join(" "), confinement: "none" },
    {
      operator: { ...operator, require_sandbox: false, default: fallback },
      agent: compileLayer("agent", { default: "allow" }),
      restrictions: operator.rules.filter(({ verdict }) => verdict !== "allow"),
      remembered: [],
      protectedPaths: new Map(),
      plan: false,
    },
  );
  const restricts = (fallback ?? "allow") !== "allow" || operator.rules.some(({ verdict }) => verdict !== "allow");
  return restricts && judgement.kind !== "allow" ? judgement.explanation : undefined;
}
