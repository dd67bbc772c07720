import type { z } from "zod";
import { type ErrorCode, HoldfastError } from "./errors.js";

/** Each fault with the path to it, on one line. Zod's `prettifyError` takes two lines for each. */
export const faultsOf = ({ issues }: z.ZodError): string =>
  issues.map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message)).join("; ");

/** Throws `<complaint>: <faults>.` where the value does not fit the schema. */
export function parseOrRefuse<Value>(
  schema: z.ZodType<Value>,
  value: unknown,
  code: ErrorCode,
  complaint: string,
): Value {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new HoldfastError(code, `${complaint}: ${faultsOf(parsed.error)}.`);
}
