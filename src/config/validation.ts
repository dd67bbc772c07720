// Checks a value against a schema, and says in plain words the first thing that is wrong with it.
import { distance } from "fastest-levenshtein";
import { z } from "zod";
import { type ErrorCode, HoldfastError } from "../domain/errors.js";
import { firstChars } from "../domain/text.js";

export type KeyPath = readonly PropertyKey[];

/** The message has no full stop. */
export interface ValueIssue {
  path: KeyPath;
  message: string;
}

// Only one issue is shown, and looking for the nearest key in each of thousands would take seconds.
const DESCRIBED_ISSUES = 200;
const NOT_VALID = "The value is not valid";

export function checkValue<Value>(schema: z.ZodType<Value>, input: unknown): { value: Value } | ValueIssue {
  let described = 0;
  const error: z.core.$ZodErrorMap = (issue) => (described++ < DESCRIBED_ISSUES ? toPlainMessage(issue) : NOT_VALID);
  const parsed = schema.safeParse(input, { error });
  return parsed.success ? { value: parsed.data } : pickIssue(parsed.error.issues);
}

/** For a value that has no file: the same messages, placed by their keys alone. `subject` is as in "The agent". */
export function parseInline<Value>(
  schema: z.ZodType<Value>,
  input: unknown,
  { code, subject }: { code: ErrorCode; subject: string },
): Value {
  const checked = checkValue(schema, input);
  if ("value" in checked) return checked.value;
  throw new HoldfastError(code, `${subject} is not valid: ${formatIssue(checked)}`);
}

export function formatIssue({ path, message }: ValueIssue): string {
  const keys = path.map((key) => {
    if (typeof key === "number") return `[${key}]`;
    return /^[\w$-]{1,64}$/.test(String(key)) ? `.${String(key)}` : `[${describeValue(String(key))}]`;
  });
  return `${keys.length > 0 ? `${keys.join("").replace(/^\./, "")}: ` : ""}${message.replace(/\.$/, "")}.`;
}

function pickIssue(issues: readonly z.core.$ZodIssue[]): ValueIssue {
  // A misspelt key also shows as a missing one, and the spelling is the cause.
  const issue = issues.find(({ code, message }) => code === "unrecognized_keys" && message !== NOT_VALID) ?? issues[0];
  if (!issue) return { path: [], message: NOT_VALID };
  if (issue.code === "unrecognized_keys") return { ...issue, path: [...issue.path, ...issue.keys.slice(0, 1)] };
  if (issue.code === "invalid_key") return { path: issue.path, message: pickIssue(issue.issues).message };
  if (issue.code !== "invalid_union" || issue.errors.length === 0) return issue;

  const inner = pickIssue(issue.errors.toSorted((a, b) => measureMismatch(a) - measureMismatch(b))[0] ?? []);
  return { path: [...issue.path, ...inner.path], message: inner.message };
}

/** How far a value is from one of a union's choices. */
function measureMismatch(issues: readonly z.core.$ZodIssue[]): number {
  const weigh = (issue: z.core.$ZodIssue) =>
    issue.code === "unrecognized_keys"
      ? issue.keys.length
      : issue.code === "invalid_type" && !issue.path.length
        ? 1e6
        : 1;
  return issues.reduce((sum, issue) => sum + weigh(issue), 0);
}

const KINDS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "keys with values",
  record: "keys with values",
};

function describeValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 60 ? `${firstChars(value, 60)}…` : value);
  if (value === null || value === undefined) return "nothing";
  return Array.isArray(value) ? "a list" : typeof value === "object" ? "keys with values" : String(value);
}

function adviseOnQuotes(expected: string, input: unknown): string {
  if (expected === "string") return typeof input === "object" ? "" : "; put it in quotes";
  const looksRight = expected === "boolean" ? /^(?:true|false)$/ : /^-?[\d.]+$/;
  const isScalar = ["boolean", "number", "int"].includes(expected);
  return isScalar && typeof input === "string" && looksRight.test(input) ? "; remove the quotes" : "";
}

const UNITS: Record<string, string> = { string: " characters", array: " items" };

const toPlainMessage: z.core.$ZodErrorMap = (issue) => {
  switch (issue.code) {
    case "unrecognized_keys": {
      const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
      const nearest = findNearestKey(issue.keys[0] ?? "", known);
      const others = known.length > 0 ? `remove it or use one of ${known.join(", ")}` : "remove it";
      return `Unknown key; ${nearest ? `the nearest is "${nearest}"` : others}`;
    }
    case "invalid_type": {
      const wanted = KINDS[issue.expected] ?? issue.expected;
      if (issue.input === undefined) return `This key is missing; give it ${wanted}`;
      return `Expected ${wanted} but found ${describeValue(issue.input)}${adviseOnQuotes(issue.expected, issue.input)}`;
    }
    case "invalid_value":
      return `Expected ${issue.values.map(describeValue).join(" or ")} but found ${describeValue(issue.input)}`;
    case "too_big":
      return `Must be ${issue.inclusive ? "at most" : "under"} ${issue.maximum}${UNITS[issue.origin] ?? ""}`;
    case "too_small":
      if (UNITS[issue.origin] && issue.minimum === 1) return "Must not be empty";
      return `Must be ${issue.inclusive ? "at least" : "over"} ${issue.minimum}${UNITS[issue.origin] ?? ""}`;
    default:
      return undefined;
  }
};

function findNearestKey(key: string, known: string[]): string | undefined {
  const fold = (text: string) =>
    text
      .slice(0, 64)
      .toLowerCase()
      .replace(/[-_\s]/g, "");
  const typed = fold(key);
  const sortLetters = (text: string) => [...text].sort().join("");
  const gapTo = (name: string) => {
    // Swapped letters are the commonest slip, and edit distance counts them twice.
    if (sortLetters(fold(name)) === sortLetters(typed)) return 0;
    const overlaps = typed.length > 3 && (fold(name).includes(typed) || typed.startsWith(fold(name)));
    return Math.min(distance(typed, fold(name)), overlaps ? 2 : Number.POSITIVE_INFINITY);
  };
  const [nearest] = known.toSorted((a, b) => gapTo(a) - gapTo(b));
  return nearest && gapTo(nearest) <= Math.max(2, typed.length / 3) ? nearest : undefined;
}
