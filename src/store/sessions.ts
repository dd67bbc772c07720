import type { ExecutionRecord } from "../domain/execution.js";
import type { Person, SessionRecord } from "../domain/records.js";
import { insertRow, rows } from "./database/rows.js";
import type { Reader, Transaction } from "./store.js";

export const loadSession = (reader: Reader, id: string) => rows(reader, "sessions", { id }).load();

export const findSession = (reader: Reader, id: string) => rows(reader, "sessions", { id }).find();

export const listSessions = (reader: Reader) => rows(reader, "sessions").list();

export const findLease = (reader: Reader, id: string) => rows(reader, "sessions", { id }).value("lease");

/** Undefined if the session has been deleted. */
export const findSessionHost = async (reader: Reader, id: string) =>
  (await rows(reader, "sessions", { id }).pick("hostId")).at(0);

/** Everyone who has submitted an execution to the session. */
export async function listSubmitters({ db }: Reader, sessionId: string): Promise<Person[]> {
  const submitters = db.selectFrom("executions").select("submitter").distinct().where("sessionId", "=", sessionId);
  return (await submitters.execute()).map(({ submitter }) => submitter);
}

/** The session's executions up to and including this one, oldest first. */
export const listTitlesUpTo = (reader: Reader, { sessionId, position }: ExecutionRecord) =>
  rows(reader, "executions", { sessionId, position: ["<=", position] })
    .query()
    .select(["id", "title"])
    .orderBy("position")
    .execute();

export const insertSession = (tx: Transaction, session: SessionRecord) => insertRow(tx, "sessions", session);

/** For a session in which no turn can be at work. Any other changes through a `LockedExecution`. */
export const updateSession = (tx: Transaction, id: string, changes: Partial<SessionRecord>) =>
  rows(tx, "sessions", { id }).update(changes);
