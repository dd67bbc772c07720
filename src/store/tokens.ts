import { insertRow, rows } from "./database/rows.js";
import type { PageRange, TokenRecord } from "./records.js";
import type { Reader, Transaction } from "./store.js";

export const findTokenByHash = (reader: Reader, hash: string) => rows(reader, "tokens", { hash }).find();

export const findRevokedTokens = async (reader: Reader, ids: string[]) =>
  new Set(await rows(reader, "tokens", { id: ["in", ids], revokedAt: ["is not", null] }).values("id"));

/** An org begins with its first token. */
export async function insertToken(tx: Transaction, token: TokenRecord): Promise<void> {
  await insertRow(tx, "orgs", { id: token.orgId, name: token.orgId, createdAt: tx.now }, "keep");
  await insertRow(tx, "tokens", token);
}

/** Returns the token only when this call is the one that revoked it. */
export async function markRevoked(tx: Transaction, id: string): Promise<TokenRecord | undefined> {
  const isRevokedNow = await rows(tx, "tokens", { id, revokedAt: null }).tryUpdate({ revokedAt: tx.now });
  return isRevokedNow ? rows(tx, "tokens", { id }).load() : undefined;
}

export const listTokenRecords = (reader: Reader, orgId: string, range: PageRange) =>
  rows(reader, "tokens", { orgId }).pageInBatches(["createdAt", "id"], range, ["name"]);

/** Those that have not been revoked. */
export const listValidTokens = (reader: Reader, orgId: string) =>
  rows(reader, "tokens", { orgId, revokedAt: null }).pick("name", "role");

/** In any org. */
export const tokenExists = (reader: Reader, id: string) => rows(reader, "tokens", { id }).exists();
