// What people do to extensions. None of it can make active a revision or a configuration that was never approved.
import { HoldfastError } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import type { Actor } from "../../domain/records.js";
import { recordAudit } from "../../store/audit.js";
import type { Address, BindingRow } from "../../store/extension-tables.js";
import type { Store } from "../../store/store.js";
import { bind, configOf, markStopped, removeBinding, storeRevision } from "../records/bindings.js";
import type { LockedExtensions } from "../records/lock.js";
import { lockExtensions } from "../records/lock.js";
import { untilGone } from "../records/runs.js";
import { requireBinding, requirePackage } from "./reads.js";

export interface Act {
  store: Store;
  actor: Actor;
  address: Address;
}

/** `work` returns what the audit trail is to say besides the address. */
function audited(
  { store, actor, address }: Act,
  action: string,
  work: (locked: LockedExtensions, binding: BindingRow) => Promise<JsonObject>,
): Promise<void> {
  return store.write(async (tx) => {
    const locked = await lockExtensions(tx, actor.orgId);
    const more = await work(locked, await requireBinding(locked.db, address));
    const detail = { owner_id: address.ownerId, extension_id: address.extensionId, ...more };
    await recordAudit(tx, { orgId: actor.orgId, actorName: actor.name, action: `${action}_extension`, detail });
  });
}

async function turnOff(act: Act, action: string, record: typeof markStopped): Promise<void> {
  await audited(act, action, async (locked, binding) => {
    await record(locked, binding);
    return { revision: binding.active };
  });
  await untilGone(act.store, act.address);
}

export const stopExtension = (act: Act): Promise<void> => turnOff(act, "stop", markStopped);
export const deleteExtension = (act: Act): Promise<void> => turnOff(act, "delete", removeBinding);

export function startExtension(act: Act): Promise<void> {
  return audited(act, "start", async (locked, binding) => {
    const { extensionId, active: revision } = binding;
    if (!revision) throw new HoldfastError("conflict", `${extensionId} was never activated; ask the agent to do that.`);
    await bind(locked, binding, { revision, config: configOf(binding.configJson) });
    return { revision };
  });
}

export function rollBackExtension(act: Act): Promise<void> {
  return audited(act, "rollback", async (locked, binding) => {
    const { extensionId, previous: revision } = binding;
    if (!revision) throw new HoldfastError("conflict", `${extensionId} has nothing to go back to; stop it instead.`);
    await bind(locked, binding, { revision, config: configOf(binding.previousConfigJson) });
    return { revision };
  });
}

/** Gives the agent a copy, which outlives the session. */
export function promoteExtension(
  act: Act,
  { agentId, revision }: { agentId: string; revision: string },
): Promise<void> {
  return audited(act, "promote", async (locked, binding) => {
    if (binding.active !== revision) {
      const message = `That is not the active revision of ${binding.extensionId}; read it again, or have it activated.`;
      throw new HoldfastError("conflict", message);
    }
    const content = await requirePackage(locked.db, binding, revision);
    const copy = await storeRevision(locked, { ownerId: agentId, sessionId: null }, content);
    await bind(locked, await requireBinding(locked.db, copy), { revision, config: configOf(binding.configJson) });
    return { revision, agent_id: agentId };
  });
}

export async function setSafeMode(store: Store, { orgId, name }: Actor, on: boolean): Promise<void> {
  await store.write(async (tx) => {
    const { db, now } = await lockExtensions(tx, orgId);
    await db.deleteFrom("extensionSafeModes").where("orgId", "=", orgId).execute();
    if (on) {
      await db.insertInto("extensionSafeModes").values({ orgId, setBy: name, setAt: now }).execute();
      await db.updateTable("extensionRuns").set({ stoppedAt: now }).where("orgId", "=", orgId).execute();
    }
    await recordAudit(tx, { orgId, actorName: name, action: "set_safe_mode", detail: { on } });
  });
  if (on) await untilGone(store, { orgId });
}
