// What a checkpoint can hold of a reply. LangGraph writes it without complaint, and fails only when it reads it back.
import { findArgumentExcess } from "../domain/call-arguments.js";
import { type JsonObject, nestsDeeperThan } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";

const RESERVED =
  'The arguments cannot hold a key "__proto__" or "__lc_escaped__", a key "lc" that is 1 or 2, a key "lg_name" that is "Send", or a number that is too large for JSON. Find another way.';

/** LangGraph takes such a value for an object of its own, or reads back another. */
const isReserved = (key: string, value: unknown): boolean =>
  key === "__proto__" ||
  key === "__lc_escaped__" ||
  (key === "lc" && (value === 1 || value === 2)) ||
  (key === "lg_name" && value === "Send") ||
  (typeof value === "number" && !Number.isFinite(value));

const holdsReserved = (value: unknown): boolean =>
  typeof value === "object" &&
  Object.entries(value ?? {}).some(([key, inner]) => isReserved(key, inner) || holdsReserved(inner));

export const breaksCheckpoint = (value: unknown): boolean =>
  nestsDeeperThan(value, LIMITS.executions.argumentDepth) || holdsReserved(value);

/** Why a call is stored without these arguments, and refused. */
export const findStorageObstacle = (args: JsonObject): string | undefined =>
  findArgumentExcess(args) ?? (holdsReserved(args) ? RESERVED : undefined);
