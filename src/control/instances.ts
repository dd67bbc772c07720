import type { Instance, InstanceChange, InstanceRequest } from "../api/agents.js";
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
import type { InstanceRecord, PageRange } from "../store/records.js";
import type { Vault } from "../store/vault.js";
import { checkVariableNames } from "./access.js";
import { newRecord } from "./agents.js";
import { audit, type Caller, operation } from "./control.js";
import { type PageRequest, pageByCreation } from "./paging.js";

export const createInstance = operation("admin", ({ store }, caller, request: InstanceRequest) =>
  store.write(async (tx) => {
    const { id: agentId } = await findAgent(tx, caller.orgId, request.agent_id);
    const id = tx.newId("ain");
    const empty = { ...newRecord(tx, caller.orgId), id, agentId, name: id, variables: {}, sealedSecrets: null };
    const instance = { ...empty, ...applyChange(store.vault, caller, empty, request) };
    await insertInstance(tx, instance);
    await audit(tx, caller, "create_instance", toAuditDetail(id, request));
    return toInstance(instance, store.vault);
  }),
);

export const listInstances = operation("viewer", async ({ store }, { orgId }, page: PageRequest, agent?: string) => {
  const agentId = agent && (await findAgent(store, orgId, agent)).id;
  const list = (range: PageRange) => listStoredInstances(store, { orgId, agentId }, range);
  return pageByCreation(page, list, (instance) => toInstance(instance, store.vault));
});

export const readInstance = operation("viewer", async ({ store }, caller, id: string) =>
  toInstance(await findInstance(store, caller.orgId, id), store.vault),
);

export const changeInstance = operation("admin", ({ store }, caller, id: string, change: InstanceChange) =>
  store.write(async (tx) => {
    const before = await lockInstance(tx, caller.orgId, id);
    const changes = applyChange(store.vault, caller, before, change);
    await updateInstance(tx, before.id, changes);
    await audit(tx, caller, "change_instance", toAuditDetail(before.id, change));
    return toInstance({ ...before, ...changes }, store.vault);
  }),
);

/** Erases its secrets. An open execution still needs them to mask its output, so it has to end first. */
export const deleteInstance = operation("admin", ({ store }, caller, typed: string) =>
  store.write(async (tx) => {
    const { id } = await lockInstance(tx, caller.orgId, typed);
    const running = await findOpenExecutionUsing(tx, id);
    if (running) {
      throw new HoldfastError("conflict", `Execution ${running} uses this instance; cancel it or wait for its end.`);
    }
    await updateInstance(tx, id, { deletedAt: tx.now, sealedSecrets: null });
    await audit(tx, caller, "delete_instance", toAuditDetail(id, {}));
  }),
);

function applyChange(vault: Vault, caller: Caller, before: InstanceRecord, change: InstanceChange) {
  checkVariableNames(caller, Object.keys({ ...change.variables, ...change.secrets }));
  const variables = mergeValues(before.variables, change.variables);
  const secrets = mergeValues(vault.decrypt(before.sealedSecrets, before.id), change.secrets);
  const both = Object.keys(secrets).find((name) => Object.hasOwn(variables, name));
  if (both) throw new HoldfastError("invalid_request", `${both} is both a variable and a secret; remove one.`);
  if (Buffer.byteLength(JSON.stringify([variables, secrets])) > LIMITS.api.instanceValuesBytes) {
    throw new HoldfastError(
      "too_large",
      `An instance holds up to ${formatBytes(LIMITS.api.instanceValuesBytes)} of values; remove some.`,
    );
  }
  return { name: change.name ?? before.name, variables, sealedSecrets: encryptValues(vault, secrets, before.id) };
}

/** Null where there is nothing to keep. */
export const encryptValues = (vault: Vault, values: Record<string, string>, recordId: string): string | null =>
  Object.keys(values).length > 0 ? vault.encrypt(values, recordId) : null;

function mergeValues(values: Record<string, string>, changes?: Record<string, string | null>): Record<string, string> {
  const entries = Object.entries({ ...values, ...changes });
  return Object.fromEntries(entries.flatMap(([name, value]) => (value === null ? [] : [[name, value]])));
}

function toAuditDetail(id: string, { variables = {}, secrets = {} }: InstanceChange) {
  return { id, variables: Object.keys(variables), secrets: Object.keys(secrets) };
}

function toInstance(instance: InstanceRecord, vault: Vault): Instance {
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
