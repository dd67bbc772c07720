import ignore, { type Ignore } from "ignore";

/** The rules of one `.gitignore`, and the workspace-relative directory that holds it. */
export interface IgnoreRules {
  dir: string;
  patterns: Ignore;
}

export const ignoreRulesOf = (dir: string, text: string): IgnoreRules => ({
  dir,
  patterns: ignore({ ignorecase: false, allowRelativePaths: true }).add(text),
});

/** `rules` go from the outermost inwards, and the deepest with an opinion decides. A directory ends in a slash. */
export function isIgnored(rules: readonly IgnoreRules[], path: string): boolean {
  for (const { dir, patterns } of rules.toReversed()) {
    const { ignored, unignored } = patterns.test(dir === "" ? path : path.slice(dir.length + 1));
    if (ignored || unignored) return ignored;
  }
  return false;
}
