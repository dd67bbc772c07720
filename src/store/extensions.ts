// Extensions: an owner's stored revisions and which of them is active, then what executions use of them.

import { canonicalJson, type JsonObject } from "../domain/json.js";
import { insertRow, rows } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";
import {
  type ActivationRecord,
  type ExtensionAddress,
  type PageRange,
  type Records,
  toExtensionAddress,
} from "./records.js";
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

const toActivation = ({ configJson, previousConfigJson, ...row }: Records["extensionBindings"]): ActivationRecord => ({
  ...row,
  config: JSON.parse(configJson ?? "{}"),
  previousConfig: JSON.parse(previousConfigJson ?? "{}"),
});

export const listActivations = async (reader: Reader, ownerIds: string[]) =>
  (await rows(reader, "extensionBindings", { ownerId: ["in", ownerIds] }).list("extensionId")).map(toActivation);

export const findActivation = async (reader: Reader, address: ExtensionAddress) =>
  (await rows(reader, "extensionBindings", toExtensionAddress(address)).list()).map(toActivation).at(0);

/** In the order of owners and ids. */
export async function pageActivations(
  reader: Reader,
  { orgId, ownerId }: { orgId: string; ownerId?: string },
  range: PageRange<ExtensionAddress>,
): Promise<ActivationRecord[]> {
  const activations = rows(reader, "extensionBindings", { orgId, ...(ownerId && { ownerId }) });
  return (await activations.page(["ownerId", "extensionId"], range)).map(toActivation);
}

export const findPackageJson = (reader: Reader, ownerId: string, revision: string) =>
  rows(reader, "extensionRevisions", { ownerId, revision }).value("packageJson");

/** Stores a revision as the latest of its extension. What is active stays so. */
export async function insertRevision(
  locked: LockedExtensions,
  stored: ExtensionAddress & { sessionId: string | null; revision: string; packageJson: string },
): Promise<void> {
  await insertRow(locked, "extensionRevisions", { ...stored, createdAt: locked.now }, "keep");
  const latest = { latest: stored.revision, updatedAt: locked.now };
  await locked.db
    .insertInto("extensionBindings")
    .values({ ...toExtensionAddress(stored), sessionId: stored.sessionId, orgId: locked.orgId, ...latest })
    .onConflict((conflict) => conflict.columns(["ownerId", "extensionId"]).doUpdateSet(latest))
    .execute();
}

/** Makes a revision and its configuration the active ones. Those that they replace are kept for a rollback. */
export async function activateRevision(
  locked: LockedExtensions,
  activation: ActivationRecord,
  { revision, config }: { revision: string; config: JsonObject },
): Promise<void> {
  const [configJson, previousConfigJson] = [canonicalJson(config), canonicalJson(activation.config)];
  const differs = activation.active !== revision || previousConfigJson !== configJson;
  const replaced = differs && activation.active !== null && { previous: activation.active, previousConfigJson };
  const changes = { active: revision, configJson, ...replaced, stoppedAt: null, updatedAt: locked.now };
  await rows(locked, "extensionBindings", toExtensionAddress(activation)).update(changes);
  await rows(locked, "extensionLeases", { ownerId: activation.ownerId, revision }).update({ stoppedAt: null });
  await dropUnusedRevisions(locked, activation.ownerId);
}

/** Bars the extension in every execution that has pinned it, and tells its processes to end. */
export async function markExtensionStopped(locked: LockedExtensions, address: ExtensionAddress): Promise<void> {
  for (const table of ["extensionBindings", "extensionLeases", "extensionRuns"] as const)
    await rows(locked, table, toExtensionAddress(address)).update({ stoppedAt: locked.now });
}

export async function removeActivation(locked: LockedExtensions, address: ExtensionAddress): Promise<void> {
  await markExtensionStopped(locked, address);
  await rows(locked, "extensionBindings", toExtensionAddress(address)).delete();
  await dropUnusedRevisions(locked, address.ownerId);
}

