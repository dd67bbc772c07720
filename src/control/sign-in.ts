// Turns what an identity provider vouches for into a token that expires. From there on it is a token like any other.
import { type NewToken, ROLES, type Role } from "../api/access.js";
import { personNameSchema, type SsoDefinition } from "../api/sign-in.js";
import { HoldfastError } from "../domain/errors.js";
import { LOCAL_ORG_ID } from "../domain/ids.js";
import { isJsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { addMs } from "../domain/time.js";
import { expireToken, listStandingTokens, refreshSignIns, revokeSignIns } from "../store/tokens.js";
import { toPerson } from "./access.js";
import { audit, type Control, operation } from "./control.js";
import { isReservedName, issueToken } from "./tokens.js";

export type Claims = { iss: string; sub: string } & Record<string, unknown>;

const HOUR_MS = 3_600_000;

const refuse = (message: string) => new HoldfastError("sign_in_failed", message);

export async function signIn({ store }: Control, definition: SsoDefinition, claims: Claims): Promise<NewToken> {
  const { org_id: orgId = LOCAL_ORG_ID, session_hours = LIMITS.signIn.defaultSessionHours } = definition;
  const subject = JSON.stringify([claims.iss, claims.sub]);
  const claimedName = readName(definition, claims);
  const role = findRole(definition, claims);
  const issued = await store.write(async (tx) => {
    const signIns = (await listStandingTokens(tx, orgId, tx.now)).filter((token) => token.subject !== null);
    // A person keeps their name, or a change of address would give them a second vote.
    const name = signIns.find((token) => token.subject === subject)?.name ?? claimedName;
    const person = { ...toPerson(orgId, name), orgId };
    if (!role) {
      if (await revokeSignIns(tx, orgId, subject)) await audit(tx, person, "lose_role", { subject });
      return undefined;
    }
    if (signIns.some((token) => token.subject !== subject && toPerson(orgId, token.name).id === person.id))
      throw refuse(`Another account has signed in as ${name}; ask an admin to revoke its token.`);
    await refreshSignIns(tx, orgId, subject, role);
    const expiresAt = addMs(tx.now, session_hours * HOUR_MS);
    const token = await issueToken(tx, { orgId, name, role, createdBy: "sso", subject, expiresAt });
    await audit(tx, person, "sign_in", { id: token.id, role, subject });
    return token;
  });
  if (issued) return issued;
  const claim = definition.groups_claim ?? "groups";
  if (readClaim(claims, claim) !== undefined) throw refuse(`${claimedName} is in no group with a role; ask an admin.`);
  throw refuse(
    `The provider names no "${claim}" for ${claimedName}; ask an admin to check your groups and sso.scopes.`,
  );
}

/** Ends a sign-in. A token that an admin made may be in use elsewhere, and stays. */
export const signOut = operation("viewer", async ({ store }, caller) => {
  await store.write(async (tx) => {
    const id = caller.tokenId;
    if (id && (await expireToken(tx, id))) await audit(tx, caller, "sign_out", { id });
  });
});

/** A claim's own name may hold dots, as an address does. */
const readClaim = (claims: Claims, name: string): unknown =>
  claims[name] ?? name.split(".").reduce<unknown>((part, key) => (isJsonObject(part) ? part[key] : undefined), claims);

function readName({ name_claim }: SsoDefinition, claims: Claims): string {
  const claim = name_claim ?? "email";
  const name = personNameSchema.safeParse(readClaim(claims, claim)).data;
  if (name === undefined || isReservedName(name))
    throw refuse(`The provider's "${claim}" is missing or cannot be a name; ask an admin to check sso.name_claim.`);
  // Some providers write it as a string. One that never says is believed only at the operator's word.
  const verified = String(claims.email_verified ?? name_claim !== undefined);
  if (claim !== "email" || verified === "true") return name;
  throw refuse(`The provider has not verified ${name}; verify it there, or ask an admin to set sso.name_claim.`);
}

function findRole({ roles, groups_claim = "groups" }: SsoDefinition, claims: Claims): Role | undefined {
  const groups = new Set([readClaim(claims, groups_claim)].flat());
  // An address that nobody has checked is whatever its holder typed.
  if (groups_claim === "email" && String(claims.email_verified) !== "true") return undefined;
  return ROLES.findLast((role) => roles[role]?.some((group) => groups.has(group)));
}
