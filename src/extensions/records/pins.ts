// The set of revisions that an execution uses, and its leases.
import { digestOf } from "../../domain/ids.js";
import type { JsonObject } from "../../domain/json.js";
import type { Queries } from "../../store/database.js";
import type { Address, BindingRow } from "../../store/extension-tables.js";
import type { LockedExecution } from "../../store/locked-execution.js";
import { bindingsOf, configOf } from "./bindings.js";
import { lockExtensions } from "./lock.js";

/** A member of a set. This is its stored form. */
export interface Member extends Address {
  revision: string;
  config: JsonObject;
}

interface PinnedSet {
  position: number;
  digest: string;
  callId: string | null;
  createdAt: string;
  members: Member[];
}

/** Oldest first. The last is the one in use. */
export async function setsOf(db: Queries, executionId: string): Promise<PinnedSet[]> {
  const sets = db.selectFrom("extensionSets").selectAll().where("executionId", "=", executionId).orderBy("position");
  return (await sets.execute()).map(({ membersJson, ...set }) => ({ ...set, members: JSON.parse(membersJson) }));
}

/** What a new execution would use: the session's active extensions, and its agent's with other ids. */
export function activeMembersOf(bindings: BindingRow[]): Member[] {
  const members = new Map<string, Member>();
  const sessionsFirst = bindings.toSorted((a, b) => Number(a.sessionId === null) - Number(b.sessionId === null));
  for (const { ownerId, extensionId, active, configJson, stoppedAt } of sessionsFirst) {
    if (active === null || stoppedAt !== null || members.has(extensionId)) continue;
    members.set(extensionId, { ownerId, extensionId, revision: active, config: configOf(configJson) });
  }
  return [...members.values()];
}

export async function lease(turn: LockedExecution, held: Address & { revision: string }): Promise<void> {
  const { ownerId, extensionId, revision } = held;
  await turn.db
    .insertInto("extensionLeases")
    .values({ executionId: turn.execution.id, ownerId, extensionId, revision })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** Pins the execution's first set, unless it has one. It leases all that the session has, and so all that it can name. */
export async function pin(turn: LockedExecution): Promise<void> {
  const { id, orgId, sessionId, agentId } = turn.execution;
  const { db } = await lockExtensions(turn, orgId);
  // An earlier turn's processes died with it. If its worker was only frozen, it ends them on finding their rows gone.
  await db.deleteFrom("extensionRuns").where("executionId", "=", id).execute();
  if ((await setsOf(db, id)).length > 0) return;

  const bindings = await bindingsOf(db, [sessionId, agentId]);
  const members = activeMembersOf(bindings);
  for (const member of members) await lease(turn, member);
  for (const binding of bindings.filter(({ ownerId }) => ownerId === sessionId)) {
    for (const revision of [binding.latest, binding.active, binding.previous]) {
      if (revision) await lease(turn, { ...binding, revision });
    }
  }
  await recordSet(turn, { position: 0, callId: null, members });
}

/** Puts an activated revision into the execution's set, in place of any other of that extension. */
export async function repin(turn: LockedExecution, member: Member, callId: string): Promise<void> {
  const sets = await setsOf(turn.db, turn.execution.id);
  const others = sets.at(-1)?.members.filter(({ extensionId }) => extensionId !== member.extensionId) ?? [];
  await recordSet(turn, { position: sets.length, callId, members: [member, ...others] });
}

async function recordSet(turn: LockedExecution, set: Omit<PinnedSet, "digest" | "createdAt">): Promise<void> {
  const { position, callId, members } = set;
  const digest = digestOf(
    Object.fromEntries(members.map(({ extensionId, revision, config }) => [extensionId, { revision, config }])),
  );
  const membersJson = JSON.stringify(members);
  await turn.db
    .insertInto("extensionSets")
    .values({ executionId: turn.execution.id, position, digest, callId, createdAt: turn.now, membersJson })
    .execute();
  if (members.length === 0) return;
  const names = members.map(({ extensionId, revision }) => `${extensionId} at ${revision.slice(0, 12)}`).join(", ");
  turn.emit({ type: "notice", text: `Extensions in use: ${names} (set ${digest.slice(0, 12)}).` });
}
