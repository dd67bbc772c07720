import { resolveId } from "../store/lookup.js";
import type { Control } from "./control.js";
import { type Caller, checkOwnWork } from "./tokens-access.js";

/** To go on with a session is to use its workspace and its agent's policy, which the caller might not be able to name. */
export async function checkOwnSession({ store: { db } }: Control, caller: Caller, sessionId: string): Promise<void> {
  if (caller.role === "admin") return;
  const id = await resolveId(db, "sessions", caller.orgId, sessionId);
  const executions = await db
    .selectFrom("executions")
    .select("submitter")
    .distinct()
    .where("sessionId", "=", id)
    .execute();
  checkOwnWork(
    caller,
    executions.map(({ submitter }) => submitter),
    "admin",
  );
}
