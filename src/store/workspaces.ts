import { realpath } from "node:fs/promises";
import { sql } from "kysely";
import type { ExecutionRecord } from "../domain/execution.js";
import type { SavedWorkspace } from "../domain/fleet.js";
import { computeDigest } from "../domain/ids.js";
import { isWithin, pathWithin } from "../domain/paths.js";
import type { SaveRecord } from "../domain/records.js";
import { ignoreMissing } from "../os/files.js";
import { insertRow, rows } from "./database/rows.js";
import { findDiscardIn, removeSilentDiscards } from "./discards.js";
import { executionsWithSessions } from "./executions.js";
import type { LockedExecution } from "./locked-execution.js";
import type { Reader, Transaction } from "./store.js";
import { lockQueue, queueFor, wakeQueue } from "./workspace-queue.js";

/** The executions whose turns hold this directory, one inside it or one around it. Hosts may share a mount. */
export async function listWorkspaceHolders(reader: Reader, path: string): Promise<string[]> {
  const locks = await rows(reader, "workspaceLocks").list();
  return locks.filter((lock) => isWithin(lock.path, path) || isWithin(path, lock.path)).map((lock) => lock.executionId);
}

/** Who holds a directory, or else is first in its queue, or else has its changes there discarded. */
export interface Blocker {
  id: string;
  state: "working" | "next" | "discarding";
}

export const describeBlocker = ({ id, state }: Blocker): string =>
  state === "discarding"
    ? `Waiting for a discard of the changes of ${id}, in the same directory.`
    : `Waiting for ${id}, which is ${state} in the same directory.`;

type Place = Pick<ExecutionRecord, "id" | "queuedAt">;

/** Undefined if the directory is the execution's, or is its to take. One that has no place comes last. */
export async function findBlocker(reader: Reader, place: Place, dir: string, now: string) {
  const holders = await listWorkspaceHolders(reader, dir);
  if (holders.includes(place.id)) return undefined;
  return (await findAhead(reader, place, { holders, dir, now })) ?? findDiscarding(reader, dir, now);
}

async function findDiscarding(reader: Reader, dir: string, now: string): Promise<Blocker | undefined> {
  const id = await findDiscardIn(reader, dir, now);
  return id ? { id, state: "discarding" } : undefined;
}

async function findAhead(
  reader: Reader,
  { id, queuedAt }: Place,
  { holders: [holder], dir, now }: { holders: string[]; dir: string; now: string },
): Promise<Blocker | undefined> {
  if (holder) return { id: holder, state: "working" };
  const queue = queueFor(reader, dir, now).limit(1);
  const first = await (queuedAt ? queue.where("queuedAt", "<=", queuedAt) : queue).executeTakeFirst();
  return first && first.id !== id ? { id: first.id, state: "next" } : undefined;
}

/** Takes the directory for the execution, or says who is in the way. The lock outlives any process. */
export async function lockWorkspace(locked: LockedExecution, hostId: string, dir: string) {
  const { execution, now } = locked;
  await lockQueue(locked);
  const holders = await listWorkspaceHolders(locked, dir);
  if (!holders.includes(execution.id)) {
    const blocker = await findAhead(locked, execution, { holders, dir, now });
    if (blocker) return blocker;
    await insertRow(locked, "workspaceLocks", { executionId: execution.id, hostId, path: dir });
  }
  // After the insert, which on Postgres waits for a discard that is just beginning. Suspending gives the lock back.
  await removeSilentDiscards(locked);
  const discarding = await findDiscarding(locked, dir, now);
  if (discarding) return discarding;
  locked.update({ queuedDir: null, queuedAt: null, wait: null });
  return undefined;
}

export async function releaseWorkspace(locked: LockedExecution): Promise<void> {
  const own = locked.db.deleteFrom("workspaceLocks").where("executionId", "=", locked.execution.id);
  for (const { path } of await own.returning("path").execute()) await wakeQueue(locked, path);
}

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
