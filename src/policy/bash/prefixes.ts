// What may stand before a command without changing what it can do.
import type { Word } from "./word.js";

const HARMLESS_VARIABLE = new RegExp(
  `^(?:${[
    String.raw`(?:CI|NO_COLOR|FORCE_COLOR|CLICOLOR|CARGO_TERM_COLOR|COLUMNS|LINES|RUST_BACKTRACE|CGO_ENABLED)=\w*`,
    String.raw`(?:PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|PYTHONHASHSEED|NODE_NO_WARNINGS|GIT_OPTIONAL_LOCKS)=\w*`,
    String.raw`(?:DEBUG|RUST_LOG|LOG_LEVEL)=[\w:*,=-]*`,
    "(?:NODE|RAILS|RACK|MIX)_ENV=(?:test|development)",
    "(?:GIT_|GH_)?PAGER=(?:cat)?|GIT_EDITOR=true|GIT_TERMINAL_PROMPT=0|TERM=dumb|TZ=UTC",
    String.raw`(?:LANG|LC_ALL)=(?:C|POSIX|(?:C|en_US)\.UTF-8)`,
  ].join("|")})$`,
);

/** Whether `NAME=value` only sets how a program reports, and names no code, file or server. */
export const isHarmlessVariable = (assignment: string): boolean => HARMLESS_VARIABLE.test(assignment);

const DURATION = String.raw`\d+(?:\.\d+)?[smh]?`;
const PREFIX = new RegExp(
  `^(?:${[
    String.raw`timeout(?: --foreground| --preserve-status| (?:-k ?|--kill-after=)${DURATION}| (?:-s ?|--signal=)\w+)* ${DURATION}`,
    String.raw`nice(?: -n ?\d+)?`,
    "stdbuf(?: -[oe][L0])+",
    "time(?: -p)?",
    "command",
    "env",
  ].join("|")}) [^- ]`,
);
const MAX_PREFIX_WORDS = 10;

/** If the command does nothing but start the one after it, as `timeout 60` and `env CI=1` do: the variables it sets. */
export function readPrefix(words: Word[]): { variables: string[] } | undefined {
  // A space within a word must not pass for one between words, nor an unknown word for a program.
  const values = words
    .slice(0, MAX_PREFIX_WORDS)
    .map(({ value, dynamic }) => (dynamic ? "-" : value.replace(/^$|\s/g, "?")));
  if (!PREFIX.test(values.join(" "))) return undefined;
  if (values[0] !== "env") return { variables: [] };
  const end = words.findIndex(({ value, dynamic }, index) => index > 0 && (dynamic || !/^[A-Za-z_]\w*=/.test(value)));
  const program = words[end];
  if (!program || program.dynamic || /^-|=/.test(program.value)) return undefined;
  return { variables: words.slice(1, end).map(({ value }) => value) };
}
