// What executions use of extensions: their pinned sets, the revisions that they reserve, and running processes.

import type { JsonObject } from "../domain/json.js";
import type { LockedExtensions } from "./extensions.js";
import type { LockedExecution } from "./locked-execution.js";
import { type ExtensionAddress, type RevisionReservation, type SafeModeRecord, toExtensionAddress } from "./records.js";
import type { Reader, Transaction } from "./store.js";

/** A member of a set. This is its stored form. */
export interface ExtensionSetMember extends ExtensionAddress {
  revision: string;
  config: JsonObject;
}

export interface PinnedSet {
  position: number;
  digest: string;
  callId: string | null;
  createdAt: string;
  members: ExtensionSetMember[];
}

/** Oldest first. The last is the one in use. */
export async function listExtensionSets({ db }: Reader, executionId: string): Promise<PinnedSet[]> {
  const sets = db.selectFrom("extensionSets").selectAll().where("executionId", "=", executionId).orderBy("position");
  return (await sets.execute()).map(({ membersJson, ...set }) => ({ ...set, members: JSON.parse(membersJson) }));
}

export async function reserveRevision(
  turn: LockedExecution,
  held: ExtensionAddress & { revision: string },
): Promise<void> {
  const { ownerId, extensionId, revision } = held;
  await turn.db
    .insertInto("extensionLeases")
    .values({ executionId: turn.execution.id, ownerId, extensionId, revision })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export async function insertExtensionSet(
  { db, execution, now }: LockedExecution,
  { members, ...set }: Omit<PinnedSet, "createdAt">,
): Promise<void> {
  const row = { ...set, executionId: execution.id, createdAt: now, membersJson: JSON.stringify(members) };
  await db.insertInto("extensionSets").values(row).execute();
}

export function listReservations({ db }: Reader, executionId: string): Promise<RevisionReservation[]> {
  return db.selectFrom("extensionLeases").selectAll().where("executionId", "=", executionId).execute();
}

export function findReservation(
  { db }: Reader,
  key: Pick<RevisionReservation, "executionId" | "ownerId" | "revision">,
): Promise<RevisionReservation | undefined> {
  return db
    .selectFrom("extensionLeases")
    .selectAll()
    .where((row) => row.and(key))
    .executeTakeFirst();
}

export async function insertExtensionRun(
  { db, orgId }: LockedExtensions,
  extension: ExtensionAddress,
  run: { id: string; executionId: string; deadlineAt: string },
): Promise<void> {
  await db
    .insertInto("extensionRuns")
    .values({ ...toExtensionAddress(extension), ...run, orgId })
    .execute();
}

/** False once the run has been stopped or removed. */
export async function mayExtensionRunGoOn({ db }: Reader, id: string): Promise<boolean> {
  const run = await db.selectFrom("extensionRuns").select("stoppedAt").where("id", "=", id).executeTakeFirst();
  return run?.stoppedAt === null;
}

/** A run that has been told to stop, and whose process may still be alive. */
export function findStoppingExtensionRun(
  { db }: Reader,
  scope: ExtensionAddress | { orgId: string },
  now: string,
): Promise<{ extensionId: string; deadlineAt: string } | undefined> {
  return db
    .selectFrom("extensionRuns")
    .select(["extensionId", "deadlineAt"])
    .where((row) => row.and(scope))
    .where("stoppedAt", "is not", null)
    .where("deadlineAt", ">", now)
    .executeTakeFirst();
}

export async function removeExtensionRun({ db }: Transaction, id: string): Promise<void> {
  await db.deleteFrom("extensionRuns").where("id", "=", id).execute();
}

export async function removeExtensionRunsIn({ db }: LockedExtensions, executionId: string): Promise<void> {
  await db.deleteFrom("extensionRuns").where("executionId", "=", executionId).execute();
}

export function findSafeMode({ db }: Reader, orgId: string): Promise<SafeModeRecord | undefined> {
  return db.selectFrom("extensionSafeModes").selectAll().where("orgId", "=", orgId).executeTakeFirst();
}

/** Turning it on tells every process of the org to end. */
export async function recordSafeMode(
  { db, orgId, now }: LockedExtensions,
  { on, setBy }: { on: boolean; setBy: string },
): Promise<void> {
  await db.deleteFrom("extensionSafeModes").where("orgId", "=", orgId).execute();
  if (!on) return;
  await db.insertInto("extensionSafeModes").values({ orgId, setBy, setAt: now }).execute();
  await db.updateTable("extensionRuns").set({ stoppedAt: now }).where("orgId", "=", orgId).execute();
}
