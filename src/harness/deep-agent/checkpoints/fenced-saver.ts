import type { RunnableConfig } from "@langchain/core/runnables";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import type Database from "better-sqlite3";
import type { CheckpointPlace } from "../../../domain/checkpoint-rows.js";
import { systemErrorCode } from "../../../domain/errors.js";
import type { Turn } from "../../port.js";
import { type Ancestor, type HistorySource, readDeltaHistories } from "./delta-history.js";
import { checkpointCorrupt, findLatestCheckpointId, leaseLost, translateSqliteError } from "./file.js";
import { withRepairs } from "./serializer.js";

type TurnLease = Pick<Turn, "lease" | "threadId" | "executionId">;

/** LangGraph's SQLite saver, which writes only under the highest lease and never passes over damage. */
export class FencedSaver extends SqliteSaver implements HistorySource {
  /** Counts the writes that have been committed. */
  commits = 0;
  readonly location = this.db.name;
  lastRead: HistorySource["lastRead"];

  /** Closes `db` if it fails. */
  constructor(db: Database.Database, lease: TurnLease) {
    super(db);
    this.serde = withRepairs(this.serde);
    try {
      this.setup();
      fence(db, lease);
    } catch (error) {
      db.close();
      throw translateSqliteError(error, db.name);
    }
  }

  override put(...args: Parameters<SqliteSaver["put"]>) {
    return this.#write(super.put(...args));
  }

  override putWrites(...args: Parameters<SqliteSaver["putWrites"]>) {
    return this.#write(super.putWrites(...args));
  }

  override deleteThread(threadId: string) {
    return this.#write(super.deleteThread(threadId));
  }

  override getTuple(config: RunnableConfig) {
    return this.#read(async () => {
      const { thread_id, checkpoint_ns = "", checkpoint_id } = config.configurable ?? {};
      if (checkpoint_id || thread_id === undefined) return super.getTuple(config);
      const latest = findLatestCheckpointId(this.db, thread_id, checkpoint_ns);
      if (latest === undefined) return undefined;
      return super.getTuple({ configurable: { thread_id, checkpoint_ns, checkpoint_id: latest } });
    });
  }

  override getDeltaChannelHistory({ config, channels }: { config: RunnableConfig; channels: string[] }) {
    return this.#read(() => readDeltaHistories(this, config, channels));
  }

  async findLatestId({ threadId, namespace }: CheckpointPlace): Promise<string | undefined> {
    return findLatestCheckpointId(this.db, threadId, namespace);
  }

  openAncestors(place: CheckpointPlace, channel: string) {
    const same = "thread_id = @threadId AND checkpoint_ns = @namespace AND checkpoint_id = @id";
    const checkpointAt = this.db.prepare<object, Omit<Ancestor, "writes">>(
      `SELECT parent_checkpoint_id AS parentId, type AS encoding, checkpoint AS checkpointBytes
       FROM checkpoints WHERE ${same}`,
    );
    const writesAt = this.db.prepare<object, Ancestor["writes"][number]>(
      `SELECT task_id AS taskId, type AS encoding, value AS valueBytes
       FROM writes WHERE ${same} AND channel = @channel ORDER BY task_id, idx`,
    );
    return async (id: string): Promise<Ancestor | undefined> => {
      const row = checkpointAt.get({ ...place, id });
      return row && { ...row, writes: writesAt.all({ ...place, id, channel }) };
    };
  }

  async #write<T>(writing: Promise<T>): Promise<T> {
    try {
      const result = await writing;
      this.commits++;
      this.lastRead = undefined;
      return result;
    } catch (error) {
      throw translateSqliteError(error, this.db.name);
    }
  }

  async #read<T>(read: () => Promise<T>): Promise<T> {
    try {
      return await read();
    } catch (error) {
      // An error without a code comes from decoding a row.
      throw systemErrorCode(error) ? translateSqliteError(error, this.db.name) : checkpointCorrupt(this.db.name, error);
    }
  }
}

/** Raises the file's lease, and makes every later write of this connection depend on its still being the highest. */
function fence(db: Database.Database, { lease, threadId, executionId }: TurnLease): void {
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