async function dropUnusedRevisions(locked: LockedExtensions, ownerId: string): Promise<void> {
  const activations = await rows(locked, "extensionBindings", { ownerId }).pick("latest", "active", "previous");
  const kept = activations.flatMap(({ latest, active, previous }) => [latest, active ?? latest, previous ?? latest]);
  const unreserved = locked.db
    .deleteFrom("extensionRevisions")
    .where("ownerId", "=", ownerId)
    .where("revision", "not in", rows(locked, "extensionLeases", { ownerId }).query().select("revision"));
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
      await rows(locked, "extensionLeases", { executionId, ownerId }).delete();
      await removeExtensionRunsIn(locked, executionId);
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
      await rows(locked, "extensionBindings", { ownerId }).delete();
      await dropUnusedRevisions(locked, ownerId);
    });
  }
}

// What executions use of extensions: their pinned sets, the revisions that they reserve, and running processes.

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
export async function listExtensionSets(reader: Reader, executionId: string): Promise<PinnedSet[]> {
  const sets = await rows(reader, "extensionSets", { executionId }).list("position");
  return sets.map(({ membersJson, ...set }) => ({ ...set, members: JSON.parse(membersJson) }));
}

export function reserveRevision(turn: LockedExecution, held: ExtensionAddress & { revision: string }): Promise<void> {
  const reservation = { ...toExtensionAddress(held), revision: held.revision, executionId: turn.execution.id };
  return insertRow(turn, "extensionLeases", { ...reservation, stoppedAt: null }, "keep");
}

export function insertExtensionSet(turn: LockedExecution, { members, ...set }: Omit<PinnedSet, "createdAt">) {
  const membersJson = JSON.stringify(members);
  return insertRow(turn, "extensionSets", { ...set, executionId: turn.execution.id, createdAt: turn.now, membersJson });
}

export const listReservations = (reader: Reader, executionId: string) =>
  rows(reader, "extensionLeases", { executionId }).list();

export const findReservation = (reader: Reader, key: { executionId: string; ownerId: string; revision: string }) =>
  rows(reader, "extensionLeases", key).find();

export function insertExtensionRun(
  locked: LockedExtensions,
  extension: ExtensionAddress,
  run: { id: string; executionId: string; deadlineAt: string },
): Promise<void> {
  const { orgId } = locked;
  return insertRow(locked, "extensionRuns", { ...toExtensionAddress(extension), ...run, orgId, stoppedAt: null });
}

/** False once the run has been stopped or removed. */
export const mayExtensionRunGoOn = (reader: Reader, id: string) =>
  rows(reader, "extensionRuns", { id, stoppedAt: null }).exists();

/** A run that has been told to stop, and whose process may still be alive. */
export const findStoppingExtensionRun = (reader: Reader, scope: ExtensionAddress | { orgId: string }, now: string) =>
  rows(reader, "extensionRuns", { ...scope, stoppedAt: ["is not", null], deadlineAt: [">", now] }).find();

export const removeExtensionRun = (tx: Transaction, id: string) => rows(tx, "extensionRuns", { id }).delete();

export const removeExtensionRunsIn = (locked: LockedExtensions, executionId: string) =>
  rows(locked, "extensionRuns", { executionId }).delete();

export const findSafeMode = (reader: Reader, orgId: string) => rows(reader, "extensionSafeModes", { orgId }).find();

/** Turning it on tells every process of the org to end. */
export async function recordSafeMode(locked: LockedExtensions, { on, setBy }: { on: boolean; setBy: string }) {
  const { orgId, now } = locked;
  await rows(locked, "extensionSafeModes", { orgId }).delete();
  if (!on) return;
  await insertRow(locked, "extensionSafeModes", { orgId, setBy, setAt: now });
  await rows(locked, "extensionRuns", { orgId }).update({ stoppedAt: now });
}
