import { LIMITS } from "../domain/limits.js";
import type { Command } from "./bash/script.js";
import { quoteWords } from "./bash/word.js";
import { names } from "./command-match.js";
import { compileRule } from "./rule.js";

/** Everyday commands whose further words only choose what to build, test or show. */
const ROUTINE = new RegExp(
  `^(?:${[
    "(?:npm|pnpm|yarn|bun) (?:test|run \\w[\\w:.-]*)",
    "(?:cargo|go|dotnet|swift) (?:build|check|clippy|fmt|test|vet)",
    "npx (?:eslint|jest|prettier|tsc|vitest)",
    "(?:python3? -m |uv run )?(?:mypy|pytest|ruff|unittest)",
    "git (?:add|commit|status)",
    "node --test|tsc|ls",
  ].join("|")})(?= |$)`,
);

/** A prefix would also allow whatever is added to the end, so any other command is remembered word for word. */
export function suggestionFor(command: Command): string | undefined {
  const { words, within } = command;
  if (words.some((word) => word.dynamic)) return undefined;
  const source = quoteWords((within?.words ?? words).map((word) => word.value));
  const rule = ROUTINE.exec(source)?.[0] ?? `exact:${source}`;
  return rule.length <= LIMITS.policy.ruleChars && !/[\p{Cc}\p{Cf}]/u.test(rule) && allows(rule, command)
    ? rule
    : undefined;
}

/** A stored rule that did not load would stop every later execution. */
function allows(text: string, command: Command): boolean {
  try {
    const rule = compileRule(text, { verdict: "allow", source: "remembered", path: [] });
    return rule.kind === "command" && names(rule.command, command);
  } catch {
    return false;
  }
}
