import ignore, { type Ignore } from "ignore";
import { parentsOf, type RawPath } from "./raw-path.js";
import { ignoresDirectory, outerRulesOf, repositoryAround } from "./repositories.js";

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

/** Tells which paths of a workspace are ignored, by the `.gitignore` files that `read` gives and the rules above it. */
export async function ignoreCheck(
  root: string,
  read: (path: RawPath) => Buffer | undefined,
): Promise<(path: RawPath) => boolean> {
  const outer = await repositoryAround(root);
  const outerRules = outer && !(await ignoresDirectory(outer, root)) ? await outerRulesOf(outer, root) : [];
  const outermost = ignoreRulesOf("", outerRules.join("\n"));
  const rulesByDir = new Map<RawPath, IgnoreRules>();
  function rulesIn(dir: RawPath): IgnoreRules {
    const text = () => read(dir ? `${dir}/.gitignore` : ".gitignore")?.toString("latin1") ?? "";
    const rules = rulesByDir.get(dir) ?? ignoreRulesOf(dir, text().replace(/^\xef\xbb\xbf/, ""));
    rulesByDir.set(dir, rules);
    return rules;
  }
  const ignores = (path: RawPath, suffix: string): boolean =>
    isIgnored([outermost, ...["", ...parentsOf(path)].map(rulesIn)], path + suffix);
  return (path) =>
    /(^|\/)\.git(\/|$)/.test(path) || parentsOf(path).some((dir) => ignores(dir, "/")) || ignores(path, "");
}
