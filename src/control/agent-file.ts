import { openUserFile } from "../config/user-file.js";
import { formatIssue, parseInline, type ValueIssue } from "../config/validation.js";
import { type AgentDefinition, agentDefinitionSchema } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import { compilePolicy } from "../policy/policy.js";
import { RuleError } from "../policy/rule.js";
import { serversAt } from "./agent-file-servers.js";

const SERVER_KEYS = ["mcp_servers", "mcpServers"];

export async function loadAgentFile(path: string): Promise<AgentDefinition> {
  const file = await openUserFile(path, "invalid_agent");
  let { value } = file;
  if (isJsonObject(value)) {
    const { mcp_servers: _own, mcpServers: _borrowed, ...rest } = value;
    const [key, second] = Object.keys(value).filter((each) => SERVER_KEYS.includes(each));
    if (second) throw file.errorAt({ path: [second], message: `This repeats ${key}; keep one of the two` });
    if (key) value = { ...rest, mcp_servers: await serversAt(file, { path, key }) };
  }
  const agent = file.parse(agentDefinitionSchema, value);
  const fault = await ruleFaultOf(agent);
  if (fault) throw file.errorAt(fault, "invalid_policy");
  return agent;
}

/** Checks a definition that came without a file, rules included. */
export async function parseAgentDefinition(input: unknown): Promise<AgentDefinition> {
  const agent = parseInline(agentDefinitionSchema, input, { code: "invalid_agent", subject: "The agent" });
  const fault = await ruleFaultOf(agent);
  if (fault) throw new HoldfastError("invalid_policy", `The agent is not valid: ${formatIssue(fault)}`);
  return agent;
}

async function ruleFaultOf(agent: AgentDefinition): Promise<ValueIssue | undefined> {
  const parts = [
    { at: ["policy"], sources: { agent: agent.policy } },
    // The commands that receive a secret are written like allow rules.
    ...Object.entries(agent.secrets ?? {}).map(([name, grant]) => ({
      at: ["secrets", name, "commands"],
      sources: { remembered: grant.commands },
    })),
  ];
  for (const { at, sources } of parts) {
    try {
      await compilePolicy(sources);
    } catch (error) {
      if (!(error instanceof RuleError)) throw error;
      return { path: [...at, ...error.path], message: error.message };
    }
  }
  return undefined;
}
