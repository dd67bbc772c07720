import { HoldfastError } from "../domain/errors.js";
import { createMask, type Mask } from "../domain/mask.js";
import type { ExecutionRecord } from "../domain/records.js";
import type { Queries } from "./database.js";
import { resolveId } from "./lookup.js";
import type { Reader, Store } from "./store.js";
import type { AgentRecord, InstanceRecord } from "./tables.js";

// Inline definitions have records too, without a name. Deleted records stay, for the executions that ran them.
export const storedAgents = (db: Queries, orgId: string) =>
  db
    .selectFrom("agents")
    .selectAll()
    .where("orgId", "=", orgId)
    .where("name", "is not", null)
    .where("deletedAt", "is", null);

export const storedInstances = (db: Queries, orgId: string) =>
  db
    .selectFrom("instances")
    .selectAll()
    .where("orgId", "=", orgId)
    .where("name", "is not", null)
    .where("deletedAt", "is", null);

/** By name, id or a unique prefix of the id. */
export async function findAgent({ db }: Reader, orgId: string, typed: string): Promise<AgentRecord> {
  const named = await storedAgents(db, orgId).where("name", "=", typed).executeTakeFirst();
  if (named) return named;
  const id = await resolveId({ db }, "agents", orgId, typed);
  return storedAgents(db, orgId)
    .where("id", "=", id)
    .executeTakeFirstOrThrow(() => gone(id, "agents"));
}

export async function findInstance({ db }: Reader, orgId: string, typed: string): Promise<InstanceRecord> {
  const id = await resolveId({ db }, "instances", orgId, typed);
  return storedInstances(db, orgId)
    .where("id", "=", id)
    .executeTakeFirstOrThrow(() => gone(id, "instances"));
}

/** Hides the secrets of an execution's instance. */
export async function maskOf({ db, vault }: Store, { instanceId }: ExecutionRecord): Promise<Mask> {
  const instance = db.selectFrom("instances").select("sealedSecrets").where("id", "=", instanceId);
  return createMask(vault.open((await instance.executeTakeFirstOrThrow()).sealedSecrets, instanceId));
}

const gone = (id: string, kind: string): HoldfastError =>
  new HoldfastError("not_found", `${id} was deleted or never stored; \`holdfast ${kind} list\` shows what there is.`);
