// A discard of many files takes too long for a transaction, so a row keeps others out of the workspace instead.
import { setTimeout as sleep } from "node:timers/promises";
import type { ChangeProgress } from "../../api/review.js";
import { HoldfastError } from "../../domain/errors.js";
import { withCancellation } from "../../os/cancellation.js";
import { repeat } from "../../os/repeat.js";
import { addDiscard, findDiscardIn, removeDiscard, removeSilentDiscards, renewDiscard } from "../../store/discards.js";
import { findExecutionAtWork } from "../../store/review.js";
import type { Transaction } from "../../store/store.js";
import { holdTurnsBack } from "../../store/workspaces.js";
import { requireWorkspace } from "../../workspace/prepare.js";
import type { OnProgress } from "../../workspace/undo.js";
import type { ReviewContext } from "./context.js";

const POLL_MS = 100;
const RENEW_MS = 250;

export interface HeldWorkspace {
  root: string;
  onProgress: OnProgress;
  /** Rejects if the hold has been lost. */
  confirm(tx: Transaction): Promise<void>;
}

export function atWork(executionId: string): HoldfastError {
  const message = `Execution ${executionId} is working in this workspace; wait until it asks or ends, or pause it.`;
  return new HoldfastError("conflict", message);
}

/** Waits for any other discard in the directory, and refuses while a turn works there. Losing the hold cancels `work`. */
export async function holdWorkspace<Result>(
  context: ReviewContext,
  work: (held: HeldWorkspace) => Promise<Result>,
): Promise<Result> {
  const { store, workspaceDir } = context;
  const id = await takeHold(context);
  const lost = new AbortController();
  let progress: ChangeProgress | undefined;
  async function confirm(tx: Transaction): Promise<void> {
    if (await renewDiscard(tx, id, progress)) return;
    const message = "This stood still for so long that it lost the workspace. Each file is whole; ask again to finish.";
    lost.abort(new HoldfastError("conflict", message));
    throw lost.signal.reason;
  }
  const onProgress: OnProgress = (stage, done, total) => {
    progress = { stage, done, total };
  };
  // A store that is away for a moment ends nothing: the hold is checked again when the decision is stored.
  const renewing = repeat(
    () => store.write(confirm, { synced: false }),
    RENEW_MS,
    () => {},
  );
  try {
    const root = await requireWorkspace(workspaceDir);
    return await withCancellation(lost.signal, () => work({ root, onProgress, confirm }));
  } finally {
    await renewing.stop();
    // A row that stays falls silent, so this failure must not hide the outcome.
    await store.write((tx) => removeDiscard(tx, id), { synced: false }).catch(() => {});
  }
}

async function takeHold({ store, session, execution, workspaceDir }: ReviewContext): Promise<string> {
  for (; ; await sleep(POLL_MS)) {
    const id = await store.write(
      async (tx) => {
        await holdTurnsBack(tx, workspaceDir);
        const working = await findExecutionAtWork(tx, session);
        if (working) throw atWork(working);
        await removeSilentDiscards(tx);
        return (await findDiscardIn(tx, workspaceDir, tx.now)) ? undefined : addDiscard(tx, execution.id, workspaceDir);
      },
      { synced: false },
    );
    if (id) return id;
  }
}
