import { selectOldestFirst } from "./database/shared-queries.js";
import type { PageRange, TokenRecord } from "./records.js";
import type { Reader, Transaction } from "./store.js";

export function findTokenByHash({ db }: Reader, hash: string): Promise<TokenRecord | undefined> {
  return db.selectFrom("tokens").selectAll().where("hash", "=", hash).executeTakeFirst();
}

export async function findRevokedTokens({ db }: Reader, ids: string[]): Promise<Set<string>> {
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

export function listTokenRecords({ db }: Reader, orgId: string, range: PageRange): Promise<TokenRecord[]> {
  return selectOldestFirst(db.selectFrom("tokens").selectAll().where("orgId", "=", orgId), range);
}

/** Those that have not been revoked. */
export function listValidTokens({ db }: Reader, orgId: string): Promise<Pick<TokenRecord, "name" | "role">[]> {
  const tokens = db.selectFrom("tokens").select(["name", "role"]).where("orgId", "=", orgId);
  return tokens.where("revokedAt", "is", null).execute();
}

/** In any org. */
export async function tokenExists({ db }: Reader, id: string): Promise<boolean> {
  return (await db.selectFrom("tokens").select("id").where("id", "=", id).executeTakeFirst()) !== undefined;
}
