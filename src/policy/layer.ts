import type { PolicyDefinition } from "../domain/policy-definition.js";
import { compileRule, type Rule, type Verdict } from "./rule.js";

/** One author's policy, compiled. */
export interface Layer extends Omit<PolicyDefinition, Verdict> {
  source: "operator" | "agent";
  rules: Rule[];
}

/** Everything that a verdict depends on besides the effect. */
export interface Rulebook {
  operator: Layer;
  agent: Layer;
  /** The ask and deny rules of both. */
  guards: Rule[];
  remembered: Rule[];
  /** By their folded spelling. */
  protectedPaths: ReadonlyMap<string, string>;
  workspaceDir?: string;
  plan: boolean;
}

export function compileLayer(source: Layer["source"], definition: PolicyDefinition = {}): Layer {
  const rules = (["deny", "ask", "allow"] as const).flatMap((verdict) =>
    (definition[verdict] ?? []).map((rule, index) => compileRule(rule, { verdict, source, path: [verdict, index] })),
  );
  return { ...definition, source, rules };
}
