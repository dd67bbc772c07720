import { isDeepStrictEqual } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  copyCheckpoint,
  type PendingWrite,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import type { CheckpointPlace, CheckpointRow, CheckpointRows } from "../../../domain/checkpoint-rows.js";
import { systemErrorCode } from "../../../domain/errors.js";
import { type Ancestor, type HistorySource, readDeltaHistories, toPlace } from "./delta-history.js";
import { checkpointCorrupt } from "./file.js";
import { withRepairs } from "./serializer.js";

export const STORE_LOCATION = "the database";
const ANCESTORS_PER_READ = 250;

const toConfig = ({ threadId, namespace }: CheckpointPlace, checkpointId: string): RunnableConfig => ({
  configurable: { thread_id: threadId, checkpoint_ns: namespace, checkpoint_id: checkpointId },
});

/** A LangGraph saver whose checkpoints are rows of the store, where every host finds them. */
export class StoredSaver extends BaseCheckpointSaver implements HistorySource {
  /** All changes so far. None follows one that failed, since a checkpoint without the writes before it is damage. */
  written: Promise<void> = Promise.resolve();
  readonly location = STORE_LOCATION;
  lastRead: HistorySource["lastRead"];

  constructor(readonly rows: CheckpointRows) {
    super();
    this.serde = withRepairs(this.serde);
  }

  async put(config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata): Promise<RunnableConfig> {
    const { checkpointId: parentId = null, ...place } = toPlace(config);
    const encoded = Promise.all([this.serde.dumpsTyped(copyCheckpoint(checkpoint)), this.serde.dumpsTyped(metadata)]);
    await this.#write(encoded, ([[encoding, checkpointBytes], [, metadataBytes]]) =>
      this.rows.put({ ...place, checkpointId: checkpoint.id, parentId, encoding, checkpointBytes, metadataBytes }),
    );
    return toConfig(place, checkpoint.id);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string): Promise<void> {
    const { checkpointId, ...place } = toPlace(config);
    if (!checkpointId) throw new Error("A write needs a checkpoint_id.");
    const encoded = writes.map(async ([channel, value], index) => {
      const [encoding, valueBytes] = await this.serde.dumpsTyped(value);
      return { ...place, checkpointId, taskId, slot: WRITES_IDX_MAP[channel] ?? index, channel, encoding, valueBytes };
    });
    await this.#write(Promise.all(encoded), this.rows.putWrites);
  }

  deleteThread(threadId: string): Promise<void> {
    return this.#write(Promise.resolve(threadId), this.rows.removeThread);
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    if (!config.configurable?.thread_id) return undefined;
    const row = await this.find(toPlace(config));
    return row && this.#toTuple(row);
  }

  /** The checkpoint named, or else the one written last. */
  async find({ checkpointId: from, ...place }: CheckpointPlace & { checkpointId?: string }) {
    return (await this.rows.checkpoints({ ...place, from, limit: 1 })).at(0);
  }

  async findLatestId(place: CheckpointPlace): Promise<string | undefined> {
    return (await this.find(place))?.checkpointId;
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { thread_id: threadId, checkpoint_ns: namespace } = config.configurable ?? {};
    const before: string | undefined = options.before?.configurable?.checkpoint_id;
    const wanted = Object.entries(options.filter ?? {}).filter(([, value]) => value !== undefined);
    const rows = await this.rows.checkpoints({ threadId, namespace });
    let left = options.limit ?? Infinity;
    for (const row of rows.sort((a, b) => (a.checkpointId < b.checkpointId ? 1 : -1))) {
      if (before !== undefined && row.checkpointId >= before) continue;
      const tuple = await this.#toTuple(row);
      const metadata: Record<string, unknown> = { ...tuple.metadata };
      if (!wanted.every(([key, value]) => isDeepStrictEqual(metadata[key], value))) continue;
      if (left-- <= 0) return;
      yield tuple;
    }
  }

  override getDeltaChannelHistory({ config, channels }: { config: RunnableConfig; channels: string[] }) {
    return readDeltaHistories(this, config, channels).catch(explainDecoding);
  }

  /** Reads a stretch of the conversation at a time, since a round trip for each step would add up. */
  openAncestors(place: CheckpointPlace, channel: string): (id: string) => Promise<Ancestor | undefined> {
    let stretch = new Map<string, Ancestor>();
    return async (id) => {
      if (stretch.has(id)) return stretch.get(id);
      const rows = await this.rows.checkpoints({ ...place, from: id, limit: ANCESTORS_PER_READ });
      stretch = new Map(rows.map((row) => [row.checkpointId, { ...row, writes: [] }]));
      const writes = rows.length === 0 ? [] : await this.rows.writes(place, [...stretch.keys()], channel);
      for (const write of writes) stretch.get(write.checkpointId)?.writes.push(write);
      return stretch.get(id);
    };
  }

  async #toTuple(row: CheckpointRow): Promise<CheckpointTuple> {
    const decode = (encoding: string, bytes: Uint8Array) =>
      this.serde.loadsTyped(encoding, bytes).catch(explainDecoding);
    const pendingWrites: CheckpointPendingWrite[] = [];
    for (const { taskId, channel, encoding, valueBytes } of await this.rows.writes(row, [row.checkpointId])) {
      pendingWrites.push([taskId, channel, await decode(encoding, valueBytes)]);
    }
    return {
      config: toConfig(row, row.checkpointId),
      parentConfig: row.parentId ? toConfig(row, row.parentId) : undefined,
      checkpoint: await decode(row.encoding, row.checkpointBytes),
      metadata: await decode(row.encoding, row.metadataBytes),
      pendingWrites,
    };
  }

  /** Encoding starts at once, while the graph's values are as it gave them. */
  #write<Encoded>(encoded: Promise<Encoded>, change: (encoded: Encoded) => Promise<void>): Promise<void> {
    this.written = Promise.all([encoded, this.written]).then(async ([value]) => {
      await change(value);
      this.lastRead = undefined;
    });
    return this.written;
  }
}

/** An error from the database has a code, and is not damage. */
function explainDecoding(error: unknown): never {
  throw systemErrorCode(error) ? error : checkpointCorrupt(STORE_LOCATION, error);
}
