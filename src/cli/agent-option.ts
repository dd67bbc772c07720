import { existsSync } from "node:fs";
import type { AgentDefinition, Client } from "../client/index.js";

export const isStoredAgent = (word: string): boolean => /^(agt|ain)_\w*$/.test(word) && !existsSync(word);

/** Loaded on demand: the schema, YAML and the shell parser are not needed to call the API. */
export async function readAgentFile(path: string): Promise<AgentDefinition> {
  return (await import("../control/agent-file.js")).loadAgentFile(path);
}

/** The definition behind an agent's or an instance's id. */
export async function storedDefinitionOf(client: Client, id: string): Promise<AgentDefinition> {
  const agentId = id.startsWith("ain_") ? (await client.instances.get(id)).agent_id : id;
  return (await client.agents.get(agentId)).definition;
}
