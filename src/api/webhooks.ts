import { z } from "zod";
import { approvalSchema } from "./approvals.js";
import { time } from "./common.js";
import { executionSummarySchema } from "./executions.js";

export const noticeSchema = z.object({
  type: z.enum(["execution.waiting", "execution.ended"]),
  timestamp: time,
  data: z.object({
    url: z.string().describe("The control plane's page."),
    execution: executionSummarySchema,
    result: z.string().nullable().describe("The final text of an execution that completed, shortened if it is long."),
    approvals: z
      .array(approvalSchema.pick({ id: true, reason: true, tool: true, cwd: true, message: true }))
      .describe("What is waiting, with long messages shortened."),
  }),
});

export const receiverUrlSchema = z
  .url({ protocol: /^https?$/, error: "Use an http or https address" })
  .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), "Leave the user and password out of the address");

export const audienceShape = {
  events: z
    .array(z.enum(["waiting", "ended"]))
    .min(1)
    .optional()
    .describe("Default: both."),
  org_id: z.string().min(1).optional().describe("The org whose executions it hears of. Default: the local org."),
};

export const webhookDefinitionSchema = z
  .strictObject({
    url: receiverUrlSchema.describe("Receives a POST. Redirects are not followed."),
    secret: z
      .string()
      .regex(/^whsec_[A-Za-z0-9+/]{32,86}={0,2}$/, "Use whsec_ and 24 to 64 random bytes in base64")
      .optional()
      .describe("Signs each request by the Standard Webhooks scheme. Only the `slack` format can do without."),
    format: z.enum(["json", "slack"]).optional().describe("Default `json`."),
    ...audienceShape,
  })
  .refine(({ secret, format }) => secret !== undefined || format === "slack", {
    path: ["secret"],
    error: "A json webhook needs a secret",
  });
export type WebhookDefinition = z.infer<typeof webhookDefinitionSchema>;
export type Notice = z.infer<typeof noticeSchema>;
