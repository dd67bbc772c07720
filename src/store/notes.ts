import { insertRow, rows } from "./database/rows.js";
import type { NoteRecord, Records } from "./records.js";
import type { Reader, Transaction } from "./store.js";

/** Leaves something for the model to read at its next step. The caller holds the session's lock. */
export async function addNote(
  tx: Transaction,
  note: Pick<NoteRecord, "sessionId" | "executionId" | "text"> & { steering?: boolean },
): Promise<void> {
  const position = await rows(tx, "notes", { sessionId: note.sessionId }).nextPosition();
  await insertRow(tx, "notes", { steering: false, ...note, id: tx.newId("msg"), position, delivered: false });
}

/** The digest of the steering message that came with this key, if one did. */
export const findSteeringDigest = (reader: Reader, executionId: string, idempotencyKey: string) =>
  rows(reader, "steeringKeys", { executionId, idempotencyKey }).value("requestDigest");

export const insertSteeringKey = (tx: Transaction, key: Records["steeringKeys"]) => insertRow(tx, "steeringKeys", key);

/** The session's notes, this execution's, and the steering messages that earlier executions left unread. */
export async function listUndeliveredNotes(reader: Reader, sessionId: string, executionId: string) {
  const notes = await rows(reader, "notes", { sessionId, delivered: false }).list("position");
  const isOwn = (note: NoteRecord): boolean => note.executionId === null || note.executionId === executionId;
  if (notes.every(isOwn)) return notes;

  const executions = rows(reader, "executions", { sessionId }).query().select("id").orderBy("position");
  const ids = (await executions.execute()).map(({ id }) => id);
  const earlier = new Set<string | null>(ids.slice(0, ids.indexOf(executionId)));
  return notes.filter((note) => isOwn(note) || earlier.has(note.executionId));
}

/** For an execution that ends. A steering message that the model has not read stays for the next one. */
export async function dropNotes(tx: Transaction, sessionId: string, executionId: string): Promise<void> {
  await rows(tx, "notes", { sessionId, executionId, delivered: true }).delete();
  await rows(tx, "notes", { sessionId, executionId, steering: false }).delete();
}
