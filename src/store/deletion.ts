import { sql } from "kysely";
import type { SessionRecord } from "../domain/records.js";
import { keepChangeTimes } from "./agent-activity.js";
import type { Queries } from "./database/columns.js";
import { insertRow, rows } from "./database/rows.js";
import type { Reader, Transaction } from "./store.js";

// A session's rows go in one transaction, which leaves a mark. Its blobs and files follow from that mark.
const IDS_PER_QUERY = 500;

/** Returns the ids of its executions. The caller holds the session's lock. `harmlessTools` change no file. */
export async function deleteSessionRecords(
  tx: Transaction,
  session: SessionRecord,
  harmlessTools: readonly string[],
): Promise<string[]> {
  const { id, orgId, instanceId } = session;
  const executions = rows(tx, "executions", { sessionId: id });
  const used = await executions.pick("id", "instanceId");

  await keepChangeTimes(tx, session, harmlessTools);
  await rows(tx, "audit", { executionId: ["in", executions.query().select("id")] }).delete();
  await rows(tx, "rules", { orgId, scope: id }).delete();
  await rows(tx, "sessions", { id }).delete();
  for (const each of new Set([instanceId, ...used.map((it) => it.instanceId)])) await deleteIfInline(tx, each);
  await insertRow(tx, "deletedSessions", { id, deletedAt: tx.now, blobsRemovedAt: null });
  return used.map((execution) => execution.id);
}

/** A definition that came with a request belongs to its session, and to the forks that still use it. */
async function deleteIfInline(tx: Transaction, instanceId: string): Promise<void> {
  const agentId = await rows(tx, "instances", { id: instanceId }).value("agentId");
  if (!agentId || !(await rows(tx, "agents", { id: agentId, name: null }).exists())) return;
  const instances = rows(tx, "instances", { agentId });
  for (const table of ["sessions", "executions"] as const)
    if (await rows(tx, table, { instanceId: ["in", instances.query().select("id")] }).exists()) return;
  await instances.delete();
  await rows(tx, "agents", { id: agentId }).delete();
}

/** The sessions in which nothing has been open since `time`, in the order of their ids. */
export async function listIdleSessionIds(
  { db }: Reader,
  time: string,
  { after, limit }: { after: string; limit: number },
): Promise<string[]> {
  return (await idleSince(db, time).where("id", ">", after).orderBy("id").limit(limit).execute()).map(({ id }) => id);
}

/** False if the session is gone, or has been used since `time`. */
export async function lockSessionIfIdle({ db, dialect }: Transaction, id: string, time: string): Promise<boolean> {
  if (dialect === "postgres") await db.selectFrom("sessions").select("id").where("id", "=", id).forUpdate().execute();
  return (await idleSince(db, time).where("id", "=", id).executeTakeFirst()) !== undefined;
}

function idleSince(db: Queries, time: string) {
  const inUse = db
    .selectFrom("executions")
    .select("executions.id")
    .whereRef("sessionId", "=", sql.ref("sessions.id"))
    .where((row) => row("endedAt", "is", null).or("endedAt", ">=", time));
  return db.selectFrom("sessions").select("id").where("createdAt", "<", time).where(sql<boolean>`not exists ${inUse}`);
}

export async function countDeletedSessions({ db }: Reader): Promise<number> {
  const marks = db.selectFrom("deletedSessions").select(({ fn }) => fn.countAll<number>().as("count"));
  return (await marks.executeTakeFirstOrThrow()).count;
}

/** Those of the ids whose sessions have been deleted. */
export async function findDeletedSessions(reader: Reader, ids: readonly string[]): Promise<Set<string>> {
  const deleted = new Set<string>();
  for (const left = [...ids]; left.length > 0; ) {
    const marks = rows(reader, "deletedSessions", { id: ["in", left.splice(0, IDS_PER_QUERY)] });
    for (const id of await marks.values("id")) deleted.add(id);
  }
  return deleted;
}

export async function listDeletedSessionsWithBlobs({ db }: Reader, limit: number): Promise<string[]> {
  const unfinished = db.selectFrom("deletedSessions").select("id").where("blobsRemovedAt", "is", null);
  return (await unfinished.limit(limit).execute()).map(({ id }) => id);
}

export const markBlobsRemoved = (tx: Transaction, id: string) =>
  rows(tx, "deletedSessions", { id }).update({ blobsRemovedAt: tx.now });
