// An engine's checkpoints as the store holds them. Only the engine can read the bytes.

export interface CheckpointPlace {
  threadId: string;
  namespace: string;
}

export interface CheckpointRow extends CheckpointPlace {
  checkpointId: string;
  parentId: string | null;
  encoding: string;
  checkpointBytes: Uint8Array;
  metadataBytes: Uint8Array;
}

export interface CheckpointWriteRow extends CheckpointPlace {
  checkpointId: string;
  taskId: string;
  /** A negative slot is overwritten. Any other keeps what it was first given. */
  slot: number;
  channel: string;
  encoding: string;
  valueBytes: Uint8Array;
}

interface CheckpointQuery extends Partial<CheckpointPlace> {
  /** This checkpoint, and those written before it. Needs the thread and the namespace. */
  from?: string;
  limit?: number;
}

/** One session's checkpoints. Each change is made under a turn's lease. */
export interface CheckpointRows {
  /** The one written last comes first. Ids follow the clock, which can go back. */
  checkpoints(query: CheckpointQuery): Promise<CheckpointRow[]>;
  /** In order of task and slot. */
  writes(place: CheckpointPlace, checkpointIds: string[], channel?: string): Promise<CheckpointWriteRow[]>;
  put(row: CheckpointRow): Promise<void>;
  putWrites(rows: CheckpointWriteRow[]): Promise<void>;
  removeThread(threadId: string): Promise<void>;
}
