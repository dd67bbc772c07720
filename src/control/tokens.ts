import { createHash, randomBytes } from "node:crypto";
import { type Identity, type NewToken, ROLES, type Token, type TokenRequest } from "../api/access.js";
import { HoldfastError } from "../domain/errors.js";
import { LOCAL_ORG_ID } from "../domain/ids.js";
import type { Person } from "../domain/records.js";
import { onlyNamed, resolveId } from "../store/lookup.js";
import type { TokenRecord } from "../store/records.js";
import type { Reader, Transaction } from "../store/store.js";
import {
  findExpiry,
  findTokenByHash,
  hasExpired,
  insertToken,
  listStandingTokens,
  listTokenIdsByName,
  listTokenRecords,
  markRevoked,
  revokeSignIns,
  tokenExists,
} from "../store/tokens.js";
import { isOperator, toPerson } from "./access.js";
import { audit, type Caller, type Control, operation } from "./control.js";
import { type PageRequest, pageByCreation } from "./paging.js";

export const OWNER_NAME = "owner";
/** The audit trail uses these for the home's own token and for what no person did. */
export const isReservedName = (name: string): boolean => [OWNER_NAME, "policy"].includes(name.toLowerCase());

// A token is 256 random bits, so a fast hash is enough.
const hashToken = (token: string): string => createHash("sha256").update(token).digest("hex");

export function toCaller(
  { name, orgId, role }: Pick<TokenRecord, "name" | "orgId" | "role">,
  tokenId?: string,
): Caller {
  return { ...toPerson(orgId, name), orgId, role, tokenId };
}

export async function authenticate({ store }: Control, token: string, ownerTokens: string[]): Promise<Caller> {
  const hash = hashToken(token);
  const stored = await findTokenByHash(store, hash);
  if (stored?.revokedAt) throw new HoldfastError("unauthorized", "This token was revoked; ask an admin for a new one.");
  if (stored && hasExpired(stored, store.now()))
    throw new HoldfastError("unauthorized", "This sign-in has ended; sign in again.");
  if (stored) return toCaller(stored, stored.id);
  // Hashes are compared, so the time taken says nothing about the token.
  if (ownerTokens.map(hashToken).includes(hash))
    return toCaller({ name: OWNER_NAME, orgId: LOCAL_ORG_ID, role: "admin" });
  throw new HoldfastError(
    "unauthorized",
    "This control plane does not know the token; check HOLDFAST_TOKEN and HOLDFAST_URL.",
  );
}

/** The most that a person may do now, for what runs in their name while they are away. */
export async function findCurrentCaller(reader: Reader, orgId: string, { id, name }: Person, now: string) {
  if (id === toPerson(LOCAL_ORG_ID, OWNER_NAME).id) return toCaller({ name, orgId, role: "admin" });
  const standing = await listStandingTokens(reader, orgId, now);
  const theirs = standing.filter((token) => toPerson(orgId, token.name).id === id);
  const role = ROLES.findLast((each) => theirs.some((token) => token.role === each));
  return role && toCaller({ name, orgId, role });
}

export async function loadCurrentCaller({ store }: Control, orgId: string, person: Person): Promise<Caller> {
  const caller = await findCurrentCaller(store, orgId, person, store.now());
  if (caller) return caller;
  throw new HoldfastError(
    "forbidden",
    `${person.name} has no token or recent sign-in any more; give them access, or make this again in another name.`,
  );
}

export const readIdentity = operation("viewer", async ({ store }, caller): Promise<Identity> => {
  const { name, role, orgId, tokenId } = caller;
  const expires_at = (tokenId && (await findExpiry(store, tokenId))) ?? undefined;
  return { name, role, org_id: orgId, operator: isOperator(caller), expires_at };
});

export const createToken = operation("admin", async ({ store }, caller, { name, role, org_id }: TokenRequest) => {
  const orgId = chooseOrg(caller, org_id);
  if (isReservedName(name)) {
    throw new HoldfastError("invalid_request", `The name "${name}" is reserved; choose another.`);
  }
  return store.write(async (tx) => {
    const token = await issueToken(tx, { orgId, name, role, createdBy: caller.name, subject: null, expiresAt: null });
    await audit(tx, { ...caller, orgId }, "create_token", { id: token.id, name, role });
    return token;
  });
});

export async function issueToken(
  tx: Transaction,
  terms: Omit<TokenRecord, "id" | "hash" | "createdAt" | "revokedAt">,
): Promise<NewToken> {
  const token = `hf_${randomBytes(32).toString("base64url")}`;
  const record = { ...terms, id: tx.newId("tok"), hash: hashToken(token), createdAt: tx.now, revokedAt: null };
  await insertToken(tx, record);
  return { ...toToken(record), token };
}

export const listTokens = operation("admin", ({ store }, caller, page: PageRequest, org?: string) => {
  const orgId = chooseOrg(caller, org);
  return pageByCreation(page, (range) => listTokenRecords(store, orgId, range), toToken);
});

export const revokeToken = operation("admin", async ({ store }, caller, typed: string) => {
  // An operator hands out other orgs' tokens, so can take one back, by its whole id.
  const isExact = isOperator(caller) && (await tokenExists(store, typed));
  const named = onlyNamed(typed, await listTokenIdsByName(store, caller.orgId, typed));
  const id = isExact ? typed : (named ?? (await resolveId(store, "tokens", caller.orgId, typed)));
  await store.write(async (tx) => {
    const revoked = await markRevoked(tx, id);
    if (!revoked) return;
    const { orgId, name, role, subject } = revoked;
    if (subject) await revokeSignIns(tx, orgId, subject);
    await audit(tx, { ...caller, orgId }, "revoke_token", { id, name, role });
  });
});

function chooseOrg(caller: Caller, asked = caller.orgId): string {
  if (asked === caller.orgId || isOperator(caller)) return asked;
  throw new HoldfastError(
    "forbidden",
    "Only an admin of the local org can manage another org's tokens; leave org_id out.",
  );
}

function toToken({ id, name, role, orgId, createdBy, createdAt, expiresAt, revokedAt }: TokenRecord): Token {
  const times = { created_at: createdAt, expires_at: expiresAt, revoked_at: revokedAt };
  return { id, name, role, org_id: orgId, created_by: createdBy, ...times };
}
