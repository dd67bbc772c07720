import type { SessionChoices, SessionRecord } from "../domain/records.js";
import type { Reader } from "./store.js";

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
