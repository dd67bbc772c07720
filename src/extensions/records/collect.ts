import type { Store } from "../../store/store.js";
import type { LockedExtensions } from "./lock.js";
import { lockExtensions } from "./lock.js";

export async function dropUnusedRevisions({ db }: LockedExtensions, ownerId: string): Promise<void> {
  const bindings = await db
    .selectFrom("extensionBindings")
    .select(["latest", "active", "previous"])
    .where("ownerId", "=", ownerId)
    .execute();
  const bound = bindings.flatMap(({ latest, active, previous }) => [latest, active ?? latest, previous ?? latest]);
  const unleased = db
    .deleteFrom("extensionRevisions")
    .where("ownerId", "=", ownerId)
    .where("revision", "not in", db.selectFrom("extensionLeases").select("revision").where("ownerId", "=", ownerId));
  await (bound.length > 0 ? unleased.where("revision", "not in", bound) : unleased).execute();
}

/** Drops the leases of ended executions and the bindings of deleted agents, and then the revisions that only they kept. */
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
