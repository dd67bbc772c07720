import type { SessionRecord } from "../domain/records.js";
import { keepChangeTimes } from "./agent-activity.js";
import type { Queries } from "./database/tables.js";
import type { Reader, Transaction } from "./store.js";

// A session's rows go in one transaction, which leaves a mark. Its blobs and files follow from that mark.
const IDS_PER_QUERY = 500;

/** Returns the ids of its executions. The caller holds the session's lock. `harmlessTools` change no file. */
export async function deleteSessionRecords(
  tx: Transaction,
  session: SessionRecord,
  harmlessTools: readonly string[],
): Promise<string[]> {
  const { db } = tx;
  const { id, orgId, instanceId } = session;
  const executions = db.selectFrom("executions").where("sessionId", "=", id);
  const used = await executions.select(["id", "instanceId"]).execute();

  await keepChangeTimes(tx, session, harmlessTools);
  await db.deleteFrom("audit").where("executionId", "in", executions.select("id")).execute();
  await db.deleteFrom("rules").where("orgId", "=", orgId).where("scope", "=", id).execute();
  await db.deleteFrom("sessions").where("id", "=", id).execute();
  for (const each of new Set([instanceId, ...used.map((it) => it.instanceId)])) await deleteIfInline(tx, each);
  await db.insertInto("deletedSessions").values({ id, deletedAt: tx.now, blobsRemovedAt: null }).execute();
  return used.map((execution) => execution.id);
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

/** The sessions in which nothing has been open since `time`. */
export async function listIdleSessionIds({ db }: Reader, time: string, limit: number): Promise<string[]> {
  return (await idleSince(db, time).limit(limit).execute()).map(({ id }) => id);
}

/** False if the session is gone, or has been used since `time`. */
export async function lockSessionIfIdle({ db, dialect }: Transaction, id: string, time: string): Promise<boolean> {
  if (dialect === "postgres") await db.selectFrom("sessions").select("id").where("id", "=", id).forUpdate().execute();
  return (await idleSince(db, time).where("id", "=", id).executeTakeFirst()) !== undefined;
}

function idleSince(db: Queries, time: string) {
  return db
    .selectFrom("sessions")
    .select("id")
    .where("createdAt", "<", time)
    .where(({ not, exists, selectFrom }) =>
      not(
        exists(
          selectFrom("executions")
            .select("executions.id")
            .whereRef("sessionId", "=", "sessions.id")
            .where((row) => row.or([row("endedAt", "is", null), row("endedAt", ">=", time)])),
        ),
      ),
    );
}

export async function countDeletedSessions({ db }: Reader): Promise<number> {
  const marks = db.selectFrom("deletedSessions").select(({ fn }) => fn.countAll<number>().as("count"));
  return (await marks.executeTakeFirstOrThrow()).count;
}

/** Those of the ids whose sessions have been deleted. */
export async function findDeletedSessions({ db }: Reader, ids: readonly string[]): Promise<Set<string>> {
  const marks = db.selectFrom("deletedSessions").select("id");
  const deleted = new Set<string>();
  for (let from = 0; from < ids.length; from += IDS_PER_QUERY) {
    for (const { id } of await marks.where("id", "in", ids.slice(from, from + IDS_PER_QUERY)).execute())
      deleted.add(id);
  }
  return deleted;
}

export async function listDeletedSessionsWithBlobs({ db }: Reader, limit: number): Promise<string[]> {
  const unfinished = db.selectFrom("deletedSessions").select("id").where("blobsRemovedAt", "is", null);
  return (await unfinished.limit(limit).execute()).map(({ id }) => id);
}

export async function markBlobsRemoved({ db, now }: Transaction, id: string): Promise<void> {
  await db.updateTable("deletedSessions").set({ blobsRemovedAt: now }).where("id", "=", id).execute();
}
