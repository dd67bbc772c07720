export type Json = string | number | boolean | null | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** JSON with sorted keys, so that equal values give equal bytes in any process. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_key, inner: unknown) =>
    isJsonObject(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1))) : inner,
  );
}

/** Undefined where the text is not JSON. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const isContainer = (value: unknown): value is object => typeof value === "object" && value !== null;

/** Whether more than `levels` lists and objects lie inside one another. It looks no deeper than that. */
export const nestsDeeperThan = (value: unknown, levels: number): boolean =>
  isContainer(value) && (levels === 0 || Object.values(value).some((inner) => nestsDeeperThan(inner, levels - 1)));

/**
 * Replaces what lies below `levels` with a note. `JSON.parse` reads any depth, but `JSON.stringify` and every other
 * recursive walk overflow the stack, so JSON from outside passes through here first.
 */
export function pruneJson<Value>(value: Value, levels: number): Value {
  const prune = (inner: unknown, left: number): unknown => {
    if (!isContainer(inner)) return inner;
    if (left === 0) return "[left out: nested too deeply]";
    if (Array.isArray(inner)) return inner.map((item) => prune(item, left - 1));
    return Object.fromEntries(Object.entries(inner).map(([key, item]) => [key, prune(item, left - 1)]));
  };
  return nestsDeeperThan(value, levels) ? (prune(value, levels) as Value) : value;
}
