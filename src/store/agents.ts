import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { createMask, type Mask } from "../domain/mask.js";
import { insertRow, rows } from "./database/rows.js";
import { onlyNamed, resolveId } from "./lookup.js";
import type { AgentRecord, InstanceRecord, PageRange } from "./records.js";
import type { Reader, Store, Transaction } from "./store.js";

// Inline definitions have records too, without a name. Deleted records stay, for the executions that ran them.
const STORED = { name: ["is not", null], deletedAt: null } as const;

/** A name that looks like an id does not count, since it could pose as another record. */
const looksLikeId = (name: string): boolean => /^(?:agt|ain)_/i.test(name);

/** The one stored name that differs from the typed one in letter case alone, or else the typed one. */
export async function findSpelling(reader: Reader, orgId: string, typed: string, tables: ("agents" | "instances")[]) {
  if (looksLikeId(typed)) return typed;
  const alike = new Set<string>();
  for (const table of tables) {
    for (const name of await rows(reader, table, { orgId, ...STORED }).values("name"))
      if (name?.toLowerCase() === typed.toLowerCase()) alike.add(name);
  }
  const [only = typed] = alike.size === 1 ? alike : [];
  return only;
}

/** By name, id or a unique prefix of the id. */
export async function findAgent(reader: Reader, orgId: string, typed: string): Promise<AgentRecord> {
  const named = await findStoredAgent(reader, orgId, { name: await findSpelling(reader, orgId, typed, ["agents"]) });
  if (named) return named;
  const id = await resolveId(reader, "agents", orgId, typed);
  const agent = await findStoredAgent(reader, orgId, { id });
  if (!agent) throw deletedError(id, "agents");
  return agent;
}

export const findStoredAgent = (reader: Reader, orgId: string, key: { id: string } | { name: string }) =>
  rows(reader, "agents", { orgId, ...STORED, ...key }).find();

/** Also one that is inline or deleted. */
export const loadAgent = (reader: Reader, id: string) => rows(reader, "agents", { id }).load();

export const listStoredAgents = (reader: Reader, orgId: string, range: PageRange) =>
  rows(reader, "agents", { orgId, ...STORED }).pageInBatches(["createdAt", "id"], range, ["definition"]);

export const insertAgent = (tx: Transaction, agent: AgentRecord) => insertRow(tx, "agents", agent);

export const updateAgent = (tx: Transaction, id: string, changes: Partial<AgentRecord>) =>
  rows(tx, "agents", { id }).update(changes);

/** Instances may share a name. */
export const listInstanceIdsByName = async (reader: Reader, orgId: string, name: string): Promise<string[]> =>
  looksLikeId(name) ? [] : rows(reader, "instances", { orgId, ...STORED, name }).values("id");

/** By name, id or a unique prefix of the id. */
export async function findInstance(reader: Reader, orgId: string, typed: string): Promise<InstanceRecord> {
  const name = await findSpelling(reader, orgId, typed, ["instances"]);
  const named = onlyNamed(name, await listInstanceIdsByName(reader, orgId, name));
  const id = named ?? (await resolveId(reader, "instances", orgId, typed));
  const instance = await rows(reader, "instances", { orgId, id, ...STORED }).find();
  if (!instance) throw deletedError(id, "instances");
  return instance;
}

/** Also one that is unnamed or deleted. */
export const loadInstance = (reader: Reader, id: string) => rows(reader, "instances", { id }).load();

/** The instance that an agent gets when it is run without one. */
export const findDefaultInstance = (reader: Reader, agentId: string) =>
  rows(reader, "instances", { agentId, name: null, deletedAt: null }).find();

/** Any one of the agent's stored instances. */
export const findStoredInstanceId = (reader: Reader, agentId: string) =>
  rows(reader, "instances", { agentId, ...STORED }).value("id");

export function listStoredInstances(reader: Reader, scope: { orgId: string; agentId?: string }, range: PageRange) {
  const { orgId, agentId } = scope;
  return rows(reader, "instances", { orgId, ...STORED, ...(agentId && { agentId }) }).pageInBatches(
    ["createdAt", "id"],
    range,
    ["variables", "sealedSecrets"],
  );
}

export const findOpenExecutionUsing = (reader: Reader, instanceId: string) =>
  rows(reader, "executions", { endedAt: null, instanceId }).value("id");

export const loadSecrets = async (store: Store, { instanceId }: ExecutionRecord) =>
  store.vault.decrypt((await loadInstance(store, instanceId)).sealedSecrets, instanceId);

/** Hides the secrets of an execution's instance. */
export const loadMask = async (store: Store, execution: ExecutionRecord): Promise<Mask> =>
  createMask(await loadSecrets(store, execution));

export const insertInstance = (tx: Transaction, instance: InstanceRecord) => insertRow(tx, "instances", instance);

/** Writing the row first keeps two changes at once from losing each other's values. */
export async function lockInstance(tx: Transaction, orgId: string, typed: string): Promise<InstanceRecord> {
  const { id } = await findInstance(tx, orgId, typed);
  await updateInstance(tx, id, { updatedAt: tx.now });
  return loadInstance(tx, id);
}

export const updateInstance = (tx: Transaction, id: string, changes: Partial<InstanceRecord>) =>
  rows(tx, "instances", { id }).update(changes);

const deletedError = (id: string, kind: string): HoldfastError =>
  new HoldfastError("not_found", `${id} was deleted or never stored; \`holdfast ${kind} list\` shows what there is.`);
