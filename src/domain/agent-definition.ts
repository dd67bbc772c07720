import { z } from "zod";
import { HOST_GROUP_NAMES, isHostEntry } from "./hosts.js";
import { LIMITS } from "./limits.js";
import { policyDefinitionSchema } from "./policy-definition.js";
import { effortSchema } from "./provider-definition.js";

const shortNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w-]{0,63}$/, "Use up to 64 letters, digits, dashes and underscores");

export const variableNameSchema = z.string().regex(/^[A-Za-z_]\w{0,127}$/, "Use an environment variable's name");

/** The agents whose own shell and file tools Holdfast knows how to switch off. */
export const ACP_PROFILES = ["opencode", "claude-code"] as const;

export type AcpProfileName = (typeof ACP_PROFILES)[number];

const acpDefinitionSchema = z.strictObject({
  agent: z.string().min(1).max(64).describe("A shipped profile, or an agent that the operator has listed."),
});

const acpWord = z
  .string()
  .max(10_000)
  .regex(/^[^\0]*$/, "Remove the NUL character");

const listedAgentSchema = z
  .strictObject({
    command: acpWord.min(1).describe("An absolute path, or a program on the PATH."),
    args: z.array(acpWord).max(100).optional().describe("Its arguments."),
    env: z.record(variableNameSchema, acpWord).optional().describe("Variables for its process."),
    profile: z.enum(ACP_PROFILES).optional().describe("The shipped profile that fits this command."),
    accept: z
      .literal("only-permission-requests-are-gated")
      .optional()
      .describe("Needed without a profile: whatever the agent does without asking is not gated."),
  })
  .refine(
    ({ profile, accept }) => (profile === undefined) !== (accept === undefined),
    "Give either a profile or accept: only-permission-requests-are-gated",
  );

export type ListedAcpAgent = z.infer<typeof listedAgentSchema>;

/** The operator's part. An agent definition can name a command, and never supply one. */
export const acpOperatorShape = {
  acp_agents: z
    .record(shortNameSchema, listedAgentSchema)
    .optional()
    .describe("ACP commands that agents may name in `acp.agent`."),
};

const serverText = z.string().max(65_536);
const serverSeconds = z.number().positive().max(LIMITS.mcp.timeoutSeconds);

const commonServerShape = {
  disabled: z.boolean().optional().describe("Leaves the server out."),
  connect_timeout_seconds: serverSeconds
    .optional()
    .describe(`To start, connect and list the tools. Default ${LIMITS.mcp.defaultConnectSeconds}.`),
  timeout_seconds: serverSeconds
    .optional()
    .describe(`The deadline of each call. Default ${LIMITS.mcp.defaultCallSeconds}.`),
};

const stdioServerSchema = z.strictObject({
  type: z.literal("stdio").optional().describe("May be left out."),
  command: serverText.min(1).describe("The program alone; its arguments go in `args`."),
  args: z.array(serverText).max(1000).optional().describe("Its arguments."),
  env: z
    .record(z.string().regex(/^[^=\0]+$/, "Use an environment variable's name"), serverText)
    .optional()
    .describe("Its variables."),
  cwd: serverText.min(1).optional().describe("Default: the workspace."),
  ...commonServerShape,
});

const httpServerSchema = z.strictObject({
  type: z
    .enum(["http", "streamable-http"], "Only stdio and streamable HTTP servers are supported; set it to http")
    .optional()
    .describe("May be left out."),
  url: serverText
    .regex(/^(?:https?:\/\/\S|\$\{)/, "Give a URL that starts with http:// or https://")
    .describe("Its address."),
  headers: z
    .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, "Use an HTTP header's name"), serverText)
    .optional()
    .describe("Sent with each request."),
  ...commonServerShape,
});

const unusableServerSchema = z.strictObject({
  unusable: serverText.describe(
    "Why an entry of a shared file cannot be used. Holdfast sets it, and shows it as a notice.",
  ),
  disabled: commonServerShape.disabled,
});

export const usableServerSchema = z.union([stdioServerSchema, httpServerSchema]);
const mcpServerDefinitionSchema = z.union([stdioServerSchema, httpServerSchema, unusableServerSchema]);

export type McpServerDefinition = z.infer<typeof mcpServerDefinitionSchema>;
export type UsableServerDefinition = z.infer<typeof usableServerSchema>;
export type StdioServerDefinition = z.infer<typeof stdioServerSchema>;
export type HttpServerDefinition = z.infer<typeof httpServerSchema>;

const sandboxPath = z
  .string()
  .min(1)
  .max(LIMITS.sandbox.pathChars)
  .refine((text) => !text.includes("\0"), "A path cannot hold a NUL character");

const sandboxHost = z
  .string()
  .refine(
    isHostEntry,
    `Give a host such as example.com, *.example.com, localhost:5432 or 10.0.0.5:8080, without a scheme or path; or one of the groups ${HOST_GROUP_NAMES.join(", ")}`,
  );

const sandboxDefinitionSchema = z.strictObject({
  hosts: z
    .array(sandboxHost)
    .max(LIMITS.sandbox.hosts)
    .optional()
    .describe("What commands may reach: `name`, `*.name`, `name:port`, `ip:port`, or a group such as `registries`."),
  network: z.boolean().optional().describe("Gives commands the whole network, with no list and no audit."),
  hidden: z
    .array(sandboxPath)
    .max(LIMITS.sandbox.paths)
    .optional()
    .describe("More files and directories to hide: absolute, under `~/`, or relative to the workspace."),
  read_only: z
    .array(sandboxPath)
    .max(LIMITS.sandbox.paths)
    .optional()
    .describe("More workspace paths that commands cannot change."),
});

export type SandboxDefinition = z.infer<typeof sandboxDefinitionSchema>;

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
  questions: z
    .boolean()
    .optional()
    .describe("Lets the agent ask a person and wait. Default: only where a person started the run."),
  policy: policyDefinitionSchema.optional().describe("What runs, waits or is refused. Default: every command waits."),
  sandbox: z.union([z.boolean(), sandboxDefinitionSchema]).optional().describe("`true` or settings turn it on."),
  setup: z
    .array(z.string().max(LIMITS.agents.setupCommandChars).regex(/\S/, "The command is empty"))
    .max(LIMITS.agents.setupCommands)
    .optional()
    .describe("Commands that prepare a new worktree or clone before the model starts. Policy judges each."),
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
