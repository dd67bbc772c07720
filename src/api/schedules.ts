import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { failureSchema, time } from "./common.js";
import { executionRequestSchema, phaseSchema } from "./executions.js";

export function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

const overlapSchema = z
  .enum(["skip", "queue", "replace", "allow"])
  .describe("What happens when a run is due while an earlier one is open.");

export const scheduleRequestSchema = z.strictObject({
  name: z
    .string()
    .regex(
      new RegExp(`^(?!sch_)[a-z0-9][a-z0-9._-]{0,${LIMITS.schedules.nameChars - 1}}$`),
      `Use up to ${LIMITS.schedules.nameChars} lower-case letters, digits and . _ -`,
    ),
  cron: z
    .string()
    .regex(
      new RegExp(String.raw`^[\w*/,@?=+\s-]{1,${LIMITS.schedules.cronChars}}$`),
      'Use a cron expression such as "0 9 * * MON-FRI", "@daily" or "@every 90m"',
    ),
  time_zone: z
    .string()
    .max(100)
    .refine(isTimeZone, "Use a name such as Europe/Paris")
    .optional()
    .describe("Default: the `CRON_TZ=` that `cron` begins with, or UTC."),
  overlap: overlapSchema.optional().describe("Default: `skip`."),
  request: executionRequestSchema
    .omit({ session_id: true, questions: true })
    .describe("What each run submits, in a new session. Its `environment` is kept, encrypted, with the schedule."),
});

export const scheduleSchema = z.object({
  id: z.string(),
  name: z.string(),
  cron: z.string(),
  time_zone: z.string(),
  overlap: overlapSchema,
  paused: z.boolean(),
  title: z.string().describe("The start of the message."),
  created_by: z.string().describe("Each run is submitted in this name, and with the role that it then has."),
  created_at: time,
  next_runs: z.array(time).describe("Empty while the schedule is paused, or Temporal does not answer."),
  last_due: z
    .object({
      at: time,
      outcome: z.enum(["pending", "started", "skipped", "failed"]),
      error: failureSchema.nullable(),
    })
    .nullable()
    .describe("What came of the latest time at which a run was due."),
  runs: z
    .array(z.object({ execution_id: z.string(), due_at: time, phase: phaseSchema }))
    .describe(`The latest ${LIMITS.schedules.shownRuns}.`),
});

export type ScheduleRequest = z.infer<typeof scheduleRequestSchema>;
export type Schedule = z.infer<typeof scheduleSchema>;
