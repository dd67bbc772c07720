import type { RunnableConfig } from "@langchain/core/runnables";
import type {
  Checkpoint,
  CheckpointPendingWrite,
  DeltaChannelHistory,
  SerializerProtocol,
} from "@langchain/langgraph-checkpoint";
import type { CheckpointPlace, CheckpointRow, CheckpointWriteRow } from "../../../domain/checkpoint-rows.js";
import { checkpointCorrupt } from "./file.js";

export interface Ancestor extends Pick<CheckpointRow, "parentId" | "encoding" | "checkpointBytes"> {
  /** Those of the channel, in order of task and slot. */
  writes: Pick<CheckpointWriteRow, "taskId" | "encoding" | "valueBytes">[];
}

/** What a saver gives for its conversations to be read. */
export interface HistorySource {
  serde: SerializerProtocol;
  location: string;
  /** A turn reads the conversation to see where it stands, and then the graph reads it to run. A write clears this. */
  lastRead?: { key: string; history: DeltaChannelHistory };
  findLatestId(place: CheckpointPlace): Promise<string | undefined>;
  openAncestors(place: CheckpointPlace, channel: string): (id: string) => Promise<Ancestor | undefined>;
}

export function toPlace(config: RunnableConfig): CheckpointPlace & { checkpointId: string | undefined } {
  const { thread_id, checkpoint_ns = "", checkpoint_id } = config.configurable ?? {};
  if (!thread_id) throw new Error("A checkpoint needs a thread_id.");
  return { threadId: thread_id, namespace: checkpoint_ns, checkpointId: checkpoint_id || undefined };
}

export async function readDeltaHistories(source: HistorySource, config: RunnableConfig, channels: string[]) {
  const { checkpointId, ...place } = toPlace(config);
  const id = checkpointId ?? (await source.findLatestId(place)) ?? "";
  const histories: Record<string, DeltaChannelHistory> = {};
  for (const channel of channels) {
    const key = JSON.stringify([place, id, channel]);
    if (source.lastRead?.key !== key) source.lastRead = { key, history: await walk(source, place, id, channel) };
    histories[channel] = source.lastRead.history;
  }
  return histories;
}

const parseUndecoded = (row: Ancestor): Checkpoint => JSON.parse(Buffer.from(row.checkpointBytes).toString());

/** LangGraph's own walk decodes every ancestor whole, and passes over a lost ancestor or lost writes in silence. */
async function walk(source: HistorySource, place: CheckpointPlace, from: string, channel: string) {
  const { serde, location } = source;
  const ancestor = source.openAncestors(place, channel);
  const writes: CheckpointPendingWrite[] = [];
  let row = await ancestor(from);
  let version = row && parseUndecoded(row).channel_versions[channel];
  while (row?.parentId) {
    row = await ancestor(row.parentId);
    if (!row) throw checkpointCorrupt(location);
    const { channel_values, channel_versions } = parseUndecoded(row);
    if (row.writes.length === 0 && channel_versions[channel] !== version) throw checkpointCorrupt(location);
    version = channel_versions[channel];
    for (const { taskId, encoding, valueBytes } of row.writes.toReversed()) {
      writes.push([taskId, channel, await serde.loadsTyped(encoding, valueBytes)]);
    }
    if (Object.hasOwn(channel_values, channel)) {
      const checkpoint: Checkpoint = await serde.loadsTyped(row.encoding, row.checkpointBytes);
      return { seed: checkpoint.channel_values[channel], writes: writes.reverse() };
    }
  }
  return { writes: writes.reverse() };
}
