import { realpath } from "node:fs/promises";
import { sql } from "kysely";
import type { SavedWorkspace } from "../domain/fleet.js";
import { computeDigest } from "../domain/ids.js";
import { isWithin, pathWithin } from "../domain/paths.js";
import type { SaveRecord } from "../domain/records.js";
import { ignoreMissing } from "../os/files.js";
import { insertRow, rows } from "./database/rows.js";
import { executionsWithSessions } from "./executions.js";
import type { LockedExecution } from "./locked-execution.js";
import type { Reader, Transaction } from "./store.js";

/** The executions whose turns hold this directory, one inside it or one around it. Hosts may share a mount. */
export async function listWorkspaceHolders(reader: Reader, path: string): Promise<string[]> {
  const locks = await rows(reader, "workspaceLocks").list();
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
  await insertRow(locked, "workspaceLocks", { executionId, hostId, path });
  return undefined;
}

export const releaseWorkspace = (locked: LockedExecution) =>
  rows(locked, "workspaceLocks", { executionId: locked.execution.id }).delete();

/** No turn begins in the directory until the transaction ends. SQLite's write lock does this by itself. */
export async function holdTurnsBack(tx: Transaction, workspaceDir = ""): Promise<void> {
  if (tx.dialect !== "postgres") return;
  await rows(tx, "sessions", { workspaceDir }).query().select("id").orderBy("id").forUpdate().execute();
  await sql`lock table workspace_locks in exclusive mode`.execute(tx.db);
}

/** The directories that sessions work in. */
export async function listWorkspaceDirs({ db }: Reader): Promise<string[]> {
  const sessions = await db.selectFrom("sessions").select("workspaceDir").distinct().execute();
  return sessions.flatMap(({ workspaceDir }) => workspaceDir ?? []);
}

/** The directories in which a turn is open. */
export async function listBusyWorkspaceDirs(reader: Reader): Promise<string[]> {
  const open = await executionsWithSessions(reader).select("workspaceDir").where("turnOpen", "=", true).execute();
  return open.flatMap(({ workspaceDir }) => workspaceDir ?? []);
}

/** Outside the home, a user can name a managed workspace as their own directory. It is then never deleted. */
export async function isWorkedInPlace({ db }: Reader, path: string): Promise<boolean> {
  const dir = (await realpath(path).catch(ignoreMissing)) ?? path;
  const sessions = db.selectFrom("sessions").select("workspace");
  const likely = await sessions.where(sql`workspace`, "like", `%${dir.split("/").at(-1)}%`).execute();
  return likely.some(
    ({ workspace }) => workspace.kind === "directory" && pathWithin(dir, workspace.path) !== undefined,
  );
}

export const findSavedWorkspace = (reader: Reader, sessionId: string) =>
  rows(reader, "savedWorkspaces", { sessionId }).find();

export const recordSavedWorkspace = (tx: Transaction, saved: SavedWorkspace) =>
  insertRow(tx, "savedWorkspaces", saved, { key: ["sessionId"], update: saved });

// What the file tools know of a session's files, and what they saved before changing them.

/** The version of the file that the model last read or wrote. */
export const loadSeenVersion = async (reader: Reader, sessionId: string, path: string) =>
  (await rows(reader, "sessionFiles", { sessionId, pathDigest: computeDigest(path) }).value("seenVersion")) ??
  undefined;

export function recordFile(locked: LockedExecution, path: string, facts: { seenVersion: string } | { written: true }) {
  const file = {
    sessionId: locked.session.id,
    pathDigest: computeDigest(path),
    path,
    seenVersion: null,
    written: false,
  };
  return insertRow(locked, "sessionFiles", { ...file, ...facts }, { key: ["sessionId", "pathDigest"], update: facts });
}

/** The workspace-relative paths that a file tool has written in this session. */
export const loadWrittenPaths = (reader: Reader, sessionId: string) =>
  rows(reader, "sessionFiles", { sessionId, written: true }).values("path");

export async function addSave(locked: LockedExecution, save: Pick<SaveRecord, "lease" | "kind" | "tree">) {
  const executionId = locked.execution.id;
  const position = await rows(locked, "savedFiles", { executionId }).nextPosition();
  await insertRow(locked, "savedFiles", { ...save, executionId, position, savedAt: locked.now });
}

/** Oldest first. */
export const loadSaves = (reader: Reader, executionId: string) =>
  rows(reader, "savedFiles", { executionId }).list("position");
