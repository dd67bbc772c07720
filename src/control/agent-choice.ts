import type { ExecutionRequest } from "../api/executions.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import {
  findAgent,
  findDefaultInstance,
  findInstance,
  findStoredAgent,
  insertAgent,
  insertInstance,
  loadAgent,
  loadInstance,
} from "../store/agents.js";
import { resolveId } from "../store/lookup.js";
import type { InstanceRecord } from "../store/records.js";
import { loadSession } from "../store/sessions.js";
import type { Reader, Transaction } from "../store/store.js";
import type { Caller } from "./control.js";

/** The agent that an execution will run. What has no record yet gets one when the execution is stored. */
export interface AgentChoice {
  definition: AgentDefinition;
  agentId?: string;
  instance?: InstanceRecord;
}

async function chooseAgentById(reader: Reader, agentId: string, instance?: InstanceRecord): Promise<AgentChoice> {
  const agent = await loadAgent(reader, agentId);
  if (agent.deletedAt || instance?.deletedAt) {
    const deleted = agent.deletedAt ? `Agent ${agent.id}` : `Agent instance ${instance?.id}`;
    throw new HoldfastError("not_found", `${deleted} has been deleted; name another agent.`);
  }

  return {
    definition: agent.definition,
    agentId,
    instance: instance ?? (await findDefaultInstance(reader, agentId)),
  };
}

export async function chooseInstance(reader: Reader, instanceId: string): Promise<AgentChoice> {
  const instance = await loadInstance(reader, instanceId);
  return chooseAgentById(reader, instance.agentId, instance);
}

export async function chooseAgent(
  reader: Reader,
  orgId: string,
  agent: ExecutionRequest["agent"],
): Promise<AgentChoice> {
  if (typeof agent !== "string") return { definition: agent ?? {} };
  if (/^ain_/i.test(agent)) return chooseInstance(reader, (await findInstance(reader, orgId, agent)).id);
  return chooseAgentById(reader, (await findAgent(reader, orgId, agent)).id);
}

export async function recordChoice(
  tx: Transaction,
  orgId: string,
  choice: AgentChoice,
): Promise<{ agentId: string; instanceId: string }> {
  const common = { orgId, name: null, createdAt: tx.now, updatedAt: tx.now, deletedAt: null };
  const agentId = choice.agentId ?? tx.newId("agt");
  if (!choice.agentId) await insertAgent(tx, { ...common, id: agentId, definition: choice.definition });
  const instanceId = choice.instance?.id ?? tx.newId("ain");
  if (!choice.instance)
    await insertInstance(tx, { ...common, id: instanceId, agentId, variables: {}, sealedSecrets: null });
  return { agentId, instanceId };
}

/** A submitter may leave a plan mode that they asked for, but not one that an admin stored with the agent. */
export async function checkMayLeavePlanMode(reader: Reader, caller: Caller, request: ExecutionRequest): Promise<void> {
  if (caller.role === "admin" || request.mode !== "work" || request.session_id === undefined) return;
  const session = await loadSession(reader, await resolveId(reader, "sessions", caller.orgId, request.session_id));
  const { agentId, definition } = await (request.agent === undefined
    ? chooseInstance(reader, session.instanceId)
    : chooseAgent(reader, caller.orgId, request.agent));
  if (!agentId || definition.mode !== "plan") return;
  if (!(await findStoredAgent(reader, caller.orgId, { id: agentId }))) return;
  throw new HoldfastError("forbidden", "This stored agent only plans, and only an admin may lift that; name another.");
}
