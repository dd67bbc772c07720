// What shows that the store has gone back in time: a marker file in each home, the Postgres timeline, and a marker row.

import { sql } from "kysely";
import { HoldfastError } from "../domain/errors.js";
import type { Queries } from "./database/columns.js";
import { insertRow, rows } from "./database/rows.js";
import type { HomeMarker } from "./records.js";
import type { Reader, Store, Transaction } from "./store.js";

const TIMELINE = "timeline";

export const findHomeMarker = (reader: Reader, hostId: string) => rows(reader, "witnesses", { hostId }).find();

export const recordHomeMarker = (tx: Transaction, marker: HomeMarker) =>
  insertRow(tx, "witnesses", marker, { key: ["hostId"], update: marker });

/** Postgres begins a new timeline at each recovery to a point in time, and when a replica takes over. */
export async function readTimeline({ db, shared }: Store): Promise<string | undefined> {
  if (!shared) return undefined;
  const query = sql<{ timeline: string }>`select left(pg_walfile_name(pg_current_wal_lsn()), 8) as timeline`;
  // Some hosted databases have no such log.
  return (await query.execute(db).catch(() => undefined))?.rows[0]?.timeline;
}

export const findRecordedTimeline = (reader: Reader) =>
  rows(reader, "fingerprints", { name: TIMELINE }).value("fingerprint");

export const recordTimeline = (tx: Transaction, fingerprint: string) =>
  insertRow(tx, "fingerprints", { name: TIMELINE, fingerprint }, { key: ["name"], update: { fingerprint } });

/** For a store that has been marked as restored. Each host then takes it as it is. */
export async function forgetRestoreMarkers(tx: Transaction): Promise<void> {
  await rows(tx, "witnesses").delete();
  await rows(tx, "fingerprints", { name: TIMELINE }).delete();
}

// A dump copies what a row says, but not which table and transaction it came from. So a row that names those two
// shows whether the database has been loaded from a dump. A copy of the database's files keeps both, and passes.
const DUMP_MARKER = "lineage";

async function insertDumpMarker(db: Queries): Promise<void> {
  const fingerprint = sql<string>`'fingerprints'::regclass::oid || ' ' || txid_current() % 4294967296`;
  await db.insertInto("fingerprints").values({ name: DUMP_MARKER, fingerprint }).execute();
}

const findDumpMarker = (db: Queries) =>
  db
    .selectFrom("fingerprints")
    .select(sql<boolean>`fingerprint = tableoid || ' ' || xmin`.as("isOriginal"))
    .where("name", "=", DUMP_MARKER)
    .executeTakeFirst();

export async function refuseIfLoadedFromDump(store: Store): Promise<void> {
  const marker =
    (await findDumpMarker(store.db)) ??
    (await store.write(async ({ db }) => (await findDumpMarker(db)) ?? insertDumpMarker(db)));
  if (!marker || marker.isOriginal) return;
  const message =
    "This database was loaded from a dump, so its calls may have run since; stop every control plane and worker, and run `holdfast mark-restored`.";
  throw new HoldfastError("store_restored", message);
}

/** For the transaction that marks a restore. */
export async function renewDumpMarker(tx: Transaction): Promise<void> {
  if (await rows(tx, "fingerprints", { name: DUMP_MARKER }).tryDelete()) return insertDumpMarker(tx.db);
  // A wrong address would otherwise be marked without complaint, and the restored store left as it is.
  const message =
    "Holdfast has never run on this database; set HOLDFAST_DATABASE_URL to the restored one, or make this one anew and run pg_restore first.";
  throw new HoldfastError("not_found", message);
}
