import type { Queries } from "./database.js";
import { toRow } from "./rows.js";
import type { Transaction } from "./store.js";
import type { NoteRecord } from "./tables.js";

/** Leaves something for the model to read at its next step. The caller holds the session's lock. */
export async function addNote(
  tx: Transaction,
  note: Pick<NoteRecord, "sessionId" | "executionId" | "text">,
): Promise<void> {
  const last = await tx.db
    .selectFrom("notes")
    .select((row) => row.fn.max("position").as("position"))
    .where("sessionId", "=", note.sessionId)
    .executeTakeFirst();
  const record: NoteRecord = { ...note, id: tx.newId("msg"), position: (last?.position ?? 0) + 1, delivered: false };
  await tx.db.insertInto("notes").values(toRow(record)).execute();
}

export function undeliveredNotes(db: Queries, sessionId: string, executionId: string): Promise<NoteRecord[]> {
  return db
    .selectFrom("notes")
    .selectAll()
    .where("sessionId", "=", sessionId)
    .where((row) => row.or([row("executionId", "is", null), row("executionId", "=", executionId)]))
    .where("delivered", "=", false)
    .orderBy("position")
    .execute();
}
