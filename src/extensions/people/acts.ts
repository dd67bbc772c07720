// What people do to extensions. None of it can make active a revision or a configuration that was never approved.
import { setTimeout as sleep } from "node:timers/promises";
import { HoldfastError } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { Actor } from "../../domain/records.js";
import { recordAudit } from "../../store/audit.js";
import { findStoppingExtensionRun, recordSafeMode } from "../../store/extension-use.js";
import {
  activateRevision,
  type LockedExtensions,
  lockExtensions,
  markExtensionStopped,
  removeActivation,
} from "../../store/extensions.js";
import type { ActivationRecord, ExtensionAddress } from "../../store/records.js";
import type { Store } from "../../store/store.js";
import { parseConfig, storeRevision } from "../revisions.js";
import { requireBinding, requirePackage } from "./reads.js";

export interface Act {
  store: Store;
  actor: Actor;
  address: ExtensionAddress;
}

/** `work` returns what the audit trail is to say besides the address. */
function audited(
  { store, actor, address }: Act,
  action: string,
  work: (locked: LockedExtensions, binding: ActivationRecord) => Promise<JsonObject>,
): Promise<void> {
  return store.write(async (tx) => {
    const locked = await lockExtensions(tx, actor.orgId);
    const more = await work(locked, await requireBinding(locked, address));
    const detail = { owner_id: address.ownerId, extension_id: address.extensionId, ...more };
    await recordAudit(tx, { orgId: actor.orgId, actorName: actor.name, action: `${action}_extension`, detail });
  });
}

async function turnOff(act: Act, action: string, record: typeof markExtensionStopped): Promise<void> {
  await audited(act, action, async (locked, binding) => {
    await record(locked, binding);
    return { revision: binding.active };
  });
  await untilGone(act.store, act.address);
}

export const stopExtension = (act: Act): Promise<void> => turnOff(act, "stop", markExtensionStopped);
export const deleteExtension = (act: Act): Promise<void> => turnOff(act, "delete", removeActivation);

export function startExtension(act: Act): Promise<void> {
  return audited(act, "start", async (locked, binding) => {
    const { extensionId, active: revision } = binding;
    if (!revision) throw new HoldfastError("conflict", `${extensionId} was never activated; ask the agent to do that.`);
    await activateRevision(locked, binding, { revision, config: parseConfig(binding.configJson) });
    return { revision };
  });
}

export function rollBackExtension(act: Act): Promise<void> {
  return audited(act, "rollback", async (locked, binding) => {
    const { extensionId, previous: revision } = binding;
    if (!revision) throw new HoldfastError("conflict", `${extensionId} has nothing to go back to; stop it instead.`);
    await activateRevision(locked, binding, { revision, config: parseConfig(binding.previousConfigJson) });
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
    const content = await requirePackage(locked, binding, revision);
    const copy = await storeRevision(locked, { ownerId: agentId, sessionId: null }, content);
    await activateRevision(locked, await requireBinding(locked, copy), {
      revision,
      config: parseConfig(binding.configJson),
    });
    return { revision, agent_id: agentId };
  });
}

export async function setSafeMode(store: Store, { orgId, name }: Actor, on: boolean): Promise<void> {
  await store.write(async (tx) => {
    await recordSafeMode(await lockExtensions(tx, orgId), { on, setBy: name });
    await recordAudit(tx, { orgId, actorName: name, action: "set_safe_mode", detail: { on } });
  });
  if (on) await untilGone(store, { orgId });
}
/** Waits until the workers have seen the stopped processes go. */
async function untilGone(store: Store, of: ExtensionAddress | { orgId: string }): Promise<void> {
  const giveUpAt = performance.now() + LIMITS.extensions.stopMs;
  for (;;) {
    const run = await findStoppingExtensionRun(store, of, store.now());
    if (!run) return;
    if (performance.now() > giveUpAt) {
      throw new HoldfastError(
        "conflict",
        `No more calls to ${run.extensionId} will start, but the worker that was running one does not answer; that process ends by ${run.deadlineAt} at the latest.`,
      );
    }
    await sleep(50);
  }
}
