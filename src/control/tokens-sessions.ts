import { HoldfastError } from "../domain/errors.js";
import type { Fork } from "../domain/review.js";
import { recordAudit } from "../store/audit.js";
import { resolveId } from "../store/lookup.js";
import { toRow } from "../store/rows.js";
import type { Control } from "./control.js";
import { type Caller, checkOwnWork, personOf } from "./tokens-access.js";

const forkOf = (sessionId: string) => ({ action: "fork", detail: { session_id: sessionId } });

/** A fork has no execution yet, so this record is what makes it someone's. */
export function recordFork({ store }: Control, { orgId, name }: Caller, fork: Fork): Promise<void> {
  const act = { ...forkOf(fork.session_id), orgId, actorName: name, executionId: fork.forked_from };
  return store.write((tx) => recordAudit(tx, act));
}

/** To go on with a session is to use its workspace and its agent's policy, which the caller might not be able to name. */
export async function checkOwnSession({ store: { db } }: Control, caller: Caller, typed: string): Promise<void> {
  if (caller.role === "admin") return;
  const { orgId } = caller;
  const id = await resolveId(db, "sessions", orgId, typed);
  const executions = await db
    .selectFrom("executions")
    .select("submitter")
    .distinct()
    .where("sessionId", "=", id)
    .execute();
  const people = executions.map(({ submitter }) => submitter);
  if (people.length === 0) {
    const fork = await db
      .selectFrom("audit")
      .select("actorName")
      .where((row) => row.and({ orgId, action: "fork" }))
      .where((row) => row(row.cast<string>("detail", "text"), "=", toRow(forkOf(id)).detail))
      .executeTakeFirst();
    if (!fork)
      throw new HoldfastError("forbidden", `Session ${id} is nobody's yet, so it takes an admin; start your own.`);
    people.push(personOf(orgId, fork.actorName));
  }
  checkOwnWork(caller, people, "admin");
}
