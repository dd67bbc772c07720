// A session's rows go in one transaction, which leaves a mark. Its files follow from that mark, on every host.
import { HoldfastError } from "../../domain/errors.js";
import type { Actor } from "../../domain/records.js";
import { keepChangeTimes } from "../../store/agent-activity.js";
import { recordAudit } from "../../store/audit.js";
import { currentExecution } from "../../store/executions.js";
import { lockSession } from "../../store/locked-execution.js";
import { resolveId } from "../../store/lookup.js";
import type { Store, Transaction } from "../../store/store.js";

const BLOBS_BATCH = 100;

/** Returns the session's whole id. */
export async function deleteSession(store: Store, actor: Actor, typed: string): Promise<string> {
  const id = await resolveId(store, "sessions", actor.orgId, typed);
  await store.write((tx) => deleteRows(tx, id, actor.name));
  return id;
}

export async function deleteRows(tx: Transaction, id: string, actorName: string): Promise<void> {
  const session = await lockSession(tx, id);
  const { orgId, instanceId } = session;
  const { db } = tx;
  const open = await currentExecution(tx, id);
  if (open) {
    const message = `Session ${id} is still at work on ${open.id}; wait for that or cancel it, then delete the session.`;
    throw new HoldfastError("conflict", message);
  }
  const executions = db.selectFrom("executions").where("sessionId", "=", id);
  const used = await executions.select(["id", "instanceId"]).execute();
  await keepChangeTimes(db, session);
  await db.deleteFrom("audit").where("executionId", "in", executions.select("id")).execute();
  await db.deleteFrom("rules").where("orgId", "=", orgId).where("scope", "=", id).execute();
  await db.deleteFrom("sessions").where("id", "=", id).execute();
  for (const each of new Set([instanceId, ...used.map((it) => it.instanceId)])) await deleteIfInline(tx, each);

  await db.insertInto("deletedSessions").values({ id, deletedAt: tx.now, blobsRemovedAt: null }).execute();
  const detail = { session_id: id, execution_ids: used.map((execution) => execution.id) };
  await recordAudit(tx, { orgId, actorName, action: "delete_session", detail });
}

/** A definition that came with a request belongs to its session, and to the forks that still use it. */
async function deleteIfInline({ db }: Transaction, instanceId: string): Promise<void> {
  const inline = await db
    .selectFrom("instances")
    .innerJoin("agents", "agents.id", "instances.agentId")
    .select("agentId")
    .where("instances.id", "=", instanceId)
    .where("agents.name", "is", null)
    .executeTakeFirst();
  if (!inline) return;
  const instances = db.selectFrom("instances").select("id").where("agentId", "=", inline.agentId);
  for (const table of ["sessions", "executions"] as const) {
    if (await db.selectFrom(table).select("id").where("instanceId", "in", instances).limit(1).executeTakeFirst())
      return;
  }
  await db.deleteFrom("instances").where("agentId", "=", inline.agentId).execute();
  await db.deleteFrom("agents").where("id", "=", inline.agentId).execute();
}

export async function removeDeletedBlobs(store: Store): Promise<void> {
  const unfinished = store.db.selectFrom("deletedSessions").select("id");
  for (const { id } of await unfinished.where("blobsRemovedAt", "is", null).limit(BLOBS_BATCH).execute()) {
    await store.blobs.remove(id);
    await store.write(
      ({ db, now }) => db.updateTable("deletedSessions").set({ blobsRemovedAt: now }).where("id", "=", id).execute(),
      { synced: false },
    );
  }
}
