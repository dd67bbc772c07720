import { sql } from "kysely";
import type { Queries } from "./database.js";
import type { Reader, Store } from "./store.js";
import type { Tables } from "./tables.js";

export type WitnessRecord = Tables["witnesses"];

const TIMELINE = "timeline";

export function findWitness({ db }: Reader, hostId: string): Promise<WitnessRecord | undefined> {
  return db.selectFrom("witnesses").selectAll().where("hostId", "=", hostId).executeTakeFirst();
}

export async function recordWitness(db: Queries, witness: WitnessRecord): Promise<void> {
  await db
    .insertInto("witnesses")
    .values(witness)
    .onConflict((conflict) => conflict.column("hostId").doUpdateSet(witness))
    .execute();
}

/** Postgres begins a new timeline at each recovery to a point in time, and when a replica takes over. */
export async function readTimeline({ db, shared }: Store): Promise<string | undefined> {
  if (!shared) return undefined;
  const query = sql<{ timeline: string }>`select left(pg_walfile_name(pg_current_wal_lsn()), 8) as timeline`;
  // Some hosted databases have no such log.
  return (await query.execute(db).catch(() => undefined))?.rows[0]?.timeline;
}

export async function findRecordedTimeline({ db }: Reader): Promise<string | undefined> {
  const row = await db.selectFrom("fingerprints").select("fingerprint").where("name", "=", TIMELINE).executeTakeFirst();
  return row?.fingerprint;
}

export async function recordTimeline(db: Queries, fingerprint: string): Promise<void> {
  await db
    .insertInto("fingerprints")
    .values({ name: TIMELINE, fingerprint })
    .onConflict((conflict) => conflict.column("name").doUpdateSet({ fingerprint }))
    .execute();
}

/** For a store that has been marked as restored. Each host then takes it as it is. */
export async function forgetWitnesses(db: Queries): Promise<void> {
  await db.deleteFrom("witnesses").execute();
  await db.deleteFrom("fingerprints").where("name", "=", TIMELINE).execute();
}

export async function findLease({ db }: Reader, sessionId: string): Promise<number | undefined> {
  return (await db.selectFrom("sessions").select("lease").where("id", "=", sessionId).executeTakeFirst())?.lease;
}
