import { z } from "zod";
import { agentDefinitionSchema } from "../domain/agent-definition.js";
import { ENDED_PHASES, OPEN_PHASES } from "../domain/execution.js";
import type { Json } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { PRESET_NAMES } from "../domain/presets.js";
import { attachmentSchema, usageSchema } from "../domain/schemas.js";
import { approvalSchema, checkoutShape } from "./approvals.js";
import { callStatusSchema, failureSchema, jsonObjectSchema, time } from "./common.js";
import { planDecisionShape, planSchema } from "./plans.js";

// Bodies have been through JSON.parse, so their values need no second check.
const jsonSchema = z.unknown() as z.ZodType<Json>;

const modeSchema = z.enum(["work", "plan"]);
const shortText = z.string().min(1).max(LIMITS.executions.locationChars);
const message = z.string().max(LIMITS.executions.messageChars).regex(/\S/, "The message is empty");

export const phaseSchema = z.enum([...OPEN_PHASES, ...ENDED_PHASES]);

export const toolCallSchema = z.object({
  id: z.string(),
  parent_call_id: z.string().optional().describe("The delegating call, when a sub-agent made this one."),
  tool: z.string(),
  args: jsonObjectSchema.describe("As edited, if they were. Long strings are shortened here, never in an approval."),
  message: z.string().describe("One line that says what the call does."),
  status: callStatusSchema,
  edited: z.boolean().optional(),
  original_args: jsonObjectSchema.optional().describe("As the model made them, if they were edited."),
  background: z
    .enum(["running", "exited", "stopped", "unknown"])
    .optional()
    .describe("How a background command stands. Its call completes as it starts, and gets `exit_code` at its end."),
  exit_code: z.int().optional(),
  output: z.string().optional().describe("The head and tail of the result."),
  output_bytes: z.int().optional().describe("The true size of a command's output."),
});

const workspaceRequestSchema = z.union([
  z.strictObject({
    path: shortText,
    worktree: z.boolean().optional().describe("Work on a branch, in a new checkout of the repository at `path`."),
  }),
  z.strictObject({ repo: shortText, ref: shortText.optional() }),
]);

const waitingForSchema = z.object({
  reason: z.enum(["directory", "session", "model", "agent", "host", "slot", "worker"]),
  execution_id: z.string().optional().describe("The execution that is in the way."),
  until: time.optional().describe("When the wait ends at the latest."),
  message: z.string(),
});
export type WaitingFor = z.infer<typeof waitingForSchema>;

export const executionSummarySchema = z.object({
  id: z.string(),
  session_id: z.string(),
  phase: phaseSchema,
  turn_seq: z.int(),
  title: z.string().describe("The start of the user's message."),
  harness: z.string(),
  workspace: z.object({
    path: z.string().optional(),
    repo: z.string().optional(),
    ref: z.string().optional(),
    worktree: z
      .object({ source: z.string().describe("The directory that it was started from."), branch: z.string() })
      .optional(),
  }),
  ...checkoutShape,
  requested: z.enum(["pause", "cancel"]).nullable().describe("A pause or cancel that a person has asked for."),
  waiting_for: waitingForSchema.nullable().describe("What keeps it from its next turn, unless that is a person."),
  submitted_by: z.string(),
  error: failureSchema.nullable(),
  usage: usageSchema,
  created_at: time,
  ended_at: time.nullable(),
});

export const executionSchema = executionSummarySchema.extend({
  model: z.string().nullable().describe("The model that its request, session or agent names, if any does."),
  mode: modeSchema,
  pending_approvals: z.array(approvalSchema),
  tool_calls: z.array(toolCallSchema).describe(`The latest ${LIMITS.executions.shownCalls}.`),
  background_commands: z
    .array(z.object({ call_id: z.string(), title: z.string(), started_at: time }))
    .describe("Those that are running."),
  result: z.string().nullable(),
  output: jsonSchema.optional().describe("The structured result, when `output_schema` was given."),
  plan: planSchema.nullable().describe("Set once it has completed in plan mode. The plan's text is `result`."),
  last_event_id: z.int(),
});

export const executionRequestSchema = z.strictObject({
  message,
  session_id: shortText.optional(),
  workspace: workspaceRequestSchema.optional(),
  agent: z
    .union([shortText, agentDefinitionSchema])
    .optional()
    .describe("An agent's or instance's id or name, or a definition."),
  model: z
    .string()
    .min(1)
    .max(LIMITS.agents.modelChars)
    .optional()
    .describe("Outranks the agent's model, for the rest of the session."),
  mode: modeSchema.optional().describe("Outranks the agent's mode, for the rest of the session."),
  preset: z
    .enum(PRESET_NAMES)
    .optional()
    .describe("Replaces the agent's preset, for the rest of the session. Not for a stored agent."),
  questions: z
    .boolean()
    .optional()
    .describe("Whether a person is there to answer `ask_user`. An agent with `questions: false` never asks."),
  agent_file: shortText.optional().describe("Where the definition was read from. The agent cannot change it unasked."),
  attachments: z.array(attachmentSchema).max(LIMITS.executions.attachments).optional(),
  output_schema: jsonObjectSchema.optional().describe("A JSON Schema that the result must satisfy."),
  environment: z
    .record(z.string().max(128), z.string().max(LIMITS.executions.variableChars))
    .optional()
    .describe("The caller's PATH and provider variables. Kept encrypted while the execution or its plan is open."),
});

export const interruptRequestSchema = z.strictObject({
  call_id: shortText.optional().describe("Only this call, which may be a background command. Default: what runs now."),
});

export const planDecisionSchema = z.strictObject({
  ...planDecisionShape,
  ...executionRequestSchema.pick({ model: true, preset: true, environment: true }).shape,
});
export type PlanDecision = z.infer<typeof planDecisionSchema>;

export const steerRequestSchema = z.strictObject({ message });
export type ToolCall = z.infer<typeof toolCallSchema>;
export type WorkspaceRequest = z.infer<typeof workspaceRequestSchema>;
export type ExecutionRequest = z.infer<typeof executionRequestSchema>;
export type ExecutionSummary = z.infer<typeof executionSummarySchema>;
export type Execution = z.infer<typeof executionSchema>;

export const outputPageSchema = z.object({
  text: z.string(),
  offset: z.int(),
  next_offset: z.int().nullable().describe("Where the next page starts, in bytes; null after the last."),
  size: z.int().describe("The size of the stored output, in bytes."),
});
export type OutputPage = z.infer<typeof outputPageSchema>;
