// The session's checkpoint file, below the engine: where it is, whose it is, and what its errors mean.
import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { z } from "zod";
import { HoldfastError, systemErrorCode } from "../../../domain/errors.js";
import type { JsonObject } from "../../../domain/json.js";
import { LIMITS } from "../../../domain/limits.js";

const FORMAT = 1;
const REMEDY = "restore it from a backup, or start a new session";

/** What the store remembers of the file, so that its loss is noticed. */
const engineStateSchema = z.object({ format: z.literal(FORMAT), checkpoint_id: z.string() });

export const toEngineState = (checkpointId: string): JsonObject => ({ format: FORMAT, checkpoint_id: checkpointId });

/** The checkpoint that the store knows to have been written, if any. */
export function parseRecordedCheckpoint(state: JsonObject | null): string | undefined {
  if (state === null) return undefined;
  const parsed = engineStateSchema.safeParse(state);
  if (parsed.success) return parsed.data.checkpoint_id;
  throw new HoldfastError(
    "checkpoint_corrupt",
    "The session was stored by another engine or a newer Holdfast; use that one, or start a new session.",
  );
}

export const checkpointFilePath = (engineDir: string): string => join(engineDir, "checkpoints.db");

export const checkpointMissing = (path: string): HoldfastError =>
  new HoldfastError("checkpoint_missing", `The session's conversation is gone from ${path}; ${REMEDY}.`);

export const checkpointCorrupt = (path: string, cause?: unknown): HoldfastError =>
  new HoldfastError("checkpoint_corrupt", `The session's conversation in ${path} is damaged; ${REMEDY}.`, { cause });

const leaseLost = (): HoldfastError =>
  new HoldfastError("lease_lost", "Another worker has taken over this session, so this one has stopped.");

/** Says what an error from SQLite means for the session. Any other comes back as it is. */
export function translateSqliteError(error: unknown, path: string): unknown {
  const code = systemErrorCode(error) ?? "";
  if (code === "SQLITE_CONSTRAINT_TRIGGER") return leaseLost();
  if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) return checkpointCorrupt(path, error);
  if (!code.startsWith("SQLITE_BUSY")) return error;
  return new HoldfastError("store_busy", `Another process holds ${path}; let it finish, or end it.`, { cause: error });
}

/** Opens the file. Where a checkpoint is on record it must be in there, and nothing is created or changed if not. */
export function openCheckpointFile(
  path: string,
  recorded?: { threadId: string; checkpointId: string },
): Database.Database {
  if (recorded && !existsSync(path)) throw checkpointMissing(path);
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  // The wait for a lock blocks the event loop, so it must end well inside a heartbeat timeout.
  const db = new Database(path, { timeout: LIMITS.builtInEngine.checkpointLockMs });
  try {
    if (recorded && !holds(db, recorded.threadId, recorded.checkpointId)) throw checkpointMissing(path);
    db.pragma("journal_mode = WAL");
    db.pragma("synchronous = NORMAL");
    reuseStatements(db);
    return db;
  } catch (error) {
    db.close();
    throw translateSqliteError(error, path);
  }
}

/** LangGraph's saver compiles its few statements again for each write, and our triggers with them. */
function reuseStatements(db: Database.Database): void {
  const prepare = db.prepare.bind(db);
  const statements = new Map<string, Database.Statement>();
  db.prepare = ((text: string) => {
    const statement = statements.get(text) ?? prepare(text);
    statements.set(text, statement);
    return statement;
  }) as typeof db.prepare;
}

function holds(db: Database.Database, threadId: string, checkpointId: string): boolean {
  if (!db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'checkpoints'").get()) return false;
  const find = db.prepare("SELECT 1 FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = '' AND checkpoint_id = ?");
  return find.get(threadId, checkpointId) !== undefined;
}

/** The checkpoint written last. Ids follow the clock, which can go back, so the order of writing decides. */
export function findLatestCheckpointId(db: Database.Database, threadId: string, namespace = ""): string | undefined {
  return db
    .prepare<[string, string], string>(
      `SELECT checkpoint_id FROM checkpoints
       WHERE rowid = (SELECT max(rowid) FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ?)`,
    )
    .pluck()
    .get(threadId, namespace);
}

export interface CheckpointLease {
  lease: number;
  threadId: string;
  executionId: string;
}

/** Raises the file's lease, and makes every later write of this connection depend on its still being the highest. */
export function fenceCheckpointFile(db: Database.Database, { lease, threadId, executionId }: CheckpointLease): void {
  db.transaction(() => {
    db.exec(`
      CREATE TABLE IF NOT EXISTS lease (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), number INTEGER NOT NULL);
      CREATE TABLE IF NOT EXISTS executions (id TEXT NOT NULL UNIQUE, began_after TEXT);`);
    const raise =
      "INSERT INTO lease VALUES (1, @lease) ON CONFLICT DO UPDATE SET number = @lease WHERE number <= @lease";
    if (db.prepare(raise).run({ lease }).changes === 0) throw leaseLost();
    // A fork cuts the conversation where an execution began. Unlike an end, that is known after a crash or a cancel.
    const beganAfter = findLatestCheckpointId(db, threadId) ?? null;
    db.prepare("INSERT OR IGNORE INTO executions VALUES (?, ?)").run(executionId, beganAfter);
  }).immediate();
  // A temporary trigger belongs to this connection, and runs inside the statement that it guards.
  for (const table of ["checkpoints", "writes"]) {
    for (const change of ["INSERT", "DELETE"]) {
      db.exec(`
        CREATE TEMP TRIGGER fence_${change}_${table} BEFORE ${change} ON ${table}
        WHEN (SELECT number FROM lease) IS NOT ${Number(lease)}
        BEGIN SELECT RAISE(ABORT, 'lease lost'); END`);
    }
  }
}
