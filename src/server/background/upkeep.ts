// The control plane's chores that no request waits for.
import { resolveConfig } from "../../config/runner-config.js";
import { createHomeClearer } from "../../control/deletion/clear-home.js";
import { applyRetention, removeDeletedBlobs } from "../../control/deletion/delete-session.js";
import { startDueRuns } from "../../control/scheduled-runs.js";
import { type Scheduling, syncTimers } from "../../control/schedules.js";
import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import { repeat } from "../../os/repeat.js";

interface Upkeep {
  /** Removes the blobs of deleted sessions, and their files in this home. What fails now is tried again later. */
  clearDeleted(): Promise<void>;
  stop(): Promise<void>;
}

const PAUSES_MS = { schedules: 1000, timers: 30_000, deletion: 30_000, retention: LIMITS.operations.retentionDelayMs };

export function startUpkeep(parts: Scheduling, retentionDays: number | undefined, log: Logger): Upkeep {
  const { store, home, timers, workspaceRootDir = resolveConfig({ home }).workspaceRootDir } = parts;
  const report = (chore: string) => (error: unknown) => log.warn({ error: errorMessage(error) }, `${chore}.failed`);
  const every = (chore: keyof typeof PAUSES_MS, job: () => Promise<void>) =>
    repeat(job, PAUSES_MS[chore], report(chore));
  const clearHome = createHomeClearer({ store, home, workspaceRootDir, log });
  async function clearDeleted(): Promise<void> {
    await clearHome().catch(report("deletion"));
    await removeDeletedBlobs(store).catch(report("deletion"));
  }

  const retention = every("retention", async () => {
    const deleted = retentionDays === undefined ? [] : await applyRetention(store, retentionDays);
    if (deleted.length === 0) return;
    log.info({ session_ids: deleted }, "sessions.expired");
    await clearDeleted();
    retention.wake();
  });
  const loops = [
    retention,
    every("schedules", () => startDueRuns(parts, log)),
    every("timers", () => syncTimers(store, timers)),
    every("deletion", clearDeleted),
  ];
  return { clearDeleted, stop: async () => void (await Promise.all(loops.map((loop) => loop.stop()))) };
}
