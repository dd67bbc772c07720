import { z } from "zod";
import { acpDefinitionSchema } from "./acp-definition.js";
import { LIMITS } from "./limits.js";
import { mcpServerDefinitionSchema } from "./mcp-definition.js";
import { shortNameSchema, variableNameSchema } from "./names.js";
import { policyDefinitionSchema } from "./policy-definition.js";
import { effortSchema } from "./provider-definition.js";
import { sandboxDefinitionSchema } from "./sandbox-definition.js";

export const DEFAULT_HARNESS = "deep-agent";

const model = z
  .string()
  .min(1)
  .max(LIMITS.agents.modelChars)
  .describe("`<provider>:<name>`, such as `anthropic:claude-sonnet-5-5`.");
const instructions = z.string().max(LIMITS.agents.instructionsChars).describe("Added to the system prompt.");

const limitsSchema = z.strictObject({
  max_steps: z
    .int()
    .positive()
    .optional()
    .describe(`Model requests, those of sub-agents included. Default ${LIMITS.executions.defaultSteps}.`),
  max_cost_usd: z.number().positive().optional().describe("In US dollars. The model must have a price."),
  max_wall_seconds: z
    .number()
    .positive()
    .max(LIMITS.agents.wallSeconds)
    .optional()
    .describe("Clock time from the start of the execution, waits for approval included."),
  command_timeout_seconds: z
    .number()
    .positive()
    .max(LIMITS.agents.commandTimeoutSeconds)
    .optional()
    .describe(`The deadline of each shell command. Default ${LIMITS.shell.defaultTimeoutSeconds}.`),
});

const subagentSchema = z.strictObject({
  description: z
    .string()
    .min(1)
    .max(LIMITS.agents.descriptionChars)
    .describe("Tells the main agent when to hand work to it."),
  instructions: instructions.optional(),
  model: model.optional(),
  effort: effortSchema.optional(),
});

const secretGrantSchema = z.strictObject({
  commands: z
    .array(z.string().min(1))
    .max(LIMITS.agents.secretReceivers)
    .optional()
    .describe("Command prefixes that receive the secret."),
  servers: z
    .array(shortNameSchema)
    .max(LIMITS.agents.secretReceivers)
    .optional()
    .describe("MCP servers that receive the secret."),
});

export const agentDefinitionSchema = z.strictObject({
  $schema: z.string().max(2000).optional(),
  name: z.string().min(1).max(LIMITS.agents.nameChars).optional().describe("A label."),
  harness: shortNameSchema.optional().describe("The engine: `deep-agent` (default), `cursor`, `acp` or a plugin's."),
  model: model.optional(),
  effort: effortSchema.optional(),
  instructions: instructions.optional(),
  mode: z.enum(["work", "plan"]).optional().describe("`plan` only reads. Default `work`."),
  policy: policyDefinitionSchema.optional().describe("What runs, waits or is refused. Default: every command waits."),
  sandbox: z.union([z.boolean(), sandboxDefinitionSchema]).optional().describe("`true` or settings turn it on."),
  limits: limitsSchema.optional().describe("Counted over the whole execution."),
  subagents: z.record(shortNameSchema, subagentSchema).optional().describe("Agents that it can hand work to."),
  skills: z
    .array(z.string().min(1).max(1000))
    .max(LIMITS.agents.skillDirectories)
    .optional()
    .describe("Workspace directories that hold skills."),
  secrets: z.record(variableNameSchema, secretGrantSchema).optional().describe("Who receives each secret."),
  mcp_servers: z.record(shortNameSchema, mcpServerDefinitionSchema).optional().describe("MCP servers by name."),
  acp: acpDefinitionSchema.optional().describe("Settings of the `acp` harness."),
  extensions: z.boolean().optional().describe("Lets the agent write tools and panels, which a person approves."),
});

export type AgentDefinition = z.infer<typeof agentDefinitionSchema>;
