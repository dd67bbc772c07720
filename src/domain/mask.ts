import { PROVIDER_VARIABLES } from "./environment.js";
import { isJsonObject } from "./json.js";
import { LIMITS } from "./limits.js";

/** Replaces each hidden value with `[masked:NAME]`. */
export interface Mask {
  /** What each spelling of a hidden value is replaced with. */
  readonly labels: ReadonlyMap<string, string>;
  text(text: string): string;
  /** Masks every string in a JSON value, keys included. */
  json<Value>(value: Value): Value;
  stream(): MaskStream;
}

/** Masks bytes that arrive in pieces. However they are split, the output is the same. */
export interface MaskStream {
  /** Holds back only an ending that may be the start of a hidden value. */
  push(bytes: Buffer): Buffer;
  end(): Buffer;
}

export function createMask(values: Readonly<Record<string, string>>): Mask {
  const labels = new Map<string, string>();
  for (const [name, value] of Object.entries(values)) {
    const isProviderKey = PROVIDER_VARIABLES.some((variable) => variable === name);
    if (
      value.trim().length < (isProviderKey ? LIMITS.shell.shortestProviderKeyChars : LIMITS.shell.shortestSecretChars)
    )
      continue;
    for (const spelling of listSpellings(value.trim())) labels.set(spelling, `[masked:${name}]`);
  }
  // Latin-1 gives one character for each byte, so output that is not UTF-8 passes through unharmed.
  const asBytes = (text: string): string => Buffer.from(text).toString("latin1");
  const replaceInText = createReplacer(labels);
  const replaceInBytes = createReplacer(new Map([...labels].map(([from, to]) => [asBytes(from), asBytes(to)])));

  const text = (input: string): string => (labels.size === 0 ? input : replaceInText(input, true).done);
  const json = (value: unknown): unknown => {
    if (typeof value === "string") return text(value);
    if (Array.isArray(value)) return value.map(json);
    if (!isJsonObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [text(key), json(inner)]));
  };

  return {
    labels,
    text,
    json: <Value>(value: Value) => (labels.size === 0 ? value : (json(value) as Value)),
    stream() {
      let held = "";
      const advance = (bytes: Buffer, isLast: boolean): Buffer => {
        if (labels.size === 0) return bytes;
        const { done, rest } = replaceInBytes(held + bytes.toString("latin1"), isLast);
        held = rest;
        return Buffer.from(done, "latin1");
      };
      return { push: (bytes) => advance(bytes, false), end: () => advance(Buffer.alloc(0), true) };
    },
  };
}

/** The forms in which programs print a value by accident. */
function listSpellings(value: string): string[] {
  const bytes = Buffer.from(value);
  // The last base64 digit depends on what follows the value, such as the newline from `echo`.
  const base64 = bytes.toString("base64").slice(0, Math.floor((bytes.length * 4) / 3));
  return [value, JSON.stringify(value).slice(1, -1), encodeURIComponent(bytes.toString()), base64];
}

/** Replaces the leftmost, then longest, match again and again. `rest` cannot be judged until more input comes. */
function createReplacer(labels: ReadonlyMap<string, string>) {
  const needles = [...labels].sort(([a], [b]) => b.length - a.length);
  const longest = needles[0]?.[0].length ?? 0;

  const undecidedFrom = (input: string, from: number): number => {
    for (let at = Math.max(from, input.length - longest + 1); at < input.length; at++) {
      const ending = input.slice(at);
      if (needles.some(([needle]) => needle.length > ending.length && needle.startsWith(ending))) return at;
    }
    return input.length;
  };

  return (input: string, isLast: boolean): { done: string; rest: string } => {
    const matches = needles.map(([needle, label]) => ({ needle, label, at: input.indexOf(needle) }));
    let end = isLast ? input.length : undecidedFrom(input, 0);
    let position = 0;
    let done = "";
    for (;;) {
      let first: (typeof matches)[number] | undefined;
      for (const match of matches) {
        if (match.at !== -1 && match.at < position) match.at = input.indexOf(match.needle, position);
        if (match.at !== -1 && match.at < (first?.at ?? end)) first = match;
      }
      if (!first) return { done: done + input.slice(position, end), rest: input.slice(end) };
      done += input.slice(position, first.at) + first.label;
      position = first.at + first.needle.length;
      if (position > end) end = undecidedFrom(input, position);
    }
  };
}
