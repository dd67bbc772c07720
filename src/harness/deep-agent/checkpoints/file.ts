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

export const leaseLost = (): HoldfastError =>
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
