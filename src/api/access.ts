// Roles, tokens and the audit trail.
import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { jsonObjectSchema, time } from "./common.js";

/** Each role can do all that the ones before it can. */
export const ROLES = ["viewer", "submitter", "approver", "admin"] as const;

const roleSchema = z.enum(ROLES);

export const identitySchema = z.object({
  name: z.string().describe("Who acts. Tokens of one name count as one person."),
  role: roleSchema,
  org_id: z.string(),
  operator: z.boolean().describe("An admin of the local org, who alone may name paths and programs on a worker."),
  expires_at: time.optional().describe("When the sign-in ends. Other tokens do not expire."),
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
  expires_at: time.nullable().describe("Set on the token of a single sign-on."),
  revoked_at: time.nullable(),
});

export const newTokenSchema = tokenSchema.extend({ token: z.string().describe("The bearer token. Shown only once.") });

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

export type Role = (typeof ROLES)[number];
export type Identity = z.infer<typeof identitySchema>;
export type TokenRequest = z.infer<typeof tokenRequestSchema>;
export type Token = z.infer<typeof tokenSchema>;
export type NewToken = z.infer<typeof newTokenSchema>;
export type AuditEntry = z.infer<typeof auditEntrySchema>;
