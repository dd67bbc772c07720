import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { actionSchema, exhibitSchema } from "../domain/schemas.js";
import { callStatusSchema, jsonObjectSchema, time } from "./common.js";

const explainedRule = { rule: z.string(), covers: z.string().describe("What the rule allows, in plain words.") };

export const checkoutShape = {
  repository: z
    .string()
    .nullable()
    .describe("The address that was cloned, or the path of the user's repository or directory."),
  branch: z
    .string()
    .nullable()
    .describe("The branch that was checked out when last seen, or else the `ref` asked for."),
};

export const approvalSchema = z.object({
  id: z.string(),
  execution_id: z.string(),
  session_id: z.string(),
  call_id: z.string(),
  reason: z.enum(["policy", "workspace_changed", "outcome_unknown", "question"]),
  tool: z.string(),
  args: jsonObjectSchema,
  cwd: z.string(),
  ...checkoutShape,
  message: z.string(),
  binding: z.string(),
  changed_paths: z.array(z.string()).optional(),
  exhibits: z
    .array(exhibitSchema)
    .optional()
    .describe("What the arguments only name, such as an extension's source. Show all of it: the binding covers it."),
  explanation: z.string().describe("Why the call is held."),
  rationale: z.string().optional().describe("What the agent said when it made the call."),
  suggested_rule: z.string().optional().describe("The rules that `always_allow` would store, one to a line."),
  suggested_rules: z.array(z.object(explainedRule)).optional().describe("The same rules, with what each covers."),
  can_approve_all: z.boolean(),
  approvals_needed: z.int(),
  approved_by: z.array(z.string()),
  state: z.enum(["open", "approved", "answered", "skipped", "rejected", "expired", "replaced", "cancelled"]),
  created_at: time,
  expires_at: time.optional(),
});

export const decidedApprovalSchema = approvalSchema.extend({
  edited_args: jsonObjectSchema.optional().describe("What was approved in place of `args`."),
  decisions: z
    .array(
      z.object({
        action: z.enum([...actionSchema.options, "expire"]),
        by: z.string(),
        by_you: z.boolean().describe("Whether the caller made it."),
        edited: z.boolean().optional(),
        comment: z.string().optional(),
        at: time,
      }),
    )
    .describe("Oldest first."),
});
export type DecidedApproval = z.infer<typeof decidedApprovalSchema>;

export const approvalReportSchema = decidedApprovalSchema.extend({
  call_status: callStatusSchema,
  exit_code: z.int().optional(),
  next_approval_id: z.string().optional().describe("The approval under which the call was asked again."),
  waiting_for: z.string().optional().describe("Why the call has not started, though it is approved."),
});
export type ApprovalReport = z.infer<typeof approvalReportSchema>;

export const decisionSchema = z.strictObject({
  action: actionSchema,
  binding: z.string().min(1).max(200),
  comment: z.string().max(LIMITS.executions.commentChars).optional().describe("With `answer`: the answer."),
  args: jsonObjectSchema.optional().describe("With `approve`: run these arguments instead."),
  accept_drift: z.boolean().optional().describe("Stop asking again when the workspace changes, for this execution."),
  always_allow: z.boolean().optional().describe("With `approve`: also store the approval's `suggested_rules`."),
});
export type Approval = z.infer<typeof approvalSchema>;
export type Decision = z.infer<typeof decisionSchema>;

export const ruleSchema = z.object({
  id: z.string(),
  ...explainedRule,
  scope: z.string().describe("The workspace or repository in which the rule holds."),
  created_by: z.string(),
  created_at: time,
});
export type RememberedRule = z.infer<typeof ruleSchema>;
