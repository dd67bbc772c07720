// Chooses the rule that "always allow" would store for one command: the narrowest that covers the next of its kind.
import { LIMITS } from "../domain/limits.js";
import { tryOrUndefined } from "../os/files.js";
import type { Command } from "./bash/command.js";
import { isHarmlessVariable } from "./bash/prefixes.js";
import { isReaderName, isReadOnly, nameReader } from "./bash/read-only.js";
import { programName, quoteWords, type Word } from "./bash/word.js";
import { matchesStrictly } from "./match.js";
import { compileRule, type Rule } from "./rule.js";

const TASK = String.raw`(?:build|check|compile|fmt|format|lint|spec|test|tests|typecheck|vet)(?:[:_-][\w:-]+)?`;
const SUBCOMMAND = String.raw`(?: [a-z][\w:-]*(?= |$))?`;
const LOCAL_BIN = String.raw`(?:\./)?(?:\.?venv/bin|node_modules/\.bin|vendor/bin|bin)/`;
const PYTHON = String.raw`(?:${LOCAL_BIN})?python[\d.]*`;
const RUNNER = "(?:npx(?: -y| --yes| --no-install)?|bunx|pnpm(?: exec)?|yarn|(?:uv|poetry|pipenv|pdm) run|bundle exec)";
const TOOL = `(?:biome (?:check|ci|format|lint)|black|ctest|eslint|flake8|gofmt|golangci-lint run|isort|jest|mocha|mypy|
  next (?:build|lint)|phpstan|phpunit|playwright test|prettier|pylint|pyright|pytest|rspec|rubocop|ruff|rustfmt|shellcheck|
  stylelint|tsc|unittest|vite build|vitest|vue-tsc)`.replace(/\n */g, "");
/** A file of the workspace, by a path that does not leave it. */
const SCRIPT = String.raw`(?:\./)?(?:\w[\w.-]*/)*\w[\w.-]*\.(?:[cm]?[jt]s|py|rb|php|pl|sh)`;

/** Beginnings after which further words only choose what to build, test, install or show. */
const ROUTINE = new RegExp(
  `^(?:${[
    String.raw`(?:npm|pnpm|yarn|bun)(?: -s| --silent| -r| (?:--prefix|--filter|-C|-w|workspace) [\w@][\w@/.-]*)* (?:run (?:-s )?\w[\w:.-]*|${TASK}|start|dev)`,
    `(?:${RUNNER} )?(?:${PYTHON} -m |${LOCAL_BIN})?${TOOL}`,
    `(?:${RUNNER} )?(?:${PYTHON}|node|tsx|ts-node|bun|ruby|php|perl|bash|sh) ${SCRIPT}${SUBCOMMAND}`,
    String.raw`(?=\S*/)${SCRIPT}${SUBCOMMAND}`,
    `(?:cargo|go|dotnet|swift|zig|deno|mix|dart|flutter|composer) (?:${TASK}|analyze|bench|clippy|doc|nextest run|tree)`,
    String.raw`(?:make|just|(?:bundle exec )?rake|(?:bin/)?rails|gradle|\./gradlew|mvn|\./mvnw)(?: -j ?\d*| -[qsB])* ${TASK}`,
    `go (?:list|mod (?:download|tidy|verify))|cargo fetch|cmake --build|node --(?:check|test)|${PYTHON} -m py_compile`,
    // Only where packages are named: without any, the next command of the kind is the same one.
    String.raw`(?:(?:npm|pnpm|yarn|bun) (?:add|i|install)|(?:cargo|poetry|uv) add|go get)(?=(?: -[\w-]+)* [\w@])`,
    String.raw`(?:${PYTHON} -m |uv |${LOCAL_BIN})?pip3? install(?=(?: -[qU]| --upgrade)* \w)`,
    "git (?:add|commit|mv|status|switch -c|checkout -b|stash (?:apply|pop|push))",
    "gh (?:pr|issue|run|release) (?:checks|diff|list|status|view)",
    "docker(?: compose)? (?:images|logs|ps)|terraform (?:fmt|validate)",
    String.raw`mkdir|touch|chmod \+x`,
  ].join("|")})(?= |$)`,
);

