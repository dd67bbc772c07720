import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { time } from "./common.js";

export const planSchema = z.object({
  state: z
    .enum(["open", "approved", "sent_back", "replaced"])
    .describe("`replaced`: the session went on without a decision."),
  binding: z.string().describe("Names the plan's text, which is the execution's `result`."),
  decided_by: z.string().optional(),
  decided_at: time.optional(),
  edited: z.boolean().optional().describe("The approver changed the text. The next execution's message has theirs."),
  next_execution_id: z.string().optional().describe("The execution that followed it in the session."),
});
export type Plan = z.infer<typeof planSchema>;

export const planDecisionShape = {
  action: z.enum(["approve", "send_back"]).describe("Start the work, or ask for another plan."),
  binding: z.string().min(1).max(200),
  text: z
    .string()
    .max(LIMITS.executions.messageChars)
    .regex(/\S/, "The plan is empty")
    .optional()
    .describe("With `approve`: carry out this plan instead."),
  comment: z.string().max(LIMITS.executions.commentChars).optional().describe("For the agent. `send_back` needs one."),
};
