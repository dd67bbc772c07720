import { loadSession } from "../store/executions.js";
import { resolveId } from "../store/lookup.js";
import { type Caller, checkOwnWork } from "./access.js";
import type { Control } from "./control.js";

/** To go on with a session is to use its workspace and its agent's policy, which the caller might not be able to name. */
export async function checkOwnSession({ store: { db } }: Control, caller: Caller, typed: string): Promise<void> {
  if (caller.role === "admin") return;
  const id = await resolveId({ db }, "sessions", caller.orgId, typed);
  const executions = await db
    .selectFrom("executions")
    .select("submitter")
    .distinct()
    .where("sessionId", "=", id)
    .execute();
  const people = executions.map(({ submitter }) => submitter);
  checkOwnWork(caller, [(await loadSession({ db }, id)).opener, ...people], "admin");
}
