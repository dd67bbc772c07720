import type { RunnableConfig } from "@langchain/core/runnables";
import type { DeltaChannelHistory } from "@langchain/langgraph-checkpoint";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import type Database from "better-sqlite3";
import { systemErrorCode } from "../../../domain/errors.js";
import { type Ancestor, readDeltaHistory } from "./delta-history.js";
import {
  type CheckpointLease,
  checkpointCorrupt,
  fenceCheckpointFile,
  findLatestCheckpointId,
  translateSqliteError,
} from "./file.js";

/** LangGraph's SQLite saver, which writes only under the highest lease and never passes over damage. */
export class FencedSaver extends SqliteSaver {
  /** Counts the writes that have been committed. */
  commits = 0;
  /** A turn reads the conversation to see where it stands, and then the graph reads the same one to run. */
  #lastHistory: { key: string; history: DeltaChannelHistory } | undefined;

  constructor(db: Database.Database, lease: CheckpointLease) {
    super(db);
    this.setup();
    fenceCheckpointFile(db, lease);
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
    return this.#read(async () => {
      const { thread_id: thread, checkpoint_ns: ns = "", checkpoint_id } = config.configurable ?? {};
      const id: string | undefined = checkpoint_id ?? findLatestCheckpointId(this.db, thread, ns);
      const histories: Record<string, DeltaChannelHistory> = {};
      for (const channel of channels) {
        const key = JSON.stringify([thread, ns, id, channel]);
        if (this.#lastHistory?.key !== key) {
          this.#lastHistory = { key, history: await this.#readHistory({ thread, ns, channel }, id) };
        }
        histories[channel] = this.#lastHistory.history;
      }
      return histories;
    });
  }

  #readHistory(where: { thread: string; ns: string; channel: string }, from = ""): Promise<DeltaChannelHistory> {
    const same = "thread_id = @thread AND checkpoint_ns = @ns AND checkpoint_id = @id";
    const checkpointAt = this.db.prepare<object, Omit<Ancestor, "writes">>(
      `SELECT parent_checkpoint_id AS parentId, type AS encoding, checkpoint AS checkpointBytes
       FROM checkpoints WHERE ${same}`,
    );
    const writesAt = this.db.prepare<object, Ancestor["writes"][number]>(
      `SELECT task_id AS taskId, type AS encoding, value AS valueBytes
       FROM writes WHERE ${same} AND channel = @channel ORDER BY task_id, idx`,
    );
    return readDeltaHistory(from, {
      channel: where.channel,
      serde: this.serde,
      ancestor(id) {
        const row = checkpointAt.get({ ...where, id });
        return row && { ...row, writes: writesAt.all({ ...where, id }) };
      },
      damage: () => checkpointCorrupt(this.db.name),
    });
  }

  async #write<T>(writing: Promise<T>): Promise<T> {
    try {
      const result = await writing;
      this.commits++;
      this.#lastHistory = undefined;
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
