import type { SavedWorkspace } from "../domain/fleet.js";
import { toRow } from "./rows.js";
import type { Reader, Transaction } from "./store.js";

export function savedWorkspaceOf({ db }: Reader, sessionId: string): Promise<SavedWorkspace | undefined> {
  return db.selectFrom("savedWorkspaces").selectAll().where("sessionId", "=", sessionId).executeTakeFirst();
}

export async function recordSaved({ db }: Transaction, saved: SavedWorkspace): Promise<void> {
  const row = toRow(saved);
  await db
    .insertInto("savedWorkspaces")
    .values(row)
    .onConflict((conflict) => conflict.column("sessionId").doUpdateSet(row))
    .execute();
}
