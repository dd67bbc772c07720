// Which revisions an owner has, and which of them is active.
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { findPackageJson, insertRevision, type LockedExtensions, listActivations } from "../../store/extensions.js";
import type { ActivationRecord, ExtensionAddress } from "../../store/records.js";
import type { Reader } from "../../store/store.js";
import { fault } from "../fault.js";
import { type Package, revisionOf } from "../package.js";

export const configOf = (json: string | null): JsonObject => JSON.parse(json ?? "{}");

export async function loadPackage(reader: Reader, ownerId: string, revision: string): Promise<Package | undefined> {
  const json = await findPackageJson(reader, ownerId, revision);
  const content: Package | undefined = json === undefined ? undefined : JSON.parse(json);
  // What no longer has this hash is not what anybody approved.
  return content && revisionOf(content) === revision ? content : undefined;
}

/** Stores a revision as the latest of its extension. What is active stays so. */
export async function storeRevision(
  locked: LockedExtensions,
  owner: Pick<ActivationRecord, "ownerId" | "sessionId">,
  content: Package,
): Promise<ExtensionAddress & { revision: string }> {
  const revision = revisionOf(content);
  const extensionId = content.manifest.id;
  const others = (await listActivations(locked, [owner.ownerId])).filter(
    (binding) => binding.extensionId !== extensionId,
  );
  if (others.length >= LIMITS.extensions.perOwner) {
    throw fault(`There are already ${LIMITS.extensions.perOwner} extensions, which is the limit; delete one first.`);
  }
  await insertRevision(locked, { ...owner, extensionId, revision, packageJson: JSON.stringify(content) });
  return { ownerId: owner.ownerId, extensionId, revision };
}
