import { z } from "zod";
import { PRESET_NAMES } from "../domain/presets.js";
import { executionSchema, executionSummarySchema } from "./executions.js";
import { forkSchema } from "./review.js";

export const sessionSchema = z
  .object({
    id: z.string(),
    in_place: z.boolean().describe("Whether it works in a directory of the user's, and not in one of its own."),
    model: executionSchema.shape.model,
    mode: executionSchema.shape.mode,
    preset: z.enum(PRESET_NAMES).nullable().describe("Null for a stored agent, which keeps its own policy."),
    fork: z
      .object({
        history: z
          .array(executionSummarySchema.pick({ id: true, session_id: true, title: true }))
          .describe("The executions whose conversation it began with, oldest first, unless they have been deleted."),
        left_out: forkSchema.shape.left_out,
      })
      .nullable(),
  })
  .describe("`model`, `mode` and `preset` are what its next execution gets, unless the request says otherwise.");

export type Session = z.infer<typeof sessionSchema>;
