// What lists of executions and of approvals can be narrowed by. All that is given must hold.
import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { approvalSchema } from "./approvals.js";
import { timeOrDay } from "./common.js";
import { phaseSchema } from "./executions.js";

const text = z.string().max(LIMITS.api.searchChars).optional();

const searchSchema = z.object({
  q: text.describe(
    "Plain text, in any letter case. Each word must be part of the task, a command, the directory or the repository.",
  ),
  repository: text.describe("Part of the repository's address or the directory's path, in any letter case."),
  branch: text.describe("The whole name, in any letter case."),
  person: text.describe("The whole name of whoever submitted the task, in any letter case."),
  since: timeOrDay.optional().describe("Only those made from this time or UTC day on."),
  before: timeOrDay.optional().describe("Only those made before this time or UTC day."),
});

export const executionFilterSchema = searchSchema.extend({
  phase: z
    .union([phaseSchema, z.array(phaseSchema)], { error: `Use one of ${phaseSchema.options.join(", ")}` })
    .optional()
    .describe("Give it more than once for those in any of several phases."),
});

export const approvalFilterSchema = searchSchema.extend({ reason: approvalSchema.shape.reason.optional() });

export type Search = z.infer<typeof searchSchema>;
export type ExecutionFilter = z.infer<typeof executionFilterSchema>;
export type ApprovalFilter = z.infer<typeof approvalFilterSchema>;
