import type { Person, SessionChoices, SessionRecord } from "../domain/records.js";
import { toRow } from "./database/rows.js";
import type { Reader, Transaction } from "./store.js";

export function loadSession({ db }: Reader, id: string): Promise<SessionRecord> {
  return db.selectFrom("sessions").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
}

export function listSessions({ db }: Reader): Promise<SessionRecord[]> {
  return db.selectFrom("sessions").selectAll().execute();
}

export async function findLease({ db }: Reader, sessionId: string): Promise<number | undefined> {
  return (await db.selectFrom("sessions").select("lease").where("id", "=", sessionId).executeTakeFirst())?.lease;
}

/** Undefined if the session has been deleted. */
export function findSessionHost({ db }: Reader, id: string): Promise<Pick<SessionRecord, "hostId"> | undefined> {
  return db.selectFrom("sessions").select("hostId").where("id", "=", id).executeTakeFirst();
}

/** Everyone who has submitted an execution to the session. */
export async function listSubmitters({ db }: Reader, sessionId: string): Promise<Person[]> {
  const submitters = db.selectFrom("executions").select("submitter").distinct().where("sessionId", "=", sessionId);
  return (await submitters.execute()).map(({ submitter }) => submitter);
}

export async function insertSession({ db }: Transaction, session: SessionRecord): Promise<void> {
  await db.insertInto("sessions").values(toRow(session)).execute();
}

/** For a session in which no turn can be at work. Any other changes through a `LockedExecution`. */
export async function updateSession({ db }: Transaction, id: string, changes: Partial<SessionRecord>): Promise<void> {
  await db.updateTable("sessions").set(toRow(changes)).where("id", "=", id).execute();
}

/** What the session's latest execution was asked for. A fork that has none yet has those of its source. */
export async function loadChoices({ db }: Reader, session: SessionRecord): Promise<SessionChoices | undefined> {
  const latest = await db
    .selectFrom("executions")
    .innerJoin("executionInputs", "executionInputs.executionId", "executions.id")
    .select(["model", "mode", "agentFile"])
    .where("sessionId", "=", session.id)
    .orderBy("position", "desc")
    .limit(1)
    .executeTakeFirst();
  return latest ?? session.inherited ?? undefined;
}
