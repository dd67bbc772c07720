import { z } from "zod";
import { agentDefinitionSchema, variableNameSchema } from "../domain/agent-definition.js";
import { LIMITS } from "../domain/limits.js";
import { time } from "./common.js";

const label = z.string().min(1).max(200);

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
export type Agent = z.infer<typeof agentSchema>;
export type InstanceRequest = z.infer<typeof instanceRequestSchema>;
export type InstanceChange = z.infer<typeof instanceChangeSchema>;
export type Instance = z.infer<typeof instanceSchema>;
