import type { z } from "zod";
import { type ErrorCode, HoldfastError } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { checkValue, formatIssue, type ValueIssue } from "./user-file-faults.js";
import { type KeyPath, parseUserText } from "./user-file-syntax.js";
import { formatLineColumn, readUserText } from "./user-file-text.js";

/** A YAML or JSON file that a person wrote. */
export interface UserFile {
  /** A file of only comments is `{}`, and a key with no value is left out. */
  value: unknown;
  /** Checks a value that stands at `at` in the file. */
  parse<Value>(schema: z.ZodType<Value>, value: unknown, at?: KeyPath): Value;
  /** An error that names the file, line and column. */
  errorAt(fault: ValueIssue, code?: ErrorCode): HoldfastError;
}

export async function readUserFile<Value>(
  path: string,
  schema: z.ZodType<Value>,
  code: ErrorCode = "invalid_config",
): Promise<Value> {
  const file = await openUserFile(path, code);
  return file.parse(schema, file.value);
}

export async function openUserFile(path: string, code: ErrorCode): Promise<UserFile> {
  const text = await readUserText(path, code);
  const parsed = parseUserText(text, path);
  if ("message" in parsed) {
    throw new HoldfastError(
      code,
      `${path}:${formatLineColumn(text, parsed.offset)}: ${formatIssue({ ...parsed, path: [] })}`,
    );
  }
  const errorAt: UserFile["errorAt"] = (fault, faultCode = code) =>
    new HoldfastError(
      faultCode,
      `${path}:${formatLineColumn(text, parsed.offsetOf(fault.path))}: ${formatIssue(fault)}`,
    );

  const withoutEmptyKeys = (value: unknown, depth: number): unknown => {
    // A YAML alias can contain itself.
    if (depth > LIMITS.agents.fileDepth) throw errorAt({ path: [], message: "The file is nested too deeply" });
    if (Array.isArray(value)) return value.map((item) => withoutEmptyKeys(item, depth + 1));
    if (!isJsonObject(value)) return value;
    const filled = Object.entries(value).filter(([, inner]) => inner !== null);
    return Object.fromEntries(filled.map(([key, inner]) => [key, withoutEmptyKeys(inner, depth + 1)]));
  };

  return {
    value: withoutEmptyKeys(parsed.value ?? {}, 0),
    errorAt,
    parse(schema, value, at = []) {
      const checked = checkValue(schema, value);
      if ("value" in checked) return checked.value;
      throw errorAt({ path: [...at, ...checked.path], message: checked.message });
    },
  };
}
