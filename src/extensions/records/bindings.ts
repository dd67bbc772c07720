// Which revisions an owner has, and which of them is active.
import { canonicalJson, type JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { Queries } from "../../store/database.js";
import type { Address, BindingRow } from "../../store/extension-tables.js";
import { addressOf } from "../../store/extension-tables.js";
import { fault } from "../fault.js";
import { type Package, revisionOf } from "../package.js";
import { dropUnusedRevisions } from "./collect.js";
import type { LockedExtensions } from "./lock.js";

export const configOf = (json: string | null): JsonObject => JSON.parse(json ?? "{}");

export function bindingsOf(db: Queries, ownerIds: string[]): Promise<BindingRow[]> {
  return db
    .selectFrom("extensionBindings")
    .selectAll()
    .where("ownerId", "in", ownerIds)
    .orderBy("extensionId")
    .execute();
}

export function findBinding(db: Queries, address: Address): Promise<BindingRow | undefined> {
  const bindings = db.selectFrom("extensionBindings").selectAll();
  return bindings.where((row) => row.and(addressOf(address))).executeTakeFirst();
}

export async function loadPackage(db: Queries, ownerId: string, revision: string): Promise<Package | undefined> {
  const row = await db
    .selectFrom("extensionRevisions")
    .select("packageJson")
    .where((row) => row.and({ ownerId, revision }))
    .executeTakeFirst();
  const content: Package | undefined = row && JSON.parse(row.packageJson);
  // What no longer has this hash is not what anybody approved.
  return content && revisionOf(content) === revision ? content : undefined;
}

/** Stores a revision as the latest of its extension. What is active stays so. */
export async function storeRevision(
  locked: LockedExtensions,
  owner: Pick<BindingRow, "ownerId" | "sessionId">,
  content: Package,
): Promise<Address & { revision: string }> {
  const { db, orgId, now } = locked;
  const revision = revisionOf(content);
  const extensionId = content.manifest.id;
  const others = (await bindingsOf(db, [owner.ownerId])).filter((binding) => binding.extensionId !== extensionId);
  if (others.length >= LIMITS.extensions.perOwner) {
    throw fault(`There are already ${LIMITS.extensions.perOwner} extensions, which is the limit; delete one first.`);
  }
  await db
    .insertInto("extensionRevisions")
    .values({ ...owner, extensionId, revision, createdAt: now, packageJson: JSON.stringify(content) })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  const latest = { latest: revision, updatedAt: now };
  await db
    .insertInto("extensionBindings")
    .values({ ...owner, extensionId, orgId, ...latest })
    .onConflict((conflict) => conflict.columns(["ownerId", "extensionId"]).doUpdateSet(latest))
    .execute();
  return { ownerId: owner.ownerId, extensionId, revision };
}

/** Makes a revision and its configuration the active ones. Those that they replace are kept for a rollback. */
export async function bind(
  locked: LockedExtensions,
  binding: BindingRow,
  { revision, config }: { revision: string; config: JsonObject },
): Promise<void> {
  const configJson = canonicalJson(config);
  const differs = binding.active !== revision || binding.configJson !== configJson;
  const replaced = differs ? { previous: binding.active, previousConfigJson: binding.configJson } : {};
  await locked.db
    .updateTable("extensionBindings")
    .set({ active: revision, configJson, ...replaced, stoppedAt: null, updatedAt: locked.now })
    .where((row) => row.and(addressOf(binding)))
    .execute();
  await locked.db
    .updateTable("extensionLeases")
    .set({ stoppedAt: null })
    .where((row) => row.and({ ownerId: binding.ownerId, revision }))
    .execute();
  await dropUnusedRevisions(locked, binding.ownerId);
}

/** Bars the extension in every execution that has pinned it, and tells its processes to end. */
export async function markStopped({ db, now }: LockedExtensions, address: Address): Promise<void> {
  for (const table of ["extensionBindings", "extensionLeases", "extensionRuns"] as const) {
    await db
      .updateTable(table)
      .set({ stoppedAt: now })
      .where((row) => row.and(addressOf(address)))
      .execute();
  }
}

export async function removeBinding(locked: LockedExtensions, address: Address): Promise<void> {
  await markStopped(locked, address);
  await locked.db
    .deleteFrom("extensionBindings")
    .where((row) => row.and(addressOf(address)))
    .execute();
  await dropUnusedRevisions(locked, address.ownerId);
}
