import { realpath } from "node:fs/promises";
import { sql } from "kysely";
import type { SavedWorkspace } from "../domain/fleet.js";
import { computeDigest as digestOf } from "../domain/ids.js";
import { isWithin, pathWithin } from "../domain/paths.js";
import type { SaveRecord } from "../domain/records.js";
import { ignoreMissing } from "../os/files.js";
import { toRow } from "./database/rows.js";
import type { LockedExecution } from "./locked-execution.js";
import type { Reader, Transaction } from "./store.js";

/** The executions whose turns hold this directory, one inside it or one around it. Hosts may share a mount. */
export async function listWorkspaceHolders({ db }: Reader, path: string): Promise<string[]> {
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
  const holders = await listWorkspaceHolders(locked, path);
  if (holders.includes(executionId)) return undefined;
  if (holders.length > 0) return holders[0];
  await locked.db.insertInto("workspaceLocks").values({ executionId, hostId, path }).execute();
  return undefined;
}

export async function releaseWorkspace(locked: LockedExecution): Promise<void> {
  await locked.db.deleteFrom("workspaceLocks").where("executionId", "=", locked.execution.id).execute();
}

/** No turn begins in the directory until the transaction ends. SQLite's write lock does this by itself. */
export async function holdTurnsBack({ db, dialect }: Transaction, workspaceDir: string | undefined): Promise<void> {
  if (dialect !== "postgres") return;
  const sessions = db
    .selectFrom("sessions")
    .select("id")
    .where("workspaceDir", "=", workspaceDir ?? "");
  await sessions.orderBy("id").forUpdate().execute();
  await sql`lock table workspace_locks in exclusive mode`.execute(db);
}

/** The directories that sessions work in. */
export async function listWorkspaceDirs({ db }: Reader): Promise<string[]> {
  const sessions = await db.selectFrom("sessions").select("workspaceDir").distinct().execute();
  return sessions.flatMap(({ workspaceDir }) => workspaceDir ?? []);
}

/** The directories in which a turn is open. */
export async function listBusyWorkspaceDirs({ db }: Reader): Promise<string[]> {
  const open = await db
    .selectFrom("executions")
    .innerJoin("sessions", "sessions.id", "executions.sessionId")
    .select("workspaceDir")
    .where("turnOpen", "=", true)
    .execute();
  return open.flatMap(({ workspaceDir }) => workspaceDir ?? []);
}

/** Outside the home, a user can name a managed workspace as their own directory. It is then never deleted. */
export async function isWorkedInPlace({ db }: Reader, path: string): Promise<boolean> {
  const dir = (await realpath(path).catch(ignoreMissing)) ?? path;
  const sessions = await db
    .selectFrom("sessions")
    .select("workspace")
    .where((row) => row(row.cast<string>("workspace", "text"), "like", `%${dir.split("/").at(-1)}%`))
    .execute();
  return sessions.some(
    ({ workspace }) => workspace.kind === "directory" && pathWithin(dir, workspace.path) !== undefined,
  );
}

export function findSavedWorkspace({ db }: Reader, sessionId: string): Promise<SavedWorkspace | undefined> {
  return db.selectFrom("savedWorkspaces").selectAll().where("sessionId", "=", sessionId).executeTakeFirst();
}

export async function recordSavedWorkspace({ db }: Transaction, saved: SavedWorkspace): Promise<void> {
  const row = toRow(saved);
  await db
    .insertInto("savedWorkspaces")
    .values(row)
    .onConflict((conflict) => conflict.column("sessionId").doUpdateSet(row))
    .execute();
}

// What the file tools know of a session's files, and what they saved before changing them.

/** The version of the file that the model last read or wrote. */
export async function loadSeenVersion({ db }: Reader, sessionId: string, path: string): Promise<string | undefined> {
  const files = db.selectFrom("sessionFiles").select("seenVersion").where("sessionId", "=", sessionId);
  return (await files.where("pathDigest", "=", digestOf(path)).executeTakeFirst())?.seenVersion ?? undefined;
}

export async function recordFile(
  { db, session }: LockedExecution,
  path: string,
  facts: { seenVersion: string } | { written: true },
): Promise<void> {
  await db
    .insertInto("sessionFiles")
    .values({ sessionId: session.id, pathDigest: digestOf(path), path, seenVersion: null, written: false, ...facts })
    .onConflict((conflict) => conflict.columns(["sessionId", "pathDigest"]).doUpdateSet(facts))
    .execute();
}

/** The workspace-relative paths that a file tool has written in this session. */
export async function loadWrittenPaths({ db }: Reader, sessionId: string): Promise<string[]> {
  const files = db.selectFrom("sessionFiles").select("path").where("sessionId", "=", sessionId);
  return (await files.where("written", "=", true).execute()).map(({ path }) => path);
}

export async function addSave(
  { db, execution, now }: LockedExecution,
  save: Pick<SaveRecord, "lease" | "kind" | "tree">,
): Promise<void> {
  const last = await db
    .selectFrom("savedFiles")
    .select((row) => row.fn.max("position").as("position"))
    .where("executionId", "=", execution.id)
    .executeTakeFirst();
  const position = (last?.position ?? 0) + 1;
  await db
    .insertInto("savedFiles")
    .values({ ...save, executionId: execution.id, position, savedAt: now })
    .execute();
}

/** Oldest first. */
export function loadSaves({ db }: Reader, executionId: string): Promise<SaveRecord[]> {
  return db.selectFrom("savedFiles").selectAll().where("executionId", "=", executionId).orderBy("position").execute();
}
