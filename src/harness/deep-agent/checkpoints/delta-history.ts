import type {
  Checkpoint,
  CheckpointPendingWrite,
  DeltaChannelHistory,
  SerializerProtocol,
} from "@langchain/langgraph-checkpoint";
import type { CheckpointRow, CheckpointWriteRow } from "../../../domain/checkpoint-rows.js";

export interface Ancestor extends Pick<CheckpointRow, "parentId" | "encoding" | "checkpointBytes"> {
  /** Those of the channel, in order of task and slot. */
  writes: Pick<CheckpointWriteRow, "taskId" | "encoding" | "valueBytes">[];
}

interface HistorySource {
  channel: string;
  serde: SerializerProtocol;
  ancestor(id: string): Promise<Ancestor | undefined> | Ancestor | undefined;
  damage(): Error;
}

const parseUndecoded = (row: Ancestor): Checkpoint => JSON.parse(Buffer.from(row.checkpointBytes).toString());

/** LangGraph's own walk decodes every ancestor whole, and passes over a lost ancestor or lost writes in silence. */
export async function readDeltaHistory(
  from: string,
  { channel, serde, ancestor, damage }: HistorySource,
): Promise<DeltaChannelHistory> {
  const writes: CheckpointPendingWrite[] = [];
  let row = await ancestor(from);
  let version = row && parseUndecoded(row).channel_versions[channel];
  while (row?.parentId) {
    row = await ancestor(row.parentId);
    if (!row) throw damage();
    const { channel_values, channel_versions } = parseUndecoded(row);
    if (row.writes.length === 0 && channel_versions[channel] !== version) throw damage();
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
