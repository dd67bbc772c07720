// Which revisions an owner has, and which of them is active.

import { computeDigest } from "../domain/ids.js";
import type { JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import {
  type ExtensionSetMember,
  findPackageJson,
  insertRevision,
  type LockedExtensions,
  listActivations,
} from "../store/extensions.js";
import type { ActivationRecord, ExtensionAddress } from "../store/records.js";
import type { Reader } from "../store/store.js";
import { toolError } from "../tools/files/errors.js";
import type { Package } from "./package.js";

export interface Revision extends ExtensionAddress {
  revision: string;
  content: Package;
}

/** A revision with a configuration: all that decides what would run. */
export interface ConfiguredRevision extends Revision {
  config: JsonObject;
}

export async function loadPackage(reader: Reader, ownerId: string, revision: string): Promise<Package | undefined> {
  const json = await findPackageJson(reader, ownerId, revision);
  const content: Package | undefined = json === undefined ? undefined : JSON.parse(json);
  // What no longer has this hash is not what anybody approved.
  return content && computeRevision(content) === revision ? content : undefined;
}

/** Stores a revision as the latest of its extension. What is active stays so. */
export async function storeRevision(
  locked: LockedExtensions,
  owner: Pick<ActivationRecord, "ownerId" | "sessionId">,
  content: Package,
): Promise<Revision> {
  const stored = { ...owner, extensionId: content.manifest.id, revision: computeRevision(content) };
  const activations = await listActivations(locked, [owner.ownerId]);
  if (activations.filter(({ extensionId }) => extensionId !== stored.extensionId).length >= LIMITS.extensions.perOwner)
    throw toolError(
      `There are already ${LIMITS.extensions.perOwner} extensions, which is the limit; delete one first.`,
    );
  await insertRevision(locked, { ...stored, packageJson: JSON.stringify(content) });
  return { ...stored, content };
}

/** What a new execution would use: the session's active extensions, and its agent's with other ids. */
export function selectActiveMembers(activations: ActivationRecord[]): ExtensionSetMember[] {
  const members = new Map<string, ExtensionSetMember>();
  const sessionsFirst = activations.toSorted((a, b) => Number(a.sessionId === null) - Number(b.sessionId === null));
  for (const { ownerId, extensionId, active, config, stoppedAt } of sessionsFirst) {
    if (active === null || stoppedAt !== null || members.has(extensionId)) continue;
    members.set(extensionId, { ownerId, extensionId, revision: active, config });
  }
  return [...members.values()];
}

export const computeRevision = ({ manifest, files }: Package): string => computeDigest({ manifest, files });
