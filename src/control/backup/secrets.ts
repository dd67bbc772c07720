import { HoldfastError } from "../../domain/errors.js";
import { type EncryptedValues, eraseEncryptedValues, listEncryptedValues } from "../../store/restore.js";
import type { Store } from "../../store/store.js";

/** The ids of the records whose encrypted values the key at hand does not open. */
export type DroppedSecrets = Record<"instances" | "schedules" | "executions", string[]>;

/**
 * An execution holds only a copy of its shell's variables, and can go on with the worker's.
 * What instances and schedules hold was stored on purpose, so dropping that takes the operator's word.
 */
export function dropUnreadableSecrets({ write, vault }: Store, mayDropStored: boolean): Promise<DroppedSecrets> {
  const unreadable = (records: EncryptedValues[]): string[] =>
    records.flatMap(({ id, encrypted }) => {
      try {
        vault.decrypt(encrypted, id);
        return [];
      } catch {
        return [id];
      }
    });

  return write(async (tx) => {
    const stored = await listEncryptedValues(tx);
    const instances = unreadable(stored.instances);
    const schedules = unreadable(stored.schedules);
    const executions = unreadable(stored.executions);
    if (instances.length + schedules.length > 0 && !mayDropStored) {
      const message =
        "The backup's secrets need the key that encrypted them; copy the old secret.key into the home, set HOLDFAST_SECRET_KEY, or drop them with --without-secrets.";
      throw new HoldfastError("missing_secret", message);
    }
    await eraseEncryptedValues(tx, { instances, schedules, executions });
    return { instances, schedules, executions };
  });
}
