import { LIMITS } from "../domain/limits.js";
import { addMs } from "../domain/time.js";
import { insertRow, rows } from "./database/rows.js";
import type { PageRange, TokenRecord } from "./records.js";
import type { Reader, Transaction } from "./store.js";

export const findTokenByHash = (reader: Reader, hash: string) => rows(reader, "tokens", { hash }).find();

export const findExpiry = (reader: Reader, id: string) => rows(reader, "tokens", { id }).value("expiresAt");

export async function findInvalidTokens(reader: Reader, ids: string[], now: string): Promise<Set<string>> {
  const tokens = await rows(reader, "tokens", { id: ["in", ids] }).pick("id", "revokedAt", "expiresAt");
  const valid = new Set(tokens.filter((it) => !it.revokedAt && !hasExpired(it, now)).map(({ id }) => id));
  return new Set(ids.filter((id) => !valid.has(id)));
}

export const hasExpired = ({ expiresAt }: Pick<TokenRecord, "expiresAt">, now: string): boolean =>
  expiresAt !== null && expiresAt <= now;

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

/** Those that speak for a person who is away: not revoked, and if they expire, not long ago. */
export async function listStandingTokens(reader: Reader, orgId: string, now: string) {
  const tokens = await rows(reader, "tokens", { orgId, revokedAt: null }).pick("name", "role", "subject", "expiresAt");
  return tokens.filter((token) => !hasExpired(token, addMs(now, -LIMITS.signIn.standingMs)));
}

/** False if the account had none left. */
export const revokeSignIns = (tx: Transaction, orgId: string, subject: string) =>
  rows(tx, "tokens", { orgId, subject, revokedAt: null }).tryUpdate({ revokedAt: tx.now });

/** Gives an account's sign-ins its present role, and drops those that have expired. */
export async function refreshSignIns(tx: Transaction, orgId: string, subject: string, role: TokenRecord["role"]) {
  await rows(tx, "tokens", { orgId, subject, expiresAt: ["<=", tx.now] }).delete();
  await rows(tx, "tokens", { orgId, subject, revokedAt: null }).update({ role });
}

/** False for a token that never expires, or has already. */
export const expireToken = (tx: Transaction, id: string) =>
  rows(tx, "tokens", { id, expiresAt: [">", tx.now] }).tryUpdate({ expiresAt: tx.now });

/** In any org. */
export const tokenExists = (reader: Reader, id: string) => rows(reader, "tokens", { id }).exists();

/** The tokens of this name that are not revoked. */
export const listTokenIdsByName = async (reader: Reader, orgId: string, name: string): Promise<string[]> =>
  /^tok_/i.test(name) ? [] : rows(reader, "tokens", { orgId, name, revokedAt: null }).values("id");
