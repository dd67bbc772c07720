// An owner's extensions: their stored revisions, and which of them is active.
import { sql } from "kysely";
import { canonicalJson, type JsonObject } from "../domain/json.js";
import { type ActivationRecord, type ExtensionAddress, type PageRange, toExtensionAddress } from "./records.js";
import type { Reader, Store, Transaction } from "./store.js";

/** A transaction that has the extensions of one org to itself. Every write to them takes one. */
export interface LockedExtensions extends Transaction {
  orgId: string;
}

export async function lockExtensions(tx: Transaction, orgId: string): Promise<LockedExtensions> {
  // This strength lets other transactions go on inserting rows that refer to the org.
  if (tx.dialect === "postgres")
    await tx.db.selectFrom("orgs").select("id").where("id", "=", orgId).forNoKeyUpdate().execute();
  return { ...tx, orgId };
}

export function listActivations({ db }: Reader, ownerIds: string[]): Promise<ActivationRecord[]> {
  return db
    .selectFrom("extensionBindings")
    .selectAll()
    .where("ownerId", "in", ownerIds)
    .orderBy("extensionId")
    .execute();
}

export function findActivation({ db }: Reader, address: ExtensionAddress): Promise<ActivationRecord | undefined> {
  const activations = db.selectFrom("extensionBindings").selectAll();
  return activations.where((row) => row.and(toExtensionAddress(address))).executeTakeFirst();
}

/** In the order of owners and ids. */
export function pageActivations(
  { db }: Reader,
  { orgId, ownerId }: { orgId: string; ownerId?: string },
  { after, limit }: PageRange<ExtensionAddress>,
): Promise<ActivationRecord[]> {
  return db
    .selectFrom("extensionBindings")
    .selectAll()
    .where((row) => row.and(ownerId ? { orgId, ownerId } : { orgId }))
    .where(sql<boolean>`(owner_id, extension_id) > (${after?.ownerId ?? ""}, ${after?.extensionId ?? ""})`)
    .orderBy("ownerId")
    .orderBy("extensionId")
    .limit(limit)
    .execute();
}

export async function findPackageJson({ db }: Reader, ownerId: string, revision: string): Promise<string | undefined> {
  const revisions = db.selectFrom("extensionRevisions").select("packageJson");
  return (await revisions.where((row) => row.and({ ownerId, revision })).executeTakeFirst())?.packageJson;
}

/** Stores a revision as the latest of its extension. What is active stays so. */
export async function insertRevision(
  { db, orgId, now }: LockedExtensions,
  {
    revision,
    packageJson,
    ...extension
  }: ExtensionAddress & { sessionId: string | null; revision: string; packageJson: string },
): Promise<void> {
  await db
    .insertInto("extensionRevisions")
    .values({ ...extension, revision, createdAt: now, packageJson })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  const latest = { latest: revision, updatedAt: now };
  await db
    .insertInto("extensionBindings")
    .values({ ...extension, orgId, ...latest })
    .onConflict((conflict) => conflict.columns(["ownerId", "extensionId"]).doUpdateSet(latest))
    .execute();
}

/** Makes a revision and its configuration the active ones. Those that they replace are kept for a rollback. */
export async function activateRevision(
  locked: LockedExtensions,
  activation: ActivationRecord,
  { revision, config }: { revision: string; config: JsonObject },
): Promise<void> {
  const configJson = canonicalJson(config);
  const differs = activation.active !== revision || activation.configJson !== configJson;
  const replaced = differs ? { previous: activation.active, previousConfigJson: activation.configJson } : {};
  await locked.db
    .updateTable("extensionBindings")
    .set({ active: revision, configJson, ...replaced, stoppedAt: null, updatedAt: locked.now })
    .where((row) => row.and(toExtensionAddress(activation)))
    .execute();
  await locked.db
    .updateTable("extensionLeases")
    .set({ stoppedAt: null })
    .where((row) => row.and({ ownerId: activation.ownerId, revision }))
    .execute();
  await dropUnusedRevisions(locked, activation.ownerId);
}

/** Bars the extension in every execution that has pinned it, and tells its processes to end. */
export async function markExtensionStopped({ db, now }: LockedExtensions, address: ExtensionAddress): Promise<void> {
  for (const table of ["extensionBindings", "extensionLeases", "extensionRuns"] as const) {
    await db
      .updateTable(table)
      .set({ stoppedAt: now })
      .where((row) => row.and(toExtensionAddress(address)))
      .execute();
  }
}

export async function removeActivation(locked: LockedExtensions, address: ExtensionAddress): Promise<void> {
  await markExtensionStopped(locked, address);
  await locked.db
    .deleteFrom("extensionBindings")
    .where((row) => row.and(toExtensionAddress(address)))
    .execute();
  await dropUnusedRevisions(locked, address.ownerId);
}

async function dropUnusedRevisions({ db }: LockedExtensions, ownerId: string): Promise<void> {
  const activations = await db
    .selectFrom("extensionBindings")
    .select(["latest", "active", "previous"])
    .where("ownerId", "=", ownerId)
    .execute();
  const kept = activations.flatMap(({ latest, active, previous }) => [latest, active ?? latest, previous ?? latest]);
  const unreserved = db
    .deleteFrom("extensionRevisions")
    .where("ownerId", "=", ownerId)
    .where("revision", "not in", db.selectFrom("extensionLeases").select("revision").where("ownerId", "=", ownerId));
  await (kept.length > 0 ? unreserved.where("revision", "not in", kept) : unreserved).execute();
}

/** Drops the reservations of ended executions and the activations of deleted agents, and then the revisions that only they kept. */
export async function collectRevisions(store: Store): Promise<void> {
  const ended = await store.db
    .selectFrom("extensionLeases")
    .innerJoin("executions", "executions.id", "executionId")
    .select(["executionId", "orgId", "ownerId"])
    .distinct()
    .where("endedAt", "is not", null)
    .execute();
  for (const { executionId, orgId, ownerId } of ended) {
    await store.write(async (tx) => {
      const locked = await lockExtensions(tx, orgId);
      await locked.db
        .deleteFrom("extensionLeases")
        .where((row) => row.and({ executionId, ownerId }))
        .execute();
      await locked.db.deleteFrom("extensionRuns").where("executionId", "=", executionId).execute();
      await dropUnusedRevisions(locked, ownerId);
    });
  }

  const orphaned = await store.db
    .selectFrom("extensionBindings")
    .innerJoin("agents", "agents.id", "ownerId")
    .select(["agents.orgId", "ownerId"])
    .distinct()
    .where("sessionId", "is", null)
    .where("deletedAt", "is not", null)
    .execute();
  for (const { orgId, ownerId } of orphaned) {
    await store.write(async (tx) => {
      const locked = await lockExtensions(tx, orgId);
      await locked.db.deleteFrom("extensionBindings").where("ownerId", "=", ownerId).execute();
      await dropUnusedRevisions(locked, ownerId);
    });
  }
}
