// The set of revisions that an execution uses, and its leases.
import { computeDigest as digestOf } from "../../domain/ids.js";
import {
  type ExtensionSetMember,
  insertExtensionSet,
  listExtensionSets,
  type PinnedSet,
  removeExtensionRunsIn,
  reserveRevision,
} from "../../store/extension-use.js";
import { listActivations, lockExtensions } from "../../store/extensions.js";
import type { LockedExecution } from "../../store/locked-execution.js";
import type { ActivationRecord } from "../../store/records.js";
import { configOf } from "./bindings.js";

/** What a new execution would use: the session's active extensions, and its agent's with other ids. */
export function activeMembersOf(bindings: ActivationRecord[]): ExtensionSetMember[] {
  const members = new Map<string, ExtensionSetMember>();
  const sessionsFirst = bindings.toSorted((a, b) => Number(a.sessionId === null) - Number(b.sessionId === null));
  for (const { ownerId, extensionId, active, configJson, stoppedAt } of sessionsFirst) {
    if (active === null || stoppedAt !== null || members.has(extensionId)) continue;
    members.set(extensionId, { ownerId, extensionId, revision: active, config: configOf(configJson) });
  }
  return [...members.values()];
}

/** Pins the execution's first set, unless it has one. It leases all that the session has, and so all that it can name. */
export async function pin(turn: LockedExecution): Promise<void> {
  const { id, orgId, sessionId, agentId } = turn.execution;
  const locked = await lockExtensions(turn, orgId);
  // An earlier turn's processes died with it. If its worker was only frozen, it ends them on finding their rows gone.
  await removeExtensionRunsIn(locked, id);
  if ((await listExtensionSets(locked, id)).length > 0) return;

  const bindings = await listActivations(locked, [sessionId, agentId]);
  const members = activeMembersOf(bindings);
  for (const member of members) await reserveRevision(turn, member);
  for (const binding of bindings.filter(({ ownerId }) => ownerId === sessionId)) {
    for (const revision of [binding.latest, binding.active, binding.previous]) {
      if (revision) await reserveRevision(turn, { ...binding, revision });
    }
  }
  await recordSet(turn, { position: 0, callId: null, members });
}

/** Puts an activated revision into the execution's set, in place of any other of that extension. */
export async function repin(turn: LockedExecution, member: ExtensionSetMember, callId: string): Promise<void> {
  const sets = await listExtensionSets(turn, turn.execution.id);
  const others = sets.at(-1)?.members.filter(({ extensionId }) => extensionId !== member.extensionId) ?? [];
  await recordSet(turn, { position: sets.length, callId, members: [member, ...others] });
}

async function recordSet(turn: LockedExecution, set: Omit<PinnedSet, "digest" | "createdAt">): Promise<void> {
  const { members } = set;
  const digest = digestOf(
    Object.fromEntries(members.map(({ extensionId, revision, config }) => [extensionId, { revision, config }])),
  );
  await insertExtensionSet(turn, { ...set, digest });
  if (members.length === 0) return;
  const names = members.map(({ extensionId, revision }) => `${extensionId} at ${revision.slice(0, 12)}`).join(", ");
  turn.emit({ type: "notice", text: `Extensions in use: ${names} (set ${digest.slice(0, 12)}).` });
}
