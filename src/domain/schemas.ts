// The schemas that records share with the wire format, and how a schema refuses a value. Importing this loads zod.
import { z } from "zod";
import { type ErrorCode, HoldfastError } from "./errors.js";

/** Each issue with the path to it, on one line. Zod's `prettifyError` takes two lines for each. */
export const formatIssues = ({ issues }: z.ZodError): string =>
  issues.map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message)).join("; ");

/** Throws `<complaint>: <issues>.` where the value does not fit the schema. */
export function parseOrRefuse<Value>(
  schema: z.ZodType<Value>,
  value: unknown,
  code: ErrorCode,
  complaint: string,
): Value {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new HoldfastError(code, `${complaint}: ${formatIssues(parsed.error)}.`);
}

export const attachmentSchema = z.strictObject({
  name: z.string().regex(/^(?!\.\.?$)[^/\\\0]{1,200}$/, "Use a file name without a directory"),
  media_type: z.string().min(1).max(200),
  base64: z.base64(),
});
export type Attachment = z.infer<typeof attachmentSchema>;

export const actionSchema = z.enum(["approve", "skip", "reject", "approve_all", "answer"]);

export const exhibitSchema = z.object({
  title: z.string(),
  format: z.enum(["text", "diff"]),
  text: z.string(),
});
export type Exhibit = z.infer<typeof exhibitSchema>;
export type Action = z.infer<typeof actionSchema>;

/** What one model request consumed. `inputTokens` includes the cached ones. */
export interface ModelUsage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  /** Undefined when the model has no known price. */
  costUsd: number | undefined;
  /** The model and the size of its context. Given only where the request carried the main agent's whole conversation. */
  context?: { model: string; windowTokens: number };
}

export const usageSchema = z.object({
  steps: z.int().describe("Model requests."),
  input_tokens: z.int(),
  output_tokens: z.int(),
  cache_read_tokens: z.int(),
  cache_write_tokens: z.int(),
  cost_usd: z.number().describe("The cost of the requests whose model has a price."),
  unpriced_steps: z.int().describe("Requests whose model has no price, and which `cost_usd` leaves out."),
  context: z
    .object({ model: z.string(), tokens: z.int(), window_tokens: z.int() })
    .optional()
    .describe("The model of the last step, and how much of its context the conversation filled, if the engine says."),
});

export type Usage = z.infer<typeof usageSchema>;
