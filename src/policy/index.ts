import type { Effect, Judgement } from "../domain/effect.js";
import type { McpServerDefinition } from "../domain/mcp-definition.js";
import type { PolicyDefinition } from "../domain/policy-definition.js";
import { readScript } from "./bash/script.js";
import { quoteWords } from "./bash/word.js";
import { names } from "./command-match.js";
import { inspect, type Surroundings } from "./inspect/index.js";
import { judge } from "./judge.js";
import { compileLayer, type Rulebook } from "./layer.js";
import { protectedIndexOf } from "./protected-paths.js";
import { compileRule, type Rule, RuleError } from "./rule.js";

export { protectedPathsOf } from "./protected-paths.js";
export { RuleError } from "./rule.js";

interface PolicySources extends Surroundings {
  operator?: PolicyDefinition;
  agent?: PolicyDefinition;
  /** The rules that people stored with "always allow". */
  remembered?: string[];
  /** From `protectedPathsOf`. The standard ones are protected without it. */
  protectedPaths?: string[];
  /** Lets policy tell which absolute paths in a command lie in the workspace. */
  workspaceDir?: string;
  mode?: "work" | "plan";
}

export interface Policy {
  /** By the rules and the names in the call alone. */
  judge(effect: Effect): Judgement;
  /** The whole judgement, which also looks at the files that the call would read or destroy. */
  inspect(effect: Effect): Promise<Judgement>;
  /** Whether the operator lets this call be made again when nobody saw it end. */
  isRepeatable(effect: Effect): boolean;
  /** Why the operator's policy does not let an agent start this MCP server, if it does not. */
  refusalOfServer(server: McpServerDefinition): string | undefined;
  acceptsDrift: boolean;
  approvalTtlSeconds: number | undefined;
  /** Commands are to be sandboxed whatever the agent's `sandbox` key says: it is required, or a preset relies on it. */
  wantsSandbox: boolean;
}

/** Throws a `RuleError` where a rule does not parse or one of its examples fails. */
export async function compilePolicy(sources: PolicySources = {}): Promise<Policy> {
  const operator = compileLayer("operator", sources.operator);
  const agent = compileLayer("agent", sources.agent);
  const repeatable = repeatableRulesOf(operator.repeatable ?? []);
  const book: Rulebook = {
    operator,
    agent,
    guards: [...operator.rules, ...agent.rules].filter(({ verdict }) => verdict !== "allow"),
    remembered: allowRulesOf(sources.remembered ?? [], "remembered"),
    protectedPaths: protectedIndexOf(sources.protectedPaths ?? []),
    workspaceDir: sources.workspaceDir,
    plan: sources.mode === "plan",
  };
  const lifetimes = [operator, agent].flatMap((layer) => layer.approval_ttl_seconds ?? []);

  return {
    judge: (effect) => judge(effect, book),
    inspect: (effect) => inspect(effect, book, sources),
    isRepeatable: (effect) =>
      effect.kind === "mcp" &&
      repeatable.some((rule) => rule.kind === "mcp" && rule.matches(effect.server, effect.tool)),
    refusalOfServer: (server) => refusalOfServer(server, book),
    acceptsDrift: operator.accept_drift !== false && (agent.accept_drift ?? operator.accept_drift ?? false),
    approvalTtlSeconds: lifetimes.length > 0 ? Math.min(...lifetimes) : undefined,
    wantsSandbox: operator.require_sandbox || operator.preset === "sandbox" || agent.preset === "sandbox",
  };
}

/** Whether the source does nothing but run commands that begin with these prefixes, in fixed words. */
export async function coveredBy(source: string, prefixes: readonly string[]): Promise<boolean> {
  const rules = allowRulesOf(prefixes, "agent");
  const { commands, obstacles, fault } = readScript(source);
  if (fault || obstacles.length > 0 || commands.length === 0) return false;
  return commands.every((command) => rules.some((rule) => rule.kind === "command" && names(rule.command, command)));
}

const allowRulesOf = (texts: readonly string[], source: Rule["source"]): Rule[] =>
  texts.map((text, index) => compileRule(text, { verdict: "allow", source, path: [index] }));

function repeatableRulesOf(texts: string[]): Rule[] {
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
function refusalOfServer(server: McpServerDefinition, { operator }: Rulebook): string | undefined {
  if (!("command" in server) || server.disabled) return undefined;
  const fallback = operator.require_sandbox ? "deny" : operator.default;
  // A reference is filled in when the server starts, so it stands as a word that is not known yet.
  const words = [server.command, ...(server.args ?? [])].map((word) =>
    /\$\{/.test(word) ? "$VALUE" : quoteWords([word]),
  );
  const judgement = judge(
    { kind: "shell", command: words.join(" "), confinement: "none" },
    {
      operator: { ...operator, require_sandbox: false, default: fallback },
      agent: compileLayer("agent", { default: "allow" }),
      guards: operator.rules.filter(({ verdict }) => verdict !== "allow"),
      remembered: [],
      protectedPaths: new Map(),
      plan: false,
    },
  );
  const restricts = (fallback ?? "allow") !== "allow" || operator.rules.some(({ verdict }) => verdict !== "allow");
  return restricts && judgement.kind !== "allow" ? judgement.explanation : undefined;
}
