import type { Agent } from "../api/agents.js";
import type { Page } from "../api/common.js";
import type { ExecutionRequest } from "../api/executions.js";
import { loadOperatorFile } from "../config/operator-file.js";
import { type AgentDefinition, DEFAULT_HARNESS } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import { computeDigest } from "../domain/ids.js";
import { chooseHarness } from "../harness/catalog.js";
import { parseModel } from "../models/spec.js";
import {
  findAgent,
  findDefaultInstance,
  findInstance,
  findStoredAgent,
  findStoredInstanceId,
  insertAgent,
  insertInstance,
  listStoredAgents,
  loadAgent,
  loadInstance,
  updateAgent,
} from "../store/agents.js";
import { recordAudit } from "../store/audit.js";
import { resolveId } from "../store/lookup.js";
import type { AgentRecord, InstanceRecord } from "../store/records.js";
import { loadSession } from "../store/sessions.js";
import type { Reader, Transaction } from "../store/store.js";
import { encryptServerTokens } from "../store/vault.js";
import { checkDefinition } from "./access.js";
import { parseAgentDefinition } from "./agent-file.js";
import type { Caller, Control } from "./control.js";
import { oldestFirst, type PageRequest } from "./paging.js";

export async function createAgent(
  { store, ...control }: Control,
  caller: Caller,
  given: AgentDefinition,
): Promise<Agent> {
  await checkStorable(control, caller, given);
  const definition = encryptServerTokens(given, store.vault);
  return store.write(async (tx) => {
    const id = tx.newId("agt");
    const times = { createdAt: tx.now, updatedAt: tx.now, deletedAt: null };
    const agent = { id, orgId: caller.orgId, name: definition.name ?? id, definition, ...times };
    await checkNameIsFree(tx, agent);
    await insertAgent(tx, agent);
    await audit(tx, caller, "create_agent", agent);
    return agentOf(agent, caller);
  });
}

export function listAgents({ store }: Control, caller: Caller, page: PageRequest): Promise<Page<Agent>> {
  return oldestFirst(
    (range) => listStoredAgents(store, caller.orgId, range),
    page,
    (agent) => agentOf(agent, caller),
  );
}

export async function readAgent({ store }: Control, caller: Caller, id: string): Promise<Agent> {
  return agentOf(await findAgent(store, caller.orgId, id), caller);
}

/** Executions that were already submitted keep the definition that they pinned. */
export async function replaceAgent(
  { store, ...control }: Control,
  caller: Caller,
  id: string,
  given: AgentDefinition,
): Promise<Agent> {
  await checkStorable(control, caller, given);
  const definition = encryptServerTokens(given, store.vault);
  return store.write(async (tx) => {
    const before = await findAgent(tx, caller.orgId, id);
    const changes = { name: definition.name ?? before.name, definition, updatedAt: tx.now };
    const agent = { ...before, ...changes };
    await checkNameIsFree(tx, agent);
    await updateAgent(tx, agent.id, changes);
    await audit(tx, caller, "change_agent", agent);
    return agentOf(agent, caller);
  });
}

export function deleteAgent({ store }: Control, caller: Caller, id: string): Promise<void> {
  return store.write(async (tx) => {
    const agent = await findAgent(tx, caller.orgId, id);
    const instance = await findStoredInstanceId(tx, agent.id);
    if (instance)
      throw new HoldfastError("conflict", `Instance ${instance} uses this agent; delete its instances first.`);
    await updateAgent(tx, agent.id, { deletedAt: tx.now });
    await audit(tx, caller, "delete_agent", agent);
  });
}

/** A definition that could never run is refused now, not at each submission. */
async function checkStorable(
  { harnesses, home }: Pick<Control, "harnesses" | "home">,
  caller: Caller,
  definition: AgentDefinition,
): Promise<void> {
  checkDefinition(caller, definition);
  await parseAgentDefinition(definition);
  if (chooseHarness(harnesses, definition) !== DEFAULT_HARNESS) return;
  const config = await loadOperatorFile(home);
  for (const { model } of [definition, ...Object.values(definition.subagents ?? {})])
    if (model) parseModel(model, config);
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

function audit(tx: Transaction, caller: Caller, action: string, { id, name, definition }: AgentRecord): Promise<void> {
  const detail = { id, name, definition_digest: computeDigest(definition) };
  return recordAudit(tx, { orgId: caller.orgId, actorName: caller.name, action, detail });
}

function agentOf({ id, name, definition, createdAt, updatedAt }: AgentRecord, caller: Caller): Agent {
  // People write credentials into a server's arguments, variables and headers.
  const shown = caller.role === "admin" ? definition : { ...definition, mcp_servers: undefined };
  return { id, name: name ?? id, definition: shown, created_at: createdAt, updated_at: updatedAt };
}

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
