import type { Queries } from "../../store/database.js";
import type { Transaction } from "../../store/store.js";

/** A transaction that has the extensions of one org to itself. Every write to them takes one. */
export interface LockedExtensions {
  db: Queries;
  orgId: string;
  now: string;
}

export async function lockExtensions({ db, dialect, now }: Transaction, orgId: string): Promise<LockedExtensions> {
  // This strength lets other transactions go on inserting rows that refer to the org.
  if (dialect === "postgres")
    await db.selectFrom("orgs").select("id").where("id", "=", orgId).forNoKeyUpdate().execute();
  return { db, orgId, now };
}
