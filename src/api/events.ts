import { z } from "zod";
import { actionSchema, usageSchema } from "../domain/schemas.js";
import { approvalSchema } from "./approvals.js";
import { failureSchema, jsonObjectSchema } from "./common.js";
import { phaseSchema, toolCallSchema } from "./executions.js";

const event = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.object({ type: z.literal(type), ...shape });

const parentCallId = z.string().optional().describe("The delegating call, when a sub-agent speaks.");

export const eventBodySchema = z.discriminatedUnion("type", [
  event("user.message", { text: z.string(), by: z.string() }).describe("The task, or a steering message; shortened."),
  event("execution.phase", { phase: phaseSchema, turn_seq: z.int() }).describe("The execution entered an open phase."),
  event("execution.ended", {
    phase: phaseSchema,
    result: z.string().nullable(),
    error: failureSchema.nullable(),
    usage: usageSchema,
  }).describe("Always the last event."),
  event("turn.recovered", {}).describe("A worker took over a turn that was cut off. Unfinished text starts again."),
  event("text.delta", { message_id: z.string(), text: z.string(), parent_call_id: parentCallId }).describe(
    "More of the model's text.",
  ),
  event("todos.updated", {
    todos: z.array(z.object({ content: z.string(), status: z.enum(["pending", "in_progress", "completed"]) })),
    parent_call_id: parentCallId,
  }).describe("The agent's to-do list changed."),
  event("model.retrying", { reason: z.string(), wait_ms: z.int() }).describe("A model request will be tried again."),
  event("notice", { text: z.string() }).describe("Something that Holdfast itself has to tell the person."),
  event("usage.updated", { usage: usageSchema }).describe("The tokens and the cost so far."),
  event("call.updated", { call: toolCallSchema }).describe("A call appeared or changed status."),
  event("call.output", { call_id: z.string(), text: z.string() }).describe("More of a running command's output."),
  event("approval.offered", { approval: approvalSchema }).describe("A held call waits for a decision."),
  event("approval.decided", {
    approval_id: z.string(),
    call_id: z.string(),
    action: z.enum([...actionSchema.options, "expire"]),
    state: approvalSchema.shape.state.describe("Still `open` where another approver is needed."),
    by: z.string(),
    comment: z.string().optional(),
    edited_args: jsonObjectSchema.optional().describe("What was approved in place of what was shown; shortened."),
  }).describe("Someone decided an approval, or it expired."),
  event("drift.accepted", { changed_paths: z.array(z.string()), by: z.string() }).describe(
    "Approved calls ran although the workspace had changed.",
  ),
]);

export type EventBody = z.infer<typeof eventBodySchema>;

/** Ids start at 1 and rise by one within an execution. */
export type ExecutionEvent = EventBody & { id: number; execution_id: string; at: string };

/** The events that an engine may report. The rest belong to the turn. */
export type EngineEvent = Extract<EventBody, { type: "text.delta" | "todos.updated" | "model.retrying" | "notice" }>;
