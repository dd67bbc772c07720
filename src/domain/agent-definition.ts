import { z } from "zod";
import { acpDefinitionSchema } from "./acp-definition.js";
import { mcpServerDefinitionSchema } from "./mcp-definition.js";
import { shortNameSchema, variableNameSchema } from "./names.js";
import { policyDefinitionSchema } from "./policy-definition.js";
import { effortSchema } from "./provider-definition.js";
import { sandboxDefinitionSchema } from "./sandbox-definition.js";

export const DEFAULT_HARNESS = "deep-agent";
export const DEFAULT_MAX_STEPS = 1000;
export const DEFAULT_COMMAND_TIMEOUT_SECONDS = 30 * 60;

const DAY_SECONDS = 24 * 60 * 60;

const model = z.string().min(1).max(200).describe("`<provider>:<name>`, such as `anthropic:claude-sonnet-5-5`.");
const instructions = z.string().max(200_000).describe("Added to the system prompt.");

const limitsSchema = z.strictObject({
  max_steps: z.int().positive().optional().describe("Model requests, those of sub-agents included. Default 1000."),
  max_cost_usd: z.number().positive().optional().describe("In US dollars. The model must have a price."),
  max_wall_seconds: z
    .number()
    .positive()
    .max(366 * DAY_SECONDS)
    .optional()
    .describe("Clock time from the start of the execution, waits for approval included."),
  command_timeout_seconds: z
    .number()
    .positive()
    .max(7 * DAY_SECONDS)
    .optional()
    .describe("The deadline of each shell command. Default 1800."),
});

const subagentSchema = z.strictObject({
  description: z.string().min(1).max(2000).describe("Tells the main agent when to hand work to it."),
  instructions: instructions.optional(),
  model: model.optional(),
  effort: effortSchema.optional(),
});

const secretGrantSchema = z.strictObject({
  commands: z.array(z.string().min(1)).max(100).optional().describe("Command prefixes that receive the secret."),
  servers: z.array(shortNameSchema).max(100).optional().describe("MCP servers that receive the secret."),
});

export const agentDefinitionSchema = z.strictObject({
  $schema: z.string().max(2000).optional(),
  name: z.string().min(1).max(200).optional().describe("A label."),
  harness: shortNameSchema.optional().describe("The engine: `deep-agent` (default), `cursor`, `acp` or a plugin's."),
  model: model.optional(),
  effort: effortSchema.optional(),
  instructions: instructions.optional(),
  mode: z.enum(["work", "plan"]).optional().describe("`plan` only reads. Default `work`."),
  policy: policyDefinitionSchema.optional().describe("What runs, waits or is refused. Default: every command waits."),
  sandbox: z.union([z.boolean(), sandboxDefinitionSchema]).optional().describe("`true` or settings turn it on."),
  limits: limitsSchema.optional().describe("Counted over the whole execution."),
  subagents: z.record(shortNameSchema, subagentSchema).optional().describe("Agents that it can hand work to."),
  skills: z.array(z.string().min(1).max(1000)).max(100).optional().describe("Workspace directories that hold skills."),
  secrets: z.record(variableNameSchema, secretGrantSchema).optional().describe("Who receives each secret."),
  mcp_servers: z.record(shortNameSchema, mcpServerDefinitionSchema).optional().describe("MCP servers by name."),
  acp: acpDefinitionSchema.optional().describe("Settings of the `acp` harness."),
  extensions: z.boolean().optional().describe("Lets the agent write tools and panels, which a person approves."),
});

export type AgentDefinition = z.infer<typeof agentDefinitionSchema>;
