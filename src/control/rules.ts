import type { Actor } from "../domain/records.js";
import { resolveId } from "../store/lookup.js";
import type { RuleRecord } from "../store/tables.js";
import type { Control } from "./control.js";

/** The rules that "always allow" has stored, oldest first. */
export function listRules({ store }: Control, actor: Actor): Promise<RuleRecord[]> {
  return store.db.selectFrom("rules").selectAll().where("orgId", "=", actor.orgId).orderBy("createdAt").execute();
}

export async function revokeRule({ store }: Control, actor: Actor, id: string): Promise<void> {
  const wholeId = await resolveId(store.db, "rules", actor.orgId, id);
  await store.write((tx) => tx.db.deleteFrom("rules").where("id", "=", wholeId).execute());
}
