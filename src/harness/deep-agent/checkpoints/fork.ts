// Copies a conversation, which may be running, and returns the new session's `state`, or null if there was nothing to
// copy. Only the main agent's checkpoints, whose namespace is empty, are taken: sub-agents' answers are among them.
import { rmSync } from "node:fs";
import type Database from "better-sqlite3";
import type { CheckpointPlace } from "../../../domain/checkpoint-rows.js";
import type { JsonObject } from "../../../domain/json.js";
import type { Turn } from "../../port.js";
import {
  checkpointFilePath,
  findLatestCheckpointId,
  openCheckpointFile,
  parseRecordedCheckpoint,
  toEngineState,
  translateSqliteError,
} from "./file.js";

/** `copy` copies the rows that the fork keeps at one place, and returns the last checkpoint's id. */
export async function forkRows(
  threadId: string,
  copy: (place: CheckpointPlace) => Promise<string | undefined>,
): Promise<JsonObject | null> {
  const end = await copy({ threadId, namespace: "" });
  return end ? toEngineState(end) : null;
}

interface FileFork {
  /** The `state` of the session that is forked. */
  state: JsonObject | null;
  from: Pick<Turn, "engineDir" | "threadId">;
  to: Pick<Turn, "engineDir" | "threadId">;
  /** That session's executions, up to and including the last one that the fork keeps. */
  executionIds: readonly string[];
}

export function forkFiles({ state, from, to, executionIds }: FileFork): JsonObject | null {
  const recorded = parseRecordedCheckpoint(state);
  if (recorded === undefined) return null;
  const sourcePath = checkpointFilePath(from.engineDir);
  const source = openCheckpointFile(sourcePath, { threadId: from.threadId, checkpointId: recorded });
  try {
    return source.transaction(() => {
      const end = lastKeptCheckpoint(source, from.threadId, executionIds);
      if (end === undefined) return null;
      copyThread(source, { threadId: from.threadId, end }, to);
      return toEngineState(end);
    })();
  } catch (error) {
    throw translateSqliteError(error, sourcePath);
  } finally {
    source.close();
  }
}

function lastKeptCheckpoint(db: Database.Database, threadId: string, kept: readonly string[]): string | undefined {
  const firstLeftOut = db
    .prepare<[], { id: string; began_after: string | null }>("SELECT id, began_after FROM executions ORDER BY rowid")
    .all()
    .find(({ id }) => !kept.includes(id));
  return firstLeftOut ? (firstLeftOut.began_after ?? undefined) : findLatestCheckpointId(db, threadId);
}

/** The lease is not copied. */
function copyThread(source: Database.Database, upTo: { threadId: string; end: string }, to: FileFork["to"]): void {
  const mainThread = "thread_id = @threadId AND checkpoint_ns = ''";
  const endRow = `(SELECT rowid FROM checkpoints WHERE ${mainThread} AND checkpoint_id = @end)`;
  const selections = {
    checkpoints: `SELECT * FROM checkpoints WHERE ${mainThread} AND rowid <= ${endRow} ORDER BY rowid`,
    // The writes that hang on the last checkpoint are the step after it.
    writes: `SELECT * FROM writes WHERE ${mainThread}
             AND checkpoint_id IN (SELECT checkpoint_id FROM checkpoints WHERE rowid < ${endRow})`,
  };
  const path = checkpointFilePath(to.engineDir);
  const copy = openCheckpointFile(path);
  try {
    copy.pragma("synchronous = FULL");
    copy.transaction(() => {
      for (const [table, selection] of Object.entries(selections)) {
        copy.exec(String(source.prepare("SELECT sql FROM sqlite_schema WHERE name = ?").pluck().get(table)));
        const select = source.prepare<object, object>(selection);
        const columns = select.columns().map(({ name }) => `@${name}`);
        const insert = copy.prepare(`INSERT INTO ${table} VALUES (${columns.join(", ")})`);
        for (const row of select.iterate(upTo)) insert.run({ ...row, thread_id: to.threadId });
      }
    })();
    copy.close();
  } catch (error) {
    copy.close();
    rmSync(path, { force: true });
    throw error;
  }
}
