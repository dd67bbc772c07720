import { type Json, type JsonObject, nestsDeeperThan, pruneJson } from "./json.js";
import { LIMITS } from "./limits.js";

const { argumentChars, argumentDepth, argumentValues, jsonDepth } = LIMITS.executions;

export const ARGUMENTS_TOO_LONG = `Its arguments are over ${argumentChars} characters long; do the work in smaller calls.`;
export const ARGUMENTS_TOO_DEEP = `Its arguments are nested more than ${argumentDepth} levels deep; flatten them.`;
const TOO_MANY_VALUES = `Its arguments hold more than ${argumentValues} values; do the work in smaller calls.`;

const countValues = (value: Json): number =>
  typeof value === "object"
    ? Object.values(value ?? {}).reduce<number>((sum, inner) => sum + countValues(inner), 1)
    : 1;

/** Why a call with these arguments is refused, whatever its tool. */
export function findArgumentExcess(args: JsonObject): string | undefined {
  if (nestsDeeperThan(args, argumentDepth)) return ARGUMENTS_TOO_DEEP;
  if (countValues(args) > argumentValues) return TOO_MANY_VALUES;
  return JSON.stringify(args).length > argumentChars ? ARGUMENTS_TOO_LONG : undefined;
}

/** Arguments that can be digested and stored. Those that lose anything are still too deep to run. */
export const pruneArguments = (args: JsonObject): JsonObject => pruneJson(args, jsonDepth);
