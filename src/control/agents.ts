import type { Agent } from "../api/agents.js";
import type { ExecutionRequest } from "../api/executions.js";
import { loadOperatorFile, type OperatorFile } from "../config/operator-file.js";
import { type AgentDefinition, DEFAULT_HARNESS } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import { computeDigest } from "../domain/ids.js";
import { applyPreset, type Preset } from "../domain/presets.js";
import { chooseHarness } from "../harness/catalog.js";
import { parseModel } from "../models/spec.js";
import {
  findAgent,
  findDefaultInstance,
  findInstance,
  findSpelling,
  findStoredAgent,
  findStoredInstanceId,
  insertAgent,
  insertInstance,
  listInstanceIdsByName,
  listStoredAgents,
  loadAgent,
  loadInstance,
  updateAgent,
} from "../store/agents.js";
import { onlyNamed } from "../store/lookup.js";
import type { AgentRecord, InstanceRecord, PageRange } from "../store/records.js";
import type { Reader, Transaction } from "../store/store.js";
import { encryptServerTokens } from "../store/vault.js";
import { checkDefinition } from "./access.js";
import { parseAgentDefinition } from "./agent-file.js";
import { audit, type Caller, type Control, operation } from "./control.js";
import { type PageRequest, pageByCreation } from "./paging.js";

export const createAgent = operation("admin", async (control, caller, given: AgentDefinition) => {
  const definition = await toStorable(control, caller, given);
  return control.store.write(async (tx) => {
    const id = tx.newId("agt");
    const agent = { ...newRecord(tx, caller.orgId), id, name: definition.name ?? id, definition };
    await checkNameIsFree(tx, agent);
    await insertAgent(tx, agent);
    await auditAgent(tx, caller, "create_agent", agent);
    return toAgent(agent, caller);
  });
});

export const listAgents = operation("viewer", ({ store }, caller, page: PageRequest) => {
  const list = (range: PageRange) => listStoredAgents(store, caller.orgId, range);
  return pageByCreation(page, list, (agent) => toAgent(agent, caller));
});

export const readAgent = operation("viewer", async ({ store }, caller, id: string) =>
  toAgent(await findAgent(store, caller.orgId, id), caller),
);

/** Executions that were already submitted keep the definition that they pinned. */
export const replaceAgent = operation("admin", async (control, caller, id: string, given: AgentDefinition) => {
  const definition = await toStorable(control, caller, given);
  return control.store.write(async (tx) => {
    const before = await findAgent(tx, caller.orgId, id);
    const changes = { name: definition.name ?? before.name, definition, updatedAt: tx.now };
    const agent = { ...before, ...changes };
    await checkNameIsFree(tx, agent);
    await updateAgent(tx, agent.id, changes);
    await auditAgent(tx, caller, "change_agent", agent);
    return toAgent(agent, caller);
  });
});

export const deleteAgent = operation("admin", ({ store }, caller, id: string) =>
  store.write(async (tx) => {
    const agent = await findAgent(tx, caller.orgId, id);
    const instance = await findStoredInstanceId(tx, agent.id);
    if (instance)
      throw new HoldfastError("conflict", `Instance ${instance} uses this agent; delete its instances first.`);
    await updateAgent(tx, agent.id, { deletedAt: tx.now });
    await auditAgent(tx, caller, "delete_agent", agent);
  }),
);

/** A definition that could never run is refused now, not at each submission. */
async function toStorable({ store, harnesses, home }: Control, caller: Caller, definition: AgentDefinition) {
  checkDefinition(caller, definition);
  await parseAgentDefinition(definition);
  if (chooseHarness(harnesses, definition) === DEFAULT_HARNESS) checkModels(definition, await loadOperatorFile(home));
  return encryptServerTokens(definition, store.vault);
}

export function checkModels(definition: AgentDefinition, operator: OperatorFile): void {
  for (const { model } of [definition, ...Object.values(definition.subagents ?? {})])
    if (model) parseModel(model, operator);
}

