// What an execution has of extensions, as one turn keeps it in memory.

import type { ToolDeclaration } from "../api/extension-manifest.js";
import { type ExtensionSetMember, findSafeMode, listExtensionSets, listReservations } from "../store/extension-use.js";
import { listActivations } from "../store/extensions.js";
import type { ActivationRecord, ExtensionAddress } from "../store/records.js";
import type { Reader } from "../store/store.js";
import { fault } from "./fault.js";
import type { Package } from "./package.js";
import { loadPackage } from "./records/bindings.js";

export interface Leased extends ExtensionAddress {
  revision: string;
  content: Package;
}

/** A revision with a configuration: all that decides what would run. */
export interface Configured extends ExtensionSetMember, Leased {}

export interface Holdings {
  safeMode: boolean;
  /** The session's own. */
  bindings: ActivationRecord[];
  leased: Leased[];
  /** The execution's set. Each member has been approved. */
  pinned: (Configured & { stopped: boolean })[];
}

export async function loadHoldings(
  reader: Reader,
  { orgId, sessionId, executionId }: { orgId: string; sessionId: string; executionId: string },
  known: readonly Leased[],
): Promise<Holdings> {
  const leases = await listReservations(reader, executionId);
  const leased: (Leased & { stopped: boolean })[] = [];
  for (const { ownerId, extensionId, revision, stoppedAt } of leases) {
    const content =
      known.find((one) => one.revision === revision)?.content ?? (await loadPackage(reader, ownerId, revision));
    if (content) leased.push({ ownerId, extensionId, revision, content, stopped: stoppedAt !== null });
  }
  const members = (await listExtensionSets(reader, executionId)).at(-1)?.members ?? [];
  return {
    safeMode: (await findSafeMode(reader, orgId)) !== undefined,
    bindings: await listActivations(reader, [sessionId]),
    leased,
    pinned: members.flatMap((member) =>
      leased
        .filter(({ ownerId, revision }) => ownerId === member.ownerId && revision === member.revision)
        .map((lease) => ({ ...lease, ...member })),
    ),
  };
}

export interface ActiveTool {
  declaration: ToolDeclaration;
  extension: Configured;
}

/** Where two members have a tool of one name, it is the first one's. */
export function activeToolsOf({ pinned }: Holdings): ActiveTool[] {
  const all = pinned
    .filter(({ stopped }) => !stopped)
    .flatMap((extension) =>
      (extension.content.manifest.tools ?? []).map((declaration) => ({ declaration, extension })),
    );
  return all.filter((tool) => all.find(({ declaration }) => declaration.name === tool.declaration.name) === tool);
}

export function ownBinding({ bindings }: Holdings, id: string): ActivationRecord {
  const binding = bindings.find(({ extensionId }) => extensionId === id);
  if (binding) return binding;
  const ids = bindings.map(({ extensionId }) => extensionId).join(", ");
  throw fault(`This session has no extension ${id} of its own; ${ids ? `it has ${ids}` : "define one first"}.`);
}

export function ownRevision(holdings: Holdings, id: string, revision: string): Leased {
  const { ownerId, latest } = ownBinding(holdings, id);
  const found = holdings.leased.find(
    (one) => one.ownerId === ownerId && one.extensionId === id && one.revision === revision,
  );
  if (found) return found;
  throw fault(`The extension ${id} has no revision ${revision}; its latest is ${latest}.`);
}
