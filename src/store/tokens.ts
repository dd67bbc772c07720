import type { Reader, Transaction } from "./store.js";
import type { TokenRecord } from "./tables.js";

export function tokenByHash({ db }: Reader, hash: string): Promise<TokenRecord | undefined> {
  return db.selectFrom("tokens").selectAll().where("hash", "=", hash).executeTakeFirst();
}

export async function revokedAmong({ db }: Reader, ids: string[]): Promise<Set<string>> {
  const query = db.selectFrom("tokens").select("id").where("id", "in", ids).where("revokedAt", "is not", null);
  return new Set((await query.execute()).map(({ id }) => id));
}

/** An org begins with its first token. */
export async function insertToken(tx: Transaction, token: TokenRecord): Promise<void> {
  await tx.db
    .insertInto("orgs")
    .values({ id: token.orgId, name: token.orgId, createdAt: tx.now })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  await tx.db.insertInto("tokens").values(token).execute();
}

/** Returns the token only when this call is the one that revoked it. */
export function markRevoked(tx: Transaction, id: string): Promise<TokenRecord | undefined> {
  return tx.db
    .updateTable("tokens")
    .set({ revokedAt: tx.now })
    .where("id", "=", id)
    .where("revokedAt", "is", null)
    .returningAll()
    .executeTakeFirst();
}
