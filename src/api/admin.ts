// Wire shapes for tokens, stored agents, instances, rules and the audit trail.

import { z } from "zod";
import { agentDefinitionSchema, variableNameSchema } from "../domain/agent-definition.js";
import { LIMITS } from "../domain/limits.js";
import { approvalSchema, errorCodeSchema, executionSummarySchema, jsonObjectSchema } from "./executions.js";

/** Each role can do all that the ones before it can. */
export const ROLES = ["viewer", "submitter", "approver", "admin"] as const;

const time = z.iso.datetime();
const roleSchema = z.enum(ROLES);
const label = z.string().min(1).max(200);

export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string().describe("What happened and what to do."),
  code: errorCodeSchema,
});

export const identitySchema = z.object({
  name: z.string().describe("Who acts. Tokens of one name count as one person."),
  role: roleSchema,
  org_id: z.string(),
  operator: z.boolean().describe("An admin of the local org, who alone may name paths and programs on a worker."),
});

export const tokenRequestSchema = z.strictObject({
  name: z
    .string()
    .regex(
      new RegExp(String.raw`^[A-Za-z0-9][\w.@+-]{0,${LIMITS.api.tokenNameChars - 1}}$`),
      `Use up to ${LIMITS.api.tokenNameChars} letters, digits and . _ @ + -`,
    ),
  role: roleSchema,
  org_id: z
    .string()
    .regex(/^org_[a-z0-9][a-z0-9_-]{0,59}$/, "Use org_ and up to 60 lower-case letters, digits, dashes and underscores")
    .optional()
    .describe("Operators only: make the token for this org, which exists from then on."),
});

export const tokenSchema = z.object({
  id: z.string(),
  name: z.string(),
  role: roleSchema,
  org_id: z.string(),
  created_by: z.string(),
  created_at: time,
  revoked_at: time.nullable(),
});

export const newTokenSchema = tokenSchema.extend({ token: z.string().describe("The bearer token. Shown only once.") });

export const agentRequestSchema = z.strictObject({ definition: agentDefinitionSchema });

export const agentSchema = z.object({
  id: z.string(),
  name: z.string(),
  definition: agentDefinitionSchema,
  created_at: time,
  updated_at: time,
});

const value = z
  .string()
  .max(LIMITS.executions.variableChars)
  .regex(/^[^\0]*$/, "An environment variable cannot hold a NUL character");

export const instanceRequestSchema = z.strictObject({
  agent_id: label,
  name: label.optional(),
  variables: z.record(variableNameSchema, value).optional(),
  secrets: z.record(variableNameSchema, value.min(1)).optional().describe("Encrypted at rest and never sent back."),
});

export const instanceChangeSchema = z.strictObject({
  name: label.optional(),
  variables: z.record(variableNameSchema, value.nullable()).optional().describe("Merged in; null removes one."),
  secrets: z.record(variableNameSchema, value.min(1).nullable()).optional().describe("Merged in; null removes one."),
});

export const instanceSchema = z.object({
  id: z.string(),
  agent_id: z.string(),
  name: z.string(),
  variables: z.record(z.string(), z.string()),
  secret_names: z.array(z.string()),
  created_at: time,
  updated_at: time,
});

export const ruleSchema = z.object({
  id: z.string(),
  rule: z.string(),
  scope: z.string().describe("The workspace or repository in which the rule holds."),
  created_by: z.string(),
  created_at: time,
});

export const outputPageSchema = z.object({
  text: z.string(),
  offset: z.int(),
  next_offset: z.int().nullable().describe("Where the next page starts, in bytes; null after the last."),
  size: z.int().describe("The size of the stored output, in bytes."),
});

export const auditEntrySchema = z.object({
  id: z.string(),
  at: time,
  by: z.string(),
  action: z.string().describe("A decision's action, `expire`, `submit`, `keep`, `discard`, `create_token` and so on."),
  execution_id: z.string().optional(),
  approval_id: z.string().optional(),
  binding: z.string().optional(),
  details: jsonObjectSchema.describe("What was acted on: for a decision, the call as shown, any edit and the comment."),
  outcome: jsonObjectSchema.optional().describe("What had come of it at the time of the export."),
});

export const noticeSchema = z.object({
  type: z.enum(["execution.waiting", "execution.ended"]),
  timestamp: time,
  data: z.object({
    url: z.string().describe("The control plane's page."),
    execution: executionSummarySchema,
    approvals: z
      .array(approvalSchema.pick({ id: true, reason: true, tool: true, cwd: true, message: true }))
      .describe("What is waiting, with long messages shortened."),
  }),
});

export const webhookDefinitionSchema = z
  .strictObject({
    url: z
      .url({ protocol: /^https?$/, error: "Use an http or https address" })
      .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), "Leave the user and password out of the address")
      .describe("Receives a POST. Redirects are not followed."),
    secret: z
      .string()
      .regex(/^whsec_[A-Za-z0-9+/]{32,86}={0,2}$/, "Use whsec_ and 24 to 64 random bytes in base64")
      .optional()
      .describe("Signs each request by the Standard Webhooks scheme. Only the `slack` format can do without."),
    format: z.enum(["json", "slack"]).optional().describe("Default `json`."),
    events: z
      .array(z.enum(["waiting", "ended"]))
      .min(1)
      .optional()
      .describe("Default: both."),
    org_id: z.string().min(1).optional().describe("The org whose executions it hears of. Default: the local org."),
  })
  .refine(({ secret, format }) => secret !== undefined || format === "slack", {
    path: ["secret"],
    error: "A json webhook needs a secret",
  });

export type Role = (typeof ROLES)[number];
export type Problem = z.infer<typeof problemSchema>;
export type Identity = z.infer<typeof identitySchema>;
export type TokenRequest = z.infer<typeof tokenRequestSchema>;
export type Token = z.infer<typeof tokenSchema>;
export type NewToken = z.infer<typeof newTokenSchema>;
export type Agent = z.infer<typeof agentSchema>;
export type InstanceRequest = z.infer<typeof instanceRequestSchema>;
export type InstanceChange = z.infer<typeof instanceChangeSchema>;
export type Instance = z.infer<typeof instanceSchema>;
export type RememberedRule = z.infer<typeof ruleSchema>;
export type OutputPage = z.infer<typeof outputPageSchema>;
export type AuditEntry = z.infer<typeof auditEntrySchema>;
export type WebhookDefinition = z.infer<typeof webhookDefinitionSchema>;
export type Notice = z.infer<typeof noticeSchema>;
