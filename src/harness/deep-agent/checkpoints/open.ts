import { type BaseCheckpointSaver, MemorySaver } from "@langchain/langgraph-checkpoint";
import type { RunnerConfig } from "../../../config/runner-config.js";
import { createWalSyncer } from "../../../os/wal-syncer.js";
import type { Turn } from "../../port.js";
import { FencedSaver } from "./fenced-saver.js";
import {
  checkpointFilePath,
  checkpointMissing,
  findLatestCheckpointId,
  openCheckpointFile,
  parseRecordedCheckpoint,
  toEngineState,
  translateSqliteError,
} from "./file.js";
import { STORE_LOCATION, StoredSaver } from "./stored-saver.js";

/** Where one turn keeps the conversation. A new kind of checkpointer is one more implementation of this. */
export interface Checkpoints {
  saver: BaseCheckpointSaver;
  /** Whether the next turn will find what this one wrote. If not, it replays. */
  lasting: boolean;
  /** Resolves when all that has been written would survive a power cut. */
  flush(): Promise<void>;
  /** Tells the store how far the conversation has come, so that losing any of that is noticed. */
  record(): Promise<void>;
  close(): Promise<void>;
}

const OPENERS = { sqlite: sqliteCheckpoints, memory: memoryCheckpoints, postgres: storedCheckpoints };

export async function openCheckpoints(type: RunnerConfig["checkpointerType"], turn: Turn): Promise<Checkpoints> {
  return OPENERS[type](turn);
}

function memoryCheckpoints(): Checkpoints {
  const nothing = async (): Promise<void> => {};
  return { saver: new MemorySaver(), lasting: false, flush: nothing, record: nothing, close: nothing };
}

async function storedCheckpoints(turn: Turn): Promise<Checkpoints> {
  if (!turn.checkpointRows) throw new Error("The postgres checkpointer needs a turn with checkpointRows.");
  const saver = new StoredSaver(turn.checkpointRows);
  const main = { threadId: turn.threadId, namespace: "" };
  let recorded = parseRecordedCheckpoint(turn.state);
  if (recorded && !(await saver.find({ ...main, checkpointId: recorded }))) throw checkpointMissing(STORE_LOCATION);
  return {
    saver,
    lasting: true,
    flush: () => saver.written,
    async record() {
      await saver.written;
      const latest = (await saver.find(main))?.checkpointId;
      if (latest === undefined || latest === recorded) return;
      await turn.saveState(toEngineState(latest));
      recorded = latest;
    },
    close: () => saver.written.catch(() => {}),
  };
}

function sqliteCheckpoints(turn: Turn): Checkpoints {
  const { threadId, executionId, lease } = turn;
  const path = checkpointFilePath(turn.engineDir);
  let recorded = parseRecordedCheckpoint(turn.state);
  const db = openCheckpointFile(path, recorded === undefined ? undefined : { threadId, checkpointId: recorded });
  let saver: FencedSaver;
  try {
    saver = new FencedSaver(db, { lease, threadId, executionId });
  } catch (error) {
    db.close();
    throw translateSqliteError(error, path);
  }

  const log = createWalSyncer(path);
  let synced = { commits: -1, done: Promise.resolve() };
  function flush(): Promise<void> {
    if (synced.commits !== saver.commits) synced = { commits: saver.commits, done: log.sync() };
    return synced.done;
  }

  return {
    saver,
    lasting: true,
    flush,
    async record() {
      const latest = findLatestCheckpointId(db, threadId);
      if (latest === undefined || latest === recorded) return;
      await flush();
      await turn.saveState(toEngineState(latest));
      recorded = latest;
    },
    async close() {
      await log.close();
      db.close();
    },
  };
}
