// What an execution has of extensions, as one turn keeps it in memory.

import type { ToolDeclaration } from "../api/extension-manifest.js";
import type { Queries } from "../store/database.js";
import type { Address, BindingRow } from "../store/extension-tables.js";
import { fault } from "./fault.js";
import type { Package } from "./package.js";
import { bindingsOf, loadPackage } from "./records/bindings.js";
import { type Member, setsOf } from "./records/pins.js";
import { safeModeOf } from "./records/runs.js";

export interface Leased extends Address {
  revision: string;
  content: Package;
}

/** A revision with a configuration: all that decides what would run. */
export interface Configured extends Member, Leased {}

export interface Holdings {
  safeMode: boolean;
  /** The session's own. */
  bindings: BindingRow[];
  leased: Leased[];
  /** The execution's set. Each member has been approved. */
  pinned: (Configured & { stopped: boolean })[];
}

export async function loadHoldings(
  db: Queries,
  { orgId, sessionId, executionId }: { orgId: string; sessionId: string; executionId: string },
  known: readonly Leased[],
): Promise<Holdings> {
  const leases = await db.selectFrom("extensionLeases").selectAll().where("executionId", "=", executionId).execute();
  const leased: (Leased & { stopped: boolean })[] = [];
  for (const { ownerId, extensionId, revision, stoppedAt } of leases) {
    const content =
      known.find((one) => one.revision === revision)?.content ?? (await loadPackage(db, ownerId, revision));
    if (content) leased.push({ ownerId, extensionId, revision, content, stopped: stoppedAt !== null });
  }
  const members = (await setsOf(db, executionId)).at(-1)?.members ?? [];
  return {
    safeMode: (await safeModeOf(db, orgId)) !== undefined,
    bindings: await bindingsOf(db, [sessionId]),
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

export function ownBinding({ bindings }: Holdings, id: string): BindingRow {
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
