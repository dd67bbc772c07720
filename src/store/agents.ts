import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { createMask, type Mask } from "../domain/mask.js";
import { toRow } from "./database/rows.js";
import { selectOldestFirst } from "./database/shared-queries.js";
import type { Queries } from "./database/tables.js";
import { resolveId } from "./lookup.js";
import type { AgentRecord, InstanceRecord, PageRange } from "./records.js";
import type { Reader, Store, Transaction } from "./store.js";

// Inline definitions have records too, without a name. Deleted records stay, for the executions that ran them.
const storedAgents = (db: Queries, orgId: string) =>
  db
    .selectFrom("agents")
    .selectAll()
    .where("orgId", "=", orgId)
    .where("name", "is not", null)
    .where("deletedAt", "is", null);

const storedInstances = (db: Queries, orgId: string) =>
  db
    .selectFrom("instances")
    .selectAll()
    .where("orgId", "=", orgId)
    .where("name", "is not", null)
    .where("deletedAt", "is", null);

/** By name, id or a unique prefix of the id. */
export async function findAgent(reader: Reader, orgId: string, typed: string): Promise<AgentRecord> {
  const named = await findStoredAgent(reader, orgId, { name: typed });
  if (named) return named;
  const id = await resolveId(reader, "agents", orgId, typed);
  const agent = await findStoredAgent(reader, orgId, { id });
  if (!agent) throw deletedError(id, "agents");
  return agent;
}

export function findStoredAgent(
  { db }: Reader,
  orgId: string,
  key: { id: string } | { name: string },
): Promise<AgentRecord | undefined> {
  return storedAgents(db, orgId)
    .where((row) => row.and(key))
    .executeTakeFirst();
}

/** Also one that is inline or deleted. */
export function loadAgent({ db }: Reader, id: string): Promise<AgentRecord> {
  return db.selectFrom("agents").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
}

export function listStoredAgents({ db }: Reader, orgId: string, range: PageRange): Promise<AgentRecord[]> {
  return selectOldestFirst(storedAgents(db, orgId), range);
}

export async function insertAgent({ db }: Transaction, agent: AgentRecord): Promise<void> {
  await db.insertInto("agents").values(toRow(agent)).execute();
}

export async function updateAgent({ db }: Transaction, id: string, changes: Partial<AgentRecord>): Promise<void> {
  await db.updateTable("agents").set(toRow(changes)).where("id", "=", id).execute();
}

/** By id or a unique prefix of the id. */
export async function findInstance(reader: Reader, orgId: string, typed: string): Promise<InstanceRecord> {
  const id = await resolveId(reader, "instances", orgId, typed);
  return storedInstances(reader.db, orgId)
    .where("id", "=", id)
    .executeTakeFirstOrThrow(() => deletedError(id, "instances"));
}

/** Also one that is unnamed or deleted. */
export function loadInstance({ db }: Reader, id: string): Promise<InstanceRecord> {
  return db.selectFrom("instances").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
}

/** The instance that an agent gets when it is run without one. */
export function findDefaultInstance({ db }: Reader, agentId: string): Promise<InstanceRecord | undefined> {
  const instances = db.selectFrom("instances").selectAll().where("agentId", "=", agentId);
  return instances.where("name", "is", null).where("deletedAt", "is", null).executeTakeFirst();
}

/** Any one of the agent's stored instances. */
export async function findStoredInstanceId({ db }: Reader, agentId: string): Promise<string | undefined> {
  const instances = db.selectFrom("instances").select("id").where("agentId", "=", agentId);
  return (await instances.where("name", "is not", null).where("deletedAt", "is", null).executeTakeFirst())?.id;
}

export function listStoredInstances(
  { db }: Reader,
  { orgId, agentId }: { orgId: string; agentId?: string },
  range: PageRange,
): Promise<InstanceRecord[]> {
  const instances = storedInstances(db, orgId);
  return selectOldestFirst(agentId ? instances.where("agentId", "=", agentId) : instances, range);
}

export async function findOpenExecutionUsing({ db }: Reader, instanceId: string): Promise<string | undefined> {
  const open = db.selectFrom("executions").select("id").where("endedAt", "is", null);
  return (await open.where("instanceId", "=", instanceId).executeTakeFirst())?.id;
}

/** Hides the secrets of an execution's instance. */
export async function loadMask(store: Store, { instanceId }: ExecutionRecord): Promise<Mask> {
  return createMask(store.vault.decrypt((await loadInstance(store, instanceId)).sealedSecrets, instanceId));
}

export async function insertInstance({ db }: Transaction, instance: InstanceRecord): Promise<void> {
  await db.insertInto("instances").values(toRow(instance)).execute();
}

/** Writing the row first keeps two changes at once from losing each other's values. */
export async function lockInstance(tx: Transaction, orgId: string, typed: string): Promise<InstanceRecord> {
  const { id } = await findInstance(tx, orgId, typed);
  const touch = tx.db.updateTable("instances").set({ updatedAt: tx.now }).where("id", "=", id);
  return touch.returningAll().executeTakeFirstOrThrow();
}

export async function updateInstance({ db }: Transaction, id: string, changes: Partial<InstanceRecord>): Promise<void> {
  await db.updateTable("instances").set(toRow(changes)).where("id", "=", id).execute();
}

const deletedError = (id: string, kind: string): HoldfastError =>
  new HoldfastError("not_found", `${id} was deleted or never stored; \`holdfast ${kind} list\` shows what there is.`);
