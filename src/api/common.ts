// What the subjects of the wire format share. The server validates with the schemas; clients import only their types.
import { z } from "zod";
import { CALL_STATUS } from "../domain/call.js";
import { ERROR_STATUS, type ErrorCode } from "../domain/errors.js";
import type { JsonObject } from "../domain/json.js";

export const jsonObjectSchema = z.record(z.string(), z.unknown()) as z.ZodType<JsonObject>;
export const time = z.iso.datetime();
export const timeOrDay = z.union([z.iso.datetime({ offset: true }), z.iso.date()], {
  error: "Use a time like 2030-01-31T09:00:00Z",
});
export const callStatusSchema = z.enum([...new Set(Object.values(CALL_STATUS))]);
export const errorCodeSchema = z.enum(Object.keys(ERROR_STATUS) as [ErrorCode, ...ErrorCode[]]);
export const failureSchema = z.object({ code: errorCodeSchema, message: z.string() });

export interface Page<Item> {
  items: Item[];
  next_cursor: string | null;
}

export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string().describe("What happened and what to do."),
  code: errorCodeSchema,
});
export type Problem = z.infer<typeof problemSchema>;
