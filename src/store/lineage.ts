// A dump copies what a row says, but not which table and transaction it came from. So a row that names those two
// shows whether the database has been loaded from a dump. A copy of the database's files keeps both, and passes.
import { sql } from "kysely";
import { HoldfastError } from "../domain/errors.js";
import type { Queries } from "./database.js";
import type { Store } from "./store.js";

const NAME = "lineage";

async function stamp(db: Queries): Promise<void> {
  const fingerprint = sql<string>`'fingerprints'::regclass::oid || ' ' || txid_current() % 4294967296`;
  await db.insertInto("fingerprints").values({ name: NAME, fingerprint }).execute();
}

const lineageOf = (db: Queries) =>
  db
    .selectFrom("fingerprints")
    .select(sql<boolean>`fingerprint = tableoid || ' ' || xmin`.as("isOriginal"))
    .where("name", "=", NAME)
    .executeTakeFirst();

export async function checkLineage(store: Store): Promise<void> {
  const lineage =
    (await lineageOf(store.db)) ?? (await store.write(async ({ db }) => (await lineageOf(db)) ?? stamp(db)));
  if (!lineage || lineage.isOriginal) return;
  const message =
    "This database was loaded from a dump, so its calls may have run since; stop every control plane and worker, and run `holdfast mark-restored`.";
  throw new HoldfastError("store_restored", message);
}

/** For the transaction that marks a restore. */
export async function renewLineage(db: Queries): Promise<void> {
  if (await db.deleteFrom("fingerprints").where("name", "=", NAME).returning("name").executeTakeFirst())
    return stamp(db);
  // A wrong address would otherwise be marked without complaint, and the restored store left as it is.
  const message =
    "Holdfast has never run on this database; set HOLDFAST_DATABASE_URL to the restored one, or make this one anew and run pg_restore first.";
  throw new HoldfastError("not_found", message);
}
