import { HoldfastError } from "../../domain/errors.js";
import type { Store } from "../../store/store.js";

/** The ids of the records whose encrypted values the key at hand does not open. */
export type DroppedSecrets = Record<"instances" | "schedules" | "executions", string[]>;

/**
 * An execution holds only a copy of its shell's variables, and can go on with the worker's.
 * What instances and schedules hold was stored on purpose, so dropping that takes the operator's word.
 */
export function dropUnreadableSecrets({ write, vault }: Store, mayDropStored: boolean): Promise<DroppedSecrets> {
  const unreadable = (rows: { id: string; sealed: string | null }[]): string[] =>
    rows.flatMap(({ id, sealed }) => {
      try {
        vault.open(sealed, id);
        return [];
      } catch {
        return [id];
      }
    });

  return write(async ({ db }) => {
    const instances = unreadable(await db.selectFrom("instances").select(["id", "sealedSecrets as sealed"]).execute());
    const schedules = unreadable(
      await db.selectFrom("schedules").select(["id", "sealedEnvironment as sealed"]).execute(),
    );
    const executions = unreadable(
      await db.selectFrom("executionInputs").select(["executionId as id", "sealedEnvironment as sealed"]).execute(),
    );
    if (instances.length + schedules.length > 0 && !mayDropStored) {
      const message =
        "The backup's secrets need the key that encrypted them; copy the old secret.key into the home, set HOLDFAST_SECRET_KEY, or drop them with --without-secrets.";
      throw new HoldfastError("missing_secret", message);
    }
    for (const id of instances)
      await db.updateTable("instances").set({ sealedSecrets: null }).where("id", "=", id).execute();
    for (const id of schedules)
      await db.updateTable("schedules").set({ sealedEnvironment: null }).where("id", "=", id).execute();
    for (const id of executions)
      await db.updateTable("executionInputs").set({ sealedEnvironment: null }).where("executionId", "=", id).execute();
    return { instances, schedules, executions };
  });
}
