import { resolveId } from "../store/lookup.js";
import { listSubmitters, loadSession } from "../store/sessions.js";
import { checkOwnWork } from "./access.js";
import type { Caller, Control } from "./control.js";

/** To go on with a session is to use its workspace and its agent's policy, which the caller might not be able to name. */
export async function checkOwnSession({ store }: Control, caller: Caller, typed: string): Promise<void> {
  if (caller.role === "admin") return;
  const id = await resolveId(store, "sessions", caller.orgId, typed);
  const people = await listSubmitters(store, id);
  checkOwnWork(caller, [(await loadSession(store, id)).opener, ...people], "admin");
}
