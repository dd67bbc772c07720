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
} from "./file.js";
import { STORE_LOCATION, StoredSaver } from "./stored-saver.js";

/** Where one turn keeps the conversation. */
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

export async function openCheckpoints(type: RunnerConfig["checkpointerType"], turn: Turn): Promise<Checkpoints> {
  if (type === "memory") {
    const nothing = async (): Promise<void> => {};
    return { saver: new MemorySaver(), lasting: false, flush: nothing, record: nothing, close: nothing };
  }
  let recorded = parseRecordedCheckpoint(turn.state);
  const opened = type === "sqlite" ? openInFile(turn, recorded) : await openInStore(turn, recorded);
  return {
    ...opened,
    lasting: true,
    async record() {
      const latest = await opened.findLatestId();
      if (latest === undefined || latest === recorded) return;
      await opened.flush();
      await turn.saveState(toEngineState(latest));
      recorded = latest;
    },
  };
}

async function openInStore({ checkpointRows, threadId }: Turn, recorded: string | undefined) {
  if (!checkpointRows) throw new Error("The postgres checkpointer needs a turn with checkpointRows.");
  const saver = new StoredSaver(checkpointRows);
  const main = { threadId, namespace: "" };
  if (recorded && !(await saver.find({ ...main, checkpointId: recorded }))) throw checkpointMissing(STORE_LOCATION);
  return {
    saver,
    findLatestId: () => saver.written.then(() => saver.findLatestId(main)),
    flush: () => saver.written,
    close: () => saver.written.catch(() => {}),
  };
}

function openInFile(turn: Turn, recorded: string | undefined) {
  const { threadId } = turn;
  const path = checkpointFilePath(turn.engineDir);
  const db = openCheckpointFile(path, recorded === undefined ? undefined : { threadId, checkpointId: recorded });
  const saver = new FencedSaver(db, turn);
  const log = createWalSyncer(path);
  let synced = { commits: -1, done: Promise.resolve() };
  return {
    saver,
    findLatestId: () => findLatestCheckpointId(db, threadId),
    flush(): Promise<void> {
      if (synced.commits !== saver.commits) synced = { commits: saver.commits, done: log.sync() };
      return synced.done;
    },
    async close() {
      await log.close();
      db.close();
    },
  };
}
