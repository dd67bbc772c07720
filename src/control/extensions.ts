// What people read of extensions and do to them. Nothing here can activate a revision or configuration that was never approved.
import { setTimeout as sleep } from "node:timers/promises";
import type { Role } from "../api/access.js";
import { EXTENSION_TOOLS, listToolNames } from "../api/extension-manifest.js";
import type { Extension, ExtensionSet, Panel, Promotion, SafeMode } from "../api/extensions.js";
import { toToolCall } from "../api/views.js";
import { HoldfastError } from "../domain/errors.js";
import { isJsonObject, type JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { argsToRun } from "../domain/records.js";
import type { Package } from "../extensions/package.js";
import { loadPackage, selectActiveMembers, storeRevision } from "../extensions/revisions.js";
import { listLatestCallsToTools } from "../store/calls.js";
import { findDefinition } from "../store/executions.js";
import {
  activateRevision,
  findActivation,
  findSafeMode,
  findStoppingExtensionRun,
  type LockedExtensions,
  listActivations,
  listExtensionSets,
  lockExtensions,
  markExtensionStopped,
  pageActivations,
  recordSafeMode,
  removeActivation,
} from "../store/extensions.js";
import { resolveId } from "../store/lookup.js";
import type { ActivationRecord, ExtensionAddress } from "../store/records.js";
import type { Reader, Store } from "../store/store.js";
import { checkOwnSession } from "./access.js";
import { chooseAgent } from "./agents.js";
import { audit, type Caller, type Control, checkRole, operation } from "./control.js";
import { findExecution } from "./executions.js";
import { type PageRequest, parseCursor, toPage } from "./paging.js";

const STOPPED_POLL_MS = 50;

/** An extension as a person names it. `owner` is a session's id or an agent's, or a prefix of one. */
interface ExtensionName {
  owner: string;
  id: string;
}

export const listExtensions = operation(
  "viewer",
  async ({ store }, caller, query: PageRequest & { owner_id?: string }) => {
    const { owner_id, cursor, limit = LIMITS.api.defaultPageItems } = query;
    const ownerId = owner_id && (await resolveOwner(store, caller, owner_id));
    const [afterOwner = "", afterId = ""] = cursor ? parseCursor(cursor, /^\w+ [\w.-]+$/) : [];
    const range = { after: { ownerId: afterOwner, extensionId: afterId }, limit: limit + 1 };
    const activations = await pageActivations(store, { orgId: caller.orgId, ownerId }, range);
    const found = await Promise.all(activations.map((activation) => toExtension(store, activation)));
    return toPage(
      [found],
      limit,
      (it) => [it.owner_id, it.id],
      (it) => it,
    );
  },
);

export const readExtensionSource = operation(
  "viewer",
  async ({ store }, caller, name: ExtensionName, revision: string) => ({
    revision,
    ...(await requirePackage(store, await resolveAddress(store, caller, name), revision)),
  }),
);

export const readExtensionSets = operation("viewer", async (control, caller, executionId: string) => {
  const sets = await listExtensionSets(control.store, (await findExecution(control, caller, executionId)).id);
  return sets.map(
    ({ digest, callId, createdAt, members }): ExtensionSet => ({
      digest,
      call_id: callId,
      created_at: createdAt,
      members: members.map(({ ownerId, extensionId, ...rest }) => ({ owner_id: ownerId, id: extensionId, ...rest })),
    }),
  );
});

/** The panels of what is now active for the execution's session and agent. */
export const listPanels = operation("viewer", async (control, caller, executionId: string): Promise<Panel[]> => {
  const { store } = control;
  const { id, orgId, sessionId, agentId } = await findExecution(control, caller, executionId);
  const members = selectActiveMembers(await listActivations(store, [sessionId, agentId]));
  if (members.length === 0 || (await findSafeMode(store, orgId))) return [];
  if (!(await findDefinition(store, id))?.extensions) return [];

  const panels: Panel[] = [];
  for (const { ownerId, extensionId, revision, config } of members) {
    const manifest = (await loadPackage(store, ownerId, revision))?.manifest;
    if (!manifest?.panels?.length) continue;
    const calls = await listPanelCalls(store, sessionId, listToolNames(manifest));
    const shared = { owner_id: ownerId, id: extensionId, revision, config, calls };
    panels.push(...manifest.panels.map((panel) => ({ ...shared, ...panel })));
  }
  return panels;
});

export const stopExtension = operation("submitter", async (control, caller, name: ExtensionName) => {
  const address = await resolveForChange(control, caller, name, "approver");
  await turnOff(control.store, caller, address, "stop");
  return readExtension(control.store, address);
});

export const deleteExtension = operation("submitter", async (control, caller, name: ExtensionName) =>
  turnOff(control.store, caller, await resolveForChange(control, caller, name, "admin"), "delete"),
);

/** Activates again what was approved earlier: the active revision and configuration, or those before them. */
const reactivation = (action: "start" | "rollback") =>
  operation("approver", async (control, caller, name: ExtensionName, expected?: string) => {
    const address = await resolveForChange(control, caller, name, "admin");
    await changeExtension(control.store, caller, { address, action }, async (locked, activation) => {
      const [revision, config, refusal] =
        action === "start"
          ? [activation.active, activation.config, "was never activated; ask the agent to do that"]
          : [activation.previous, activation.previousConfig, "has nothing to go back to; stop it instead"];
      if (!revision) throw new HoldfastError("conflict", `${address.extensionId} ${refusal}.`);
      if (expected !== undefined && expected !== revision)
        throw new HoldfastError("conflict", `${address.extensionId} has changed since you read it; read it again.`);
      await activateRevision(locked, activation, { revision, config });
      return { revision };
    });
    return readExtension(control.store, address);
  });

export const startExtension = reactivation("start");
export const rollBackExtension = reactivation("rollback");

/** Gives an agent a copy, which outlives the session. */
export const promoteExtension = operation(
  "admin",
  async ({ store }, caller, name: ExtensionName, promotion: Promotion) => {
    const { agent, revision } = promotion;
    const address = await resolveAddress(store, caller, name);
    const { agentId, definition } = await chooseAgent(store, caller.orgId, agent);
    if (!agentId || !definition.extensions)
      throw new HoldfastError("conflict", "That agent does not use extensions; set `extensions: true` in it first.");
    await changeExtension(store, caller, { address, action: "promote" }, async (locked, { active, config }) => {
      if (active !== revision) {
        const message = `That is not the active revision of ${address.extensionId}; read it again, or have it activated.`;
        throw new HoldfastError("conflict", message);
      }
      const content = await requirePackage(locked, address, revision);
      const copy = await storeRevision(locked, { ownerId: agentId, sessionId: null }, content);
      await activateRevision(locked, await requireActivation(locked, copy), { revision, config });
      return { revision, agent_id: agentId };
    });
    return readExtension(store, { ...address, ownerId: agentId });
  },
);

export const readSafeMode = operation("viewer", async ({ store }, { orgId }): Promise<SafeMode> => {
  const row = await findSafeMode(store, orgId);
  return row ? { on: true, set_by: row.setBy, set_at: row.setAt } : { on: false };
});

export const setSafeMode = operation("approver", async (control, caller, on: boolean) => {
  if (!on) checkRole(caller, "admin");
  const { orgId, name } = caller;
  await control.store.write(async (tx) => {
    await recordSafeMode(await lockExtensions(tx, orgId), { on, setBy: name });
    await audit(tx, caller, "set_safe_mode", { on });
  });
  if (on) await waitForStoppedRuns(control.store, { orgId });
  return readSafeMode(control, caller);
});

const isAgent = (owner: string): boolean => /^agt_/i.test(owner);

const resolveOwner = (store: Store, { orgId }: Caller, owner: string): Promise<string> =>
  resolveId(store, isAgent(owner) ? "agents" : "sessions", orgId, owner);

async function resolveAddress(store: Store, caller: Caller, { owner, id }: ExtensionName): Promise<ExtensionAddress> {
  return { ownerId: await resolveOwner(store, caller, owner), extensionId: id };
}

/** An agent's extension reaches every session of that agent, so changing it takes `roleForAgent`. */
async function resolveForChange(control: Control, caller: Caller, name: ExtensionName, roleForAgent: Role) {
  const address = await resolveAddress(control.store, caller, name);
  if (isAgent(address.ownerId)) checkRole(caller, roleForAgent);
  else if (caller.role === "submitter") await checkOwnSession(control, caller, address.ownerId);
  return address;
}

/** `work` returns what the audit trail is to say besides the address. */
function changeExtension(
  store: Store,
  caller: Caller,
  { address, action }: { address: ExtensionAddress; action: string },
  work: (locked: LockedExtensions, activation: ActivationRecord) => Promise<JsonObject>,
): Promise<void> {
  return store.write(async (tx) => {
    const locked = await lockExtensions(tx, caller.orgId);
    const more = await work(locked, await requireActivation(locked, address));
    const detail = { owner_id: address.ownerId, extension_id: address.extensionId, ...more };
    await audit(tx, caller, `${action}_extension`, detail);
  });
}

async function turnOff(store: Store, caller: Caller, address: ExtensionAddress, action: "stop" | "delete") {
  await changeExtension(store, caller, { address, action }, async (locked, activation) => {
    await (action === "stop" ? markExtensionStopped : removeActivation)(locked, activation);
    return { revision: activation.active };
  });
  await waitForStoppedRuns(store, address);
}

/** Waits until the workers have seen the stopped processes go. */
async function waitForStoppedRuns(store: Store, scope: ExtensionAddress | { orgId: string }): Promise<void> {
  const giveUpAt = performance.now() + LIMITS.extensions.stopMs;
  for (;;) {
    const run = await findStoppingExtensionRun(store, scope, store.now());
    if (!run) return;
    if (performance.now() > giveUpAt) {
      const message = `No more calls to ${run.extensionId} will start, but the worker that was running one does not answer; that process ends by ${run.deadlineAt} at the latest.`;
      throw new HoldfastError("conflict", message);
    }
    await sleep(STOPPED_POLL_MS);
  }
}

async function requireActivation(reader: Reader, address: ExtensionAddress): Promise<ActivationRecord> {
  const activation = await findActivation(reader, address);
  if (activation) return activation;
  const message = `${address.ownerId} has no extension ${address.extensionId}; \`holdfast extensions\` lists them.`;
  throw new HoldfastError("not_found", message);
}

async function requirePackage(reader: Reader, address: ExtensionAddress, revision: string): Promise<Package> {
  const content = await loadPackage(reader, address.ownerId, revision);
  if (content?.manifest.id === address.extensionId) return content;
  const message = `The extension ${address.extensionId} has no revision ${revision}; it may have been collected.`;
  throw new HoldfastError("not_found", message);
}

const readExtension = async (reader: Reader, address: ExtensionAddress): Promise<Extension> =>
  toExtension(reader, await requireActivation(reader, address));

async function toExtension(reader: Reader, activation: ActivationRecord): Promise<Extension> {
  const { active, latest, stoppedAt } = activation;
  return {
    owner_id: activation.ownerId,
    id: activation.extensionId,
    state: active === null ? "draft" : stoppedAt === null ? "active" : "stopped",
    revision: active,
    config: activation.config,
    previous_revision: activation.previous,
    latest_revision: latest,
    manifest: (await requirePackage(reader, activation, active ?? latest)).manifest,
    updated_at: activation.updatedAt,
  };
}

async function listPanelCalls(reader: Reader, sessionId: string, names: string[]): Promise<Panel["calls"]> {
  const tools = [...names, EXTENSION_TOOLS.invoke];
  const calls = await listLatestCallsToTools(reader, sessionId, { tools, limit: LIMITS.extensions.panelCalls });
  return calls.flatMap((call) => {
    const args = argsToRun(call);
    const [tool, input] = call.tool === EXTENSION_TOOLS.invoke ? [String(args.name), args.input] : [call.tool, args];
    if (!names.includes(tool)) return [];
    const shown = toToolCall({ ...call, editedArgs: isJsonObject(input) ? input : {} });
    return [{ tool, input: shown.args, status: shown.status, output: shown.output }];
  });
}
