import { sql } from "kysely";
import { toolNamesOf } from "../../api/extension-manifest.js";
import type { Extension, ExtensionSet, ExtensionSource, Panel, SafeMode } from "../../api/extensions.js";
import { toolCallOf } from "../../api/views.js";
import { HoldfastError } from "../../domain/errors.js";
import { isJsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { argsToRun, type ExecutionRecord } from "../../domain/records.js";
import type { Queries } from "../../store/database.js";
import type { Address, BindingRow } from "../../store/extension-tables.js";
import type { Package } from "../package.js";
import { bindingsOf, configOf, findBinding, loadPackage } from "../records/bindings.js";
import { activeMembersOf, setsOf } from "../records/pins.js";
import { safeModeOf } from "../records/runs.js";

export async function requireBinding(db: Queries, address: Address): Promise<BindingRow> {
  const binding = await findBinding(db, address);
  if (binding) return binding;
  const message = `${address.ownerId} has no extension ${address.extensionId}; \`holdfast extensions\` lists them.`;
  throw new HoldfastError("not_found", message);
}

export async function requirePackage(db: Queries, address: Address, revision: string): Promise<Package> {
  const content = await loadPackage(db, address.ownerId, revision);
  if (content?.manifest.id === address.extensionId) return content;
  const message = `The extension ${address.extensionId} has no revision ${revision}; it may have been collected.`;
  throw new HoldfastError("not_found", message);
}

async function extensionOf(db: Queries, binding: BindingRow): Promise<Extension> {
  const { active, latest, stoppedAt } = binding;
  return {
    owner_id: binding.ownerId,
    id: binding.extensionId,
    state: active === null ? "draft" : stoppedAt === null ? "active" : "stopped",
    revision: active,
    config: configOf(binding.configJson),
    previous_revision: binding.previous,
    latest_revision: latest,
    manifest: (await requirePackage(db, binding, active ?? latest)).manifest,
    updated_at: binding.updatedAt,
  };
}

export async function listExtensions(
  db: Queries,
  { orgId, ownerId, after, limit }: { orgId: string; ownerId?: string; after: string[]; limit: number },
): Promise<Extension[]> {
  const bindings = await db
    .selectFrom("extensionBindings")
    .selectAll()
    .where((row) => row.and(ownerId ? { orgId, ownerId } : { orgId }))
    .where(sql<boolean>`(owner_id, extension_id) > (${after[0] ?? ""}, ${after[1] ?? ""})`)
    .orderBy("ownerId")
    .orderBy("extensionId")
    .limit(limit)
    .execute();
  return Promise.all(bindings.map((binding) => extensionOf(db, binding)));
}

export async function readExtension(db: Queries, address: Address): Promise<Extension> {
  return extensionOf(db, await requireBinding(db, address));
}

export async function readSource(db: Queries, address: Address, revision: string): Promise<ExtensionSource> {
  return { revision, ...(await requirePackage(db, address, revision)) };
}

export async function readSets(db: Queries, executionId: string): Promise<ExtensionSet[]> {
  return (await setsOf(db, executionId)).map(({ digest, callId, createdAt, members }) => ({
    digest,
    call_id: callId,
    created_at: createdAt,
    members: members.map(({ ownerId, extensionId, ...rest }) => ({ owner_id: ownerId, id: extensionId, ...rest })),
  }));
}

export async function readSafeMode(db: Queries, orgId: string): Promise<SafeMode> {
  const row = await safeModeOf(db, orgId);
  return row ? { on: true, set_by: row.setBy, set_at: row.setAt } : { on: false };
}

/** The panels of what is now active for the execution's session and agent. */
export async function readPanels(db: Queries, execution: ExecutionRecord): Promise<Panel[]> {
  const { id, orgId, sessionId, agentId } = execution;
  const members = activeMembersOf(await bindingsOf(db, [sessionId, agentId]));
  if (members.length === 0 || (await safeModeOf(db, orgId))) return [];
  const input = db.selectFrom("executionInputs").select("definition").where("executionId", "=", id);
  if (!(await input.executeTakeFirst())?.definition.extensions) return [];

  const panels: Panel[] = [];
  for (const { ownerId, extensionId, revision, config } of members) {
    const manifest = (await loadPackage(db, ownerId, revision))?.manifest;
    if (!manifest?.panels?.length) continue;
    const calls = await callsTo(db, sessionId, toolNamesOf(manifest));
    const shared = { owner_id: ownerId, id: extensionId, revision, config, calls };
    panels.push(...manifest.panels.map((panel) => ({ ...shared, ...panel })));
  }
  return panels;
}

async function callsTo(db: Queries, sessionId: string, names: string[]): Promise<Panel["calls"]> {
  const calls = await db
    .selectFrom("calls")
    .selectAll()
    .where("executionId", "in", db.selectFrom("executions").select("id").where("sessionId", "=", sessionId))
    .where("tool", "in", [...names, "invoke_tool"])
    .orderBy("createdAt", "desc")
    .orderBy("position", "desc")
    .limit(LIMITS.extensions.panelCalls)
    .execute();
  return calls.reverse().flatMap((call) => {
    const args = argsToRun(call);
    const [tool, input] = call.tool === "invoke_tool" ? [String(args.name), args.input] : [call.tool, args];
    if (!names.includes(tool)) return [];
    const shown = toolCallOf({ ...call, editedArgs: isJsonObject(input) ? input : {} });
    return [{ tool, input: shown.args, status: shown.status, output: shown.output }];
  });
}
