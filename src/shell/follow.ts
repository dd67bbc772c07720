import { setTimeout as sleep } from "node:timers/promises";
import { type ProcessId, processTable } from "../os/processes.js";
import { claimPathOf, type Exit, type RunAddress, type RunClaim, readClaim } from "./claim.js";
import { killTrees } from "./process-tree.js";

const POLL_MS = 100;
const POLLS_PER_LIFE_CHECK = 5;

export type CommandOutcome =
  { kind: "exited"; exit: Exit } | { kind: "not_started" } | { kind: "unknown"; explanation: string };

export interface Follower {
  /** Lets go of the command, and leaves it running. */
  signal: AbortSignal;
  /** Called whenever the spool may have grown, and once more after the exit. */
  onProgress(): void;
}

/** Waits for a claimed run through its files alone, so any worker on the host can. `hint` cuts one pause short. */
export async function follow(
  run: RunAddress,
  claim: RunClaim,
  { signal, onProgress }: Follower,
  hint?: AbortSignal,
): Promise<CommandOutcome> {
  let isSupervised = true;
  for (let poll = 1; ; poll++) {
    signal.throwIfAborted();
    const wasHinted = hint?.aborted;
    // Read after the life check, never before: a supervisor may record the exit and leave in between.
    const current = readClaim(claimPathOf(run));
    onProgress();
    if (current?.kind === "run" && current.exit) return { kind: "exited", exit: current.exit };

    if (!isSupervised || current?.kind !== "run") {
      const survivors = await killTrees([claim]);
      const cause = current ? "supervisor or host stopped" : "records were deleted";
      const remark = survivors.length > 0 ? ` These processes could not be ended: ${survivors.join(", ")}.` : "";
      return { kind: "unknown", explanation: `The command's ${cause} before its exit was recorded.${remark}` };
    }
    await sleep(POLL_MS, undefined, wasHinted ? {} : { signal: hint }).catch(() => {});
    if (poll % POLLS_PER_LIFE_CHECK === 0) isSupervised = await isSupervisorAlive(claim.boot, claim.supervisor);
  }
}

export async function isSupervisorAlive(boot: string, { pid, start }: ProcessId): Promise<boolean> {
  return boot === (await processTable.boot()) && (await processTable.find(pid))?.start === start;
}
