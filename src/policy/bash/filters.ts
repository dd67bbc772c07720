// sed, awk and jq take a program of their own. Only the part of each language that prints counts as reading.
import { LIMITS } from "../../domain/limits.js";
import { isOption, type Word } from "./word.js";

interface Filter {
  flags: RegExp;
  /** How many words follow each option that takes some. */
  valued: Record<string, number>;
  onlyPrints(program: string): boolean;
}

/** A regular expression up to `end`. Versions of sed disagree about a delimiter within brackets. */
const sedPattern = (end: string): string =>
  String.raw`(?:\\.|\[\^?(?:\[:[a-z]+:\]|[^${end}\][\\^\n])+\]|[^${end}[\\\n])*`;
const SED_ADDRESS = String.raw`(?:\d+(?:~\d+)?|\+\d+|\$|/${sedPattern("/")}/I?)`;
const SED_SUBSTITUTIONS = ["/", "|", "#"].map(
  (end) => String.raw`s[${end}]${sedPattern(end)}[${end}](?:\\.|[^${end}\\\n])*[${end}][gpI\d]*`,
);
const SED_RANGE = `(?:${SED_ADDRESS}(?:, ?${SED_ADDRESS})? ?!?)?`;
const SED_COMMAND = `${SED_RANGE}(?:[pdq=]|${SED_SUBSTITUTIONS.join("|")})`;
const SED_STEP = String.raw`(?:${SED_COMMAND}|${SED_RANGE}\{${SED_COMMAND}(?:; ?${SED_COMMAND})*;?\})`;
const SED_PRINTS = new RegExp(`^${SED_STEP}(?:; ?${SED_STEP})*;?$`);

const FILTERS = new Map<string, Filter>(
  Object.entries<Filter>({
    sed: { flags: /^-[nEr]+$/, valued: { "-e": 1 }, onlyPrints: (program) => SED_PRINTS.test(program) },
    awk: {
      flags: /^-F.|^-v\w+=/,
      valued: { "-F": 1, "-v": 1 },
      // `>` and `|` redirect only after `print`. The rest start programs, open other files or show the environment.
      onlyPrints: (program) =>
        !/^(?=(.*?print))\1.*[>|]|system|getline|extension|ARG[CV]|ENVIRON|SYMTAB|@|\\\r?\n/s.test(program),
    },
    jq: {
      flags: /^-[aCcejMnRrsS]+$|^--(?:(?:compact|raw)-output|exit-status|null-input|raw-input|slurp|sort-keys|tab)$/,
      valued: { "--arg": 2, "--argjson": 2, "--indent": 1 },
      // A module can be loaded from any directory.
      onlyPrints: (program) => !/(?<![.\w])(?:import|include|modulemeta|env|ENV)\b/.test(program),
    },
  }),
);

export const FILTER_NAMES = [...FILTERS.keys()];

/** The files that a filter is given. Undefined if the command is none, or if it may do more than print. */
export function listFilteredFiles([name, ...args]: Word[]): Word[] | undefined {
  const filter = FILTERS.get(name?.value ?? "");
  if (!filter) return undefined;
  const programs: Word[] = [];
  const operands: Word[] = [];
  for (let at = 0; at < args.length; at++) {
    const word = args[at] as Word;
    if (!isOption(word.value)) {
      operands.push(word);
      continue;
    }
    const count = filter.valued[word.value] ?? 0;
    const values = args.slice(at + 1, at + 1 + count);
    // After the first operand, some versions of sed and awk take an option for a file.
    const isLate = operands.length > 0 && name?.value !== "jq";
    if (isLate || [word, ...values].some(({ dynamic }) => dynamic)) return undefined;
    if (count === 0 && !filter.flags.test(word.value)) return undefined;
    if (count > 0 && word.value === "-e") programs.push(...values);
    at += count;
  }
  if (programs.length === 0) programs.push(...operands.splice(0, 1));
  const onlyPrints = ({ value, dynamic }: Word) =>
    !dynamic && value.length <= LIMITS.presets.filterChars && filter.onlyPrints(value);
  return programs.length > 0 && programs.every(onlyPrints) ? operands : undefined;
}
