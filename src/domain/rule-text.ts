// Says in plain words what a rule from "always allow" covers.

export interface ExplainedRule {
  rule: string;
  covers: string;
}

const COVERS: Record<string, (pattern: string) => string> = {
  exact: () => "this command, word for word, in any directory",
  "read-only": (name) =>
    name === "cd"
      ? "changing to a directory of the workspace"
      : `${name} when it only reads the workspace, and no secret`,
  mcp: () => "this MCP tool, with any arguments",
  extension: () => "this revision of the tool, with any arguments",
  fetch: (origin) => `fetching any address at ${origin}`,
};

export function explainRule(rule: string): ExplainedRule {
  const [, kind = "", pattern = ""] = /^(exact|read-only|mcp|extension|fetch):(.*)$/s.exec(rule) ?? [];
  const installs = /\b(?:npm|pnpm|yarn|bun|cargo|poetry|uv|go|pip3?) (?:add|get|i|install)$/.test(rule);
  const further = installs
    ? "installing any package, which may run its code"
    : "this command, with any further arguments";
  return { rule, covers: COVERS[kind]?.(pattern) ?? further };
}

/** For the `suggestedRule` of an approval's terms, which has one rule to a line. */
export const explainRules = (lines: string | undefined): ExplainedRule[] | undefined =>
  lines?.split("\n").map(explainRule);
