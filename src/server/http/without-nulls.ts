import { z } from "zod";
import { isJsonObject } from "../../domain/json.js";

/**
 * Many languages write an unset field as null, so a field that `schema` names is read as absent then.
 * A null that is data stays: in a call's arguments, in a JSON Schema, or as the value of a variable to remove.
 */
export function withoutNulls(schema: z.core.$ZodType | undefined, value: unknown): unknown {
  if (schema instanceof z.ZodOptional) return withoutNulls(schema.unwrap(), value);
  if (schema instanceof z.ZodUnion) return schema.options.reduce((rest, option) => withoutNulls(option, rest), value);
  if (schema instanceof z.ZodArray && Array.isArray(value)) return value.map((it) => withoutNulls(schema.element, it));
  if (!isJsonObject(value) || !(schema instanceof z.ZodObject || schema instanceof z.ZodRecord)) return value;
  const entries = Object.entries(value).flatMap(([key, inner]) => {
    if (schema instanceof z.ZodRecord) return [[key, withoutNulls(schema.valueType, inner)]];
    if (!Object.hasOwn(schema.shape, key)) return [[key, inner]];
    return inner === null ? [] : [[key, withoutNulls(schema.shape[key], inner)]];
  });
  return Object.fromEntries(entries);
}