/** Whoever approves `deploy.sh --dry-run` has not seen the real thing, which its first words would cover too. */
const REHEARSAL = / (?:--(?:dry[-_]?run|help|noop|plan|preview|version)(?:=\S*)?|-h|DRY_?RUN=\S+)(?: |$)/;

const INTERPRETER = /^(?:python[\d.]*|node|deno|bun|ruby|irb|perl|php|lua|tclsh|pwsh|osascript)$/;

export function suggestRule(command: Command, { isReader }: { isReader: boolean }): Rule | undefined {
  const text = chooseText(command, isReader);
  if (!text || text.length > LIMITS.policy.ruleChars || /[\p{Cc}\p{Cf}]/u.test(text)) return undefined;
  // A stored rule that did not load would stop every later execution.
  return tryOrUndefined(() => compileRule(text, { verdict: "allow", source: "remembered", path: [] }));
}

function chooseText(command: Command, isReader: boolean): string | undefined {
  // A rule for what `sudo` or `bash -c` starts must name them too.
  const outer = command.within?.passive === false ? command.within : undefined;
  if (!outer && isReader && isReaderName(nameReader(command))) return `read-only:${nameReader(command)}`;
  const { words, variables = [] } = outer ?? command;
  const source = quoteWords(words.map(({ value }) => value));
  const withVariables = (kept: string[], rest: string): string => [...kept.map(quoteAssignment), rest].join(" ");

  const routine = ROUTINE.exec(source.slice(0, LIMITS.policy.ruleChars))?.[0];
  const isRehearsal = REHEARSAL.test(source.slice(routine?.length));
  if (routine && !isRehearsal && !addsTarget(routine.split(" "), command)) {
    // The mode that a script was approved in may be what made it safe.
    return withVariables(
      variables.filter((each) => !isHarmlessVariable(each) || needsMode(each, routine)),
      routine,
    );
  }
  const waitsForCode =
    INTERPRETER.test(programName(words[0])) && words.slice(1).every(({ value }) => /^-\w?$/.test(value));
  return waitsForCode && !isReadOnly(command) ? undefined : `exact:${withVariables(variables, source)}`;
}

const quoteAssignment = (assignment: string): string => assignment.replace(/(?<==).+/s, (value) => quoteWords([value]));

const needsMode = (assignment: string, routine: string): boolean =>
  /^\w+_ENV=/.test(assignment) && !/test|jest|spec|mocha/.test(routine);

/** What comes in on standard input may be code, as for `python3 -` or `psql`, and an exact rule does not fix it. */
export function isRememberedBy(rule: Rule, command: Command): boolean {
  if (rule.kind !== "command" || !matchesStrictly(rule, command)) return false;
  if (!rule.exact) return !addsTarget(rule.words, command);
  return !command.hasInput || isReadOnly(command) || command.words[0]?.value === "tee";
}

const TAKES_TARGETS = /^(?:make|rake|gradle|\.\/gradlew|mvn|\.\/mvnw)$/;
const ROUTINE_ARGUMENT = new RegExp(String.raw`^(?:-|\w+=|\d+$|${TASK}$)`);

/** A build tool runs every target that it is given, so `make test` must not cover `make test deploy`. */
function addsTarget(prefix: string[], { words }: Command): boolean {
  const isTarget = ({ value }: Word, index: number): boolean =>
    index >= prefix.length && !ROUTINE_ARGUMENT.test(value) && !/^(?:--tests|-pl)$/.test(words[index - 1]?.value ?? "");
  return prefix.some((word) => TAKES_TARGETS.test(word)) && words.some(isTarget);
}
