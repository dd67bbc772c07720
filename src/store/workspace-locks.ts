import { sql } from "kysely";
import { isWithin } from "../domain/containment.js";
import type { LockedExecution } from "./locked-execution.js";
import type { Reader } from "./store.js";

/** The executions whose turns hold this directory, one inside it or one around it. Hosts may share a mount. */
export async function workspaceHolders({ db }: Reader, path: string): Promise<string[]> {
  const locks = await db.selectFrom("workspaceLocks").select(["executionId", "path"]).execute();
  return locks.filter((lock) => isWithin(lock.path, path) || isWithin(path, lock.path)).map((lock) => lock.executionId);
}

/** Takes the directory for the execution, or names the execution that has it. The lock outlives any process. */
export async function lockWorkspace(
  locked: LockedExecution,
  hostId: string,
  path: string,
): Promise<string | undefined> {
  const executionId = locked.execution.id;
  if (locked.dialect === "postgres") {
    // Two managed workspaces never overlap, so only a user's directory has to look while nobody else does.
    const lock = locked.session.workspace.kind === "managed" ? "pg_advisory_xact_lock_shared" : "pg_advisory_xact_lock";
    await sql`select ${sql.raw(lock)}(hashtext(current_schema()), hashtext('workspace locks'))`.execute(locked.db);
  }
  const holders = await workspaceHolders(locked, path);
  if (holders.includes(executionId)) return undefined;
  if (holders.length > 0) return holders[0];
  await locked.db.insertInto("workspaceLocks").values({ executionId, hostId, path }).execute();
  return undefined;
}

export async function releaseWorkspace(locked: LockedExecution): Promise<void> {
  await locked.db.deleteFrom("workspaceLocks").where("executionId", "=", locked.execution.id).execute();
}
