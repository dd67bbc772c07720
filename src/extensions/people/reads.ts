import { listToolNames as toolNamesOf } from "../../api/extension-manifest.js";
import type { Extension, ExtensionSet, ExtensionSource, Panel, SafeMode } from "../../api/extensions.js";
import { toToolCall as toolCallOf } from "../../api/views.js";
import { HoldfastError } from "../../domain/errors.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import { isJsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { argsToRun } from "../../domain/records.js";
import { listLatestCallsToTools } from "../../store/calls.js";
import { findDefinition } from "../../store/executions.js";
import { findSafeMode, listExtensionSets } from "../../store/extension-use.js";
import { findActivation, listActivations, pageActivations } from "../../store/extensions.js";
import type { ActivationRecord, ExtensionAddress } from "../../store/records.js";
import type { Reader } from "../../store/store.js";
import type { Package } from "../package.js";
import { loadPackage, parseConfig, selectActiveMembers } from "../revisions.js";

export async function requireBinding(reader: Reader, address: ExtensionAddress): Promise<ActivationRecord> {
  const binding = await findActivation(reader, address);
  if (binding) return binding;
  const message = `${address.ownerId} has no extension ${address.extensionId}; \`holdfast extensions\` lists them.`;
  throw new HoldfastError("not_found", message);
}

export async function requirePackage(reader: Reader, address: ExtensionAddress, revision: string): Promise<Package> {
  const content = await loadPackage(reader, address.ownerId, revision);
  if (content?.manifest.id === address.extensionId) return content;
  const message = `The extension ${address.extensionId} has no revision ${revision}; it may have been collected.`;
  throw new HoldfastError("not_found", message);
}

async function extensionOf(reader: Reader, binding: ActivationRecord): Promise<Extension> {
  const { active, latest, stoppedAt } = binding;
  return {
    owner_id: binding.ownerId,
    id: binding.extensionId,
    state: active === null ? "draft" : stoppedAt === null ? "active" : "stopped",
    revision: active,
    config: parseConfig(binding.configJson),
    previous_revision: binding.previous,
    latest_revision: latest,
    manifest: (await requirePackage(reader, binding, active ?? latest)).manifest,
    updated_at: binding.updatedAt,
  };
}

export async function listExtensions(
  reader: Reader,
  { orgId, ownerId, after, limit }: { orgId: string; ownerId?: string; after: string[]; limit: number },
): Promise<Extension[]> {
  const [afterOwner = "", afterId = ""] = after;
  const range = { after: { ownerId: afterOwner, extensionId: afterId }, limit };
  const bindings = await pageActivations(reader, { orgId, ownerId }, range);
  return Promise.all(bindings.map((binding) => extensionOf(reader, binding)));
}

export async function readExtension(reader: Reader, address: ExtensionAddress): Promise<Extension> {
  return extensionOf(reader, await requireBinding(reader, address));
}

export async function readSource(
  reader: Reader,
  address: ExtensionAddress,
  revision: string,
): Promise<ExtensionSource> {
  return { revision, ...(await requirePackage(reader, address, revision)) };
}

export async function readSets(reader: Reader, executionId: string): Promise<ExtensionSet[]> {
  return (await listExtensionSets(reader, executionId)).map(({ digest, callId, createdAt, members }) => ({
    digest,
    call_id: callId,
    created_at: createdAt,
    members: members.map(({ ownerId, extensionId, ...rest }) => ({ owner_id: ownerId, id: extensionId, ...rest })),
  }));
}

export async function readSafeMode(reader: Reader, orgId: string): Promise<SafeMode> {
  const row = await findSafeMode(reader, orgId);
  return row ? { on: true, set_by: row.setBy, set_at: row.setAt } : { on: false };
}

/** The panels of what is now active for the execution's session and agent. */
export async function readPanels(reader: Reader, execution: ExecutionRecord): Promise<Panel[]> {
  const { id, orgId, sessionId, agentId } = execution;
  const members = selectActiveMembers(await listActivations(reader, [sessionId, agentId]));
  if (members.length === 0 || (await findSafeMode(reader, orgId))) return [];
  if (!(await findDefinition(reader, id))?.extensions) return [];

  const panels: Panel[] = [];
  for (const { ownerId, extensionId, revision, config } of members) {
    const manifest = (await loadPackage(reader, ownerId, revision))?.manifest;
    if (!manifest?.panels?.length) continue;
    const calls = await callsTo(reader, sessionId, toolNamesOf(manifest));
    const shared = { owner_id: ownerId, id: extensionId, revision, config, calls };
    panels.push(...manifest.panels.map((panel) => ({ ...shared, ...panel })));
  }
  return panels;
}

async function callsTo(reader: Reader, sessionId: string, names: string[]): Promise<Panel["calls"]> {
  const tools = [...names, "invoke_tool"];
  const calls = await listLatestCallsToTools(reader, sessionId, { tools, limit: LIMITS.extensions.panelCalls });
  return calls.flatMap((call) => {
    const args = argsToRun(call);
    const [tool, input] = call.tool === "invoke_tool" ? [String(args.name), args.input] : [call.tool, args];
    if (!names.includes(tool)) return [];
    const shown = toolCallOf({ ...call, editedArgs: isJsonObject(input) ? input : {} });
    return [{ tool, input: shown.args, status: shown.status, output: shown.output }];
  });
}
