import type { Instance, InstanceChange, InstanceRequest } from "../api/agents.js";
import type { Page } from "../api/common.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { formatBytes } from "../domain/text.js";
import {
  findAgent,
  findInstance,
  findOpenExecutionUsing,
  insertInstance,
  listStoredInstances,
  lockInstance,
  updateInstance,
} from "../store/agents.js";
import { recordAudit } from "../store/audit.js";
import type { InstanceRecord } from "../store/records.js";
import type { Transaction } from "../store/store.js";
import type { Vault } from "../store/vault.js";
import { checkVariableNames } from "./access.js";
import type { Caller, Control } from "./control.js";
import { oldestFirst, type PageRequest } from "./paging.js";

export function createInstance({ store }: Control, caller: Caller, request: InstanceRequest): Promise<Instance> {
  return store.write(async (tx) => {
    const agent = await findAgent(tx, caller.orgId, request.agent_id);
    const id = tx.newId("ain");
    const times = { createdAt: tx.now, updatedAt: tx.now, deletedAt: null };
    const empty = {
      id,
      orgId: caller.orgId,
      agentId: agent.id,
      name: id,
      variables: {},
      sealedSecrets: null,
      ...times,
    };
    const instance = { ...empty, ...applied(request, empty, { caller, vault: store.vault }) };
    await insertInstance(tx, instance);
    await audit(tx, caller, "create_instance", { id, ...request });
    return instanceOf(instance, store.vault);
  });
}

export async function listInstances(
  { store }: Control,
  caller: Caller,
  request: PageRequest & { agentId?: string },
): Promise<Page<Instance>> {
  const { orgId } = caller;
  const agentId = request.agentId ? (await findAgent(store, orgId, request.agentId)).id : undefined;
  return oldestFirst(
    (range) => listStoredInstances(store, { orgId, agentId }, range),
    request,
    (instance) => instanceOf(instance, store.vault),
  );
}

export async function readInstance({ store }: Control, caller: Caller, id: string): Promise<Instance> {
  return instanceOf(await findInstance(store, caller.orgId, id), store.vault);
}

export function changeInstance(
  { store }: Control,
  caller: Caller,
  id: string,
  change: InstanceChange,
): Promise<Instance> {
  return store.write(async (tx) => {
    const before = await lockInstance(tx, caller.orgId, id);
    const changes = applied(change, before, { caller, vault: store.vault });
    await updateInstance(tx, before.id, changes);
    await audit(tx, caller, "change_instance", { id: before.id, ...change });
    return instanceOf({ ...before, ...changes }, store.vault);
  });
}

/** Erases its secrets. An open execution still needs them to mask its output, so it has to end first. */
export function deleteInstance({ store }: Control, caller: Caller, typed: string): Promise<void> {
  return store.write(async (tx) => {
    const { id } = await lockInstance(tx, caller.orgId, typed);
    const running = await findOpenExecutionUsing(tx, id);
    if (running) {
      throw new HoldfastError("conflict", `Execution ${running} uses this instance; cancel it or wait for its end.`);
    }
    await updateInstance(tx, id, { deletedAt: tx.now, sealedSecrets: null });
    await audit(tx, caller, "delete_instance", { id });
  });
}

function applied(change: InstanceChange, before: InstanceRecord, { caller, vault }: { caller: Caller; vault: Vault }) {
  checkVariableNames(caller, Object.keys({ ...change.variables, ...change.secrets }));
  const variables = merged(before.variables, change.variables);
  const secrets = merged(vault.decrypt(before.sealedSecrets, before.id), change.secrets);
  const both = Object.keys(secrets).find((name) => Object.hasOwn(variables, name));
  if (both) throw new HoldfastError("invalid_request", `${both} is both a variable and a secret; remove one.`);
  if (Buffer.byteLength(JSON.stringify([variables, secrets])) > LIMITS.api.instanceValuesBytes) {
    throw new HoldfastError(
      "too_large",
      `An instance holds up to ${formatBytes(LIMITS.api.instanceValuesBytes)} of values; remove some.`,
    );
  }
  const sealedSecrets = Object.keys(secrets).length > 0 ? vault.encrypt(secrets, before.id) : null;
  return { name: change.name ?? before.name, variables, sealedSecrets };
}

function merged(values: Record<string, string>, changes?: Record<string, string | null>): Record<string, string> {
  const entries = Object.entries({ ...values, ...changes });
  return Object.fromEntries(entries.flatMap(([name, value]) => (value === null ? [] : [[name, value]])));
}

function audit(
  tx: Transaction,
  caller: Caller,
  action: string,
  change: InstanceChange & { id: string },
): Promise<void> {
  const { id, variables = {}, secrets = {} } = change;
  const detail = { id, variables: Object.keys(variables), secrets: Object.keys(secrets) };
  return recordAudit(tx, { orgId: caller.orgId, actorName: caller.name, action, detail });
}

function instanceOf(instance: InstanceRecord, vault: Vault): Instance {
  return {
    id: instance.id,
    agent_id: instance.agentId,
    name: instance.name ?? instance.id,
    variables: instance.variables,
    secret_names: Object.keys(vault.decrypt(instance.sealedSecrets, instance.id)).sort(),
    created_at: instance.createdAt,
    updated_at: instance.updatedAt,
  };
}
