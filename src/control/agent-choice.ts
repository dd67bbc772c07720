import type { ExecutionRequest } from "../api/executions.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import { findAgent, findInstance, storedAgents } from "../store/agents.js";
import type { Queries } from "../store/database.js";
import { loadSession } from "../store/executions.js";
import { resolveId } from "../store/lookup.js";
import { toRow } from "../store/rows.js";
import type { Transaction } from "../store/store.js";
import type { InstanceRecord } from "../store/tables.js";
import type { Caller } from "./access.js";

/** The agent that an execution will run. What has no record yet gets one when the execution is stored. */
export interface AgentChoice {
  definition: AgentDefinition;
  agentId?: string;
  instance?: InstanceRecord;
}

async function chooseAgentById(db: Queries, agentId: string, instance?: InstanceRecord): Promise<AgentChoice> {
  const agent = await db.selectFrom("agents").selectAll().where("id", "=", agentId).executeTakeFirstOrThrow();
  if (agent.deletedAt || instance?.deletedAt) {
    const deleted = agent.deletedAt ? `Agent ${agent.id}` : `Agent instance ${instance?.id}`;
    throw new HoldfastError("not_found", `${deleted} has been deleted; name another agent.`);
  }
  const unnamed = db.selectFrom("instances").selectAll().where("agentId", "=", agentId).where("name", "is", null);
  return {
    definition: agent.definition,
    agentId,
    instance: instance ?? (await unnamed.where("deletedAt", "is", null).executeTakeFirst()),
  };
}

export async function chooseInstance(db: Queries, instanceId: string): Promise<AgentChoice> {
  const instance = await db.selectFrom("instances").selectAll().where("id", "=", instanceId).executeTakeFirstOrThrow();
  return chooseAgentById(db, instance.agentId, instance);
}

export async function chooseAgent(db: Queries, orgId: string, agent: ExecutionRequest["agent"]): Promise<AgentChoice> {
  if (typeof agent !== "string") return { definition: agent ?? {} };
  if (/^ain_/i.test(agent)) return chooseInstance(db, (await findInstance({ db }, orgId, agent)).id);
  return chooseAgentById(db, (await findAgent({ db }, orgId, agent)).id);
}

export async function recordChoice(
  tx: Transaction,
  orgId: string,
  choice: AgentChoice,
): Promise<{ agentId: string; instanceId: string }> {
  const common = { orgId, name: null, createdAt: tx.now, updatedAt: tx.now, deletedAt: null };
  const agentId = choice.agentId ?? tx.newId("agt");
  if (!choice.agentId) {
    await tx.db
      .insertInto("agents")
      .values(toRow({ ...common, id: agentId, definition: choice.definition }))
      .execute();
  }
  const instanceId = choice.instance?.id ?? tx.newId("ain");
  if (!choice.instance) {
    const instance = { ...common, id: instanceId, agentId, variables: {}, sealedSecrets: null };
    await tx.db.insertInto("instances").values(toRow(instance)).execute();
  }
  return { agentId, instanceId };
}

/** A submitter may leave a plan mode that they asked for, but not one that an admin stored with the agent. */
export async function checkMayLeavePlanMode(db: Queries, caller: Caller, request: ExecutionRequest): Promise<void> {
  if (caller.role === "admin" || request.mode !== "work" || request.session_id === undefined) return;
  const session = await loadSession({ db }, await resolveId({ db }, "sessions", caller.orgId, request.session_id));
  const { agentId, definition } = await (request.agent === undefined
    ? chooseInstance(db, session.instanceId)
    : chooseAgent(db, caller.orgId, request.agent));
  if (!agentId || definition.mode !== "plan") return;
  if (!(await storedAgents(db, caller.orgId).where("id", "=", agentId).executeTakeFirst())) return;
  throw new HoldfastError("forbidden", "This stored agent only plans, and only an admin may lift that; name another.");
}