async function checkNameIsFree(tx: Transaction, { id, orgId, name }: AgentRecord): Promise<void> {
  if (/^(agt|ain)_|\p{Cc}/iu.test(name ?? "") && name !== id) {
    throw new HoldfastError(
      "invalid_agent",
      "A name cannot look like an id or hold control characters; choose another.",
    );
  }
  const other = name === null ? undefined : await findStoredAgent(tx, orgId, { name });
  if (other && other.id !== id)
    throw new HoldfastError("conflict", `Agent ${other.id} already has that name; change it, or choose another.`);
}

const auditAgent = (tx: Transaction, caller: Caller, action: string, { id, name, definition }: AgentRecord) =>
  audit(tx, caller, action, { id, name, definition_digest: computeDigest(definition) });

function toAgent({ id, name, definition, createdAt, updatedAt }: AgentRecord, caller: Caller): Agent {
  // People write credentials into a server's arguments, variables and headers.
  const shown = caller.role === "admin" ? definition : { ...definition, mcp_servers: undefined };
  return { id, name: name ?? id, definition: shown, created_at: createdAt, updated_at: updatedAt };
}

/** The fields that a new agent and a new instance have in common. */
export const newRecord = ({ now }: Transaction, orgId: string) => ({
  orgId,
  name: null,
  createdAt: now,
  updatedAt: now,
  deletedAt: null,
});

/** The agent that an execution will run. What has no record yet gets one when the execution is stored. */
export interface AgentChoice {
  definition: AgentDefinition;
  agentId?: string;
  instance?: InstanceRecord;
}

export async function chooseAgent(
  reader: Reader,
  orgId: string,
  agent: ExecutionRequest["agent"],
): Promise<AgentChoice> {
  if (typeof agent !== "string") return { definition: agent ?? {} };
  if (/^ain_/i.test(agent)) return chooseInstance(reader, (await findInstance(reader, orgId, agent)).id);
  const name = await findSpelling(reader, orgId, agent, ["agents", "instances"]);
  const instanceIds = await listInstanceIdsByName(reader, orgId, name);
  const namesake = instanceIds.length > 0 ? await findStoredAgent(reader, orgId, { name }) : undefined;
  const instanceId = onlyNamed(name, namesake ? [namesake.id, ...instanceIds] : instanceIds);
  if (instanceId) return chooseInstance(reader, instanceId);
  return chooseAgentById(reader, (await findAgent(reader, orgId, name)).id);
}

export async function chooseInstance(reader: Reader, instanceId: string): Promise<AgentChoice> {
  const instance = await loadInstance(reader, instanceId);
  return chooseAgentById(reader, instance.agentId, instance);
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

/** A copy of the agent under another preset. A stored agent's policy is its admin's, and its secrets rely on it. */
export async function choosePreset(
  reader: Reader,
  orgId: string,
  { agentId, definition }: AgentChoice,
  preset: Preset,
): Promise<AgentChoice> {
  if (agentId && (await findStoredAgent(reader, orgId, { id: agentId })))
    throw new HoldfastError(
      "invalid_request",
      "A stored agent keeps its own policy; leave the preset out, or change the agent.",
    );
  return { definition: applyPreset(definition, preset) };
}

export async function recordChoice(
  tx: Transaction,
  orgId: string,
  choice: AgentChoice,
): Promise<{ agentId: string; instanceId: string }> {
  const common = newRecord(tx, orgId);
  const agentId = choice.agentId ?? tx.newId("agt");
  if (!choice.agentId) await insertAgent(tx, { ...common, id: agentId, definition: choice.definition });
  const instanceId = choice.instance?.id ?? tx.newId("ain");
  if (!choice.instance)
    await insertInstance(tx, { ...common, id: instanceId, agentId, variables: {}, sealedSecrets: null });
  return { agentId, instanceId };
}
